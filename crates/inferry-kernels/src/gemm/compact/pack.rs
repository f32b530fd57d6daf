//! From the layouts of model files to panels.

use super::{Blocks, Format};
use crate::ThreadPool;
use crate::gemm::{MatRef, PANEL};

/// Words that one task packs at least, to be worth a dispatch.
const WORDS_PER_TASK: usize = 1 << 15;

/// A `k` x `n` matrix in blocks, stored column by column. Each column has whole blocks.
#[derive(Clone, Copy, Debug)]
pub struct BlockWeights<'a> {
    /// The codes, from the low bits of each byte up.
    pub codes: &'a [u8],
    /// One for each block. In a format with half scales, each is the value of a bfloat16.
    pub scales: &'a [f32],
    /// One for each block if the format has them, and otherwise none.
    pub zero_points: &'a [f32],
}

/// Packs the bits of a matrix of either kind of 16-bit floats.
///
/// # Panics
/// Unless `out` holds [`Format::packed_len`] words.
pub fn pack_halves(pool: &ThreadPool, b: MatRef<'_, u16>, out: &mut [u32]) {
    let (k, n) = (b.rows(), b.cols());
    for_each_panel(pool, Format::Float16, (k, n), out, |first, panel| {
        let width = PANEL.min(n - first);
        let rows: &mut [[u16; PANEL]] = bytemuck::cast_slice_mut(panel);
        for (row, target) in rows[..k].iter_mut().enumerate() {
            let source = b.tail(row, first);
            if b.col_stride() == 1 && width == PANEL {
                target.copy_from_slice(&source[..PANEL]);
            } else {
                (0..width).for_each(|col| target[col] = source[col * b.col_stride()]);
            }
        }
    });
}

/// Packs a `k` x `n` matrix in blocks.
///
/// # Panics
/// Unless `b` has that size and fits the format, and `out` holds [`Format::packed_len`] words.
pub fn pack_blocks(
    pool: &ThreadPool,
    b: BlockWeights<'_>,
    format: Blocks,
    (k, n): (usize, usize),
    out: &mut [u32],
) {
    let (per_column, bytes) = (k.div_ceil(format.size), format.size / 8 * format.bits);
    let count = per_column * n;
    assert!(b.scales.len() == count && b.codes.len() == count * bytes, "expected {count} blocks");
    assert_eq!(b.zero_points.len(), if format.has_zero_points { count } else { 0 });
    assert!(!format.has_half_scales || are_bfloat16(b.scales), "the scales need more than 16 bits");
    for_each_panel(pool, Format::Blocks(format), (k, n), out, |first, panel| {
        for block in 0..per_column {
            let row = block * format.size;
            let (header_at, codes_at) = format.locate(row);
            let (header, lines) = panel[header_at..].split_at_mut(codes_at - header_at);
            for col in 0..PANEL.min(n - first) {
                let at = (first + col) * per_column + block;
                header[col] |= b.scales[at].to_bits() >> format.scale_shift(row);
                if format.has_zero_points {
                    header[PANEL + col] = b.zero_points[at].to_bits();
                }
                let codes = b.codes[at * bytes..][..bytes].as_chunks().0;
                for (line, codes) in lines.chunks_exact_mut(PANEL).zip(codes) {
                    let codes = u32::from_le_bytes(*codes);
                    line[col] = match format.bits {
                        2 => interleave::<2>(codes),
                        4 => interleave::<4>(codes),
                        _ => codes,
                    };
                }
            }
        }
    });
}

/// Whether a format with half scales can hold these exactly.
pub fn are_bfloat16(scales: &[f32]) -> bool {
    scales.iter().all(|scale| scale.to_bits().trailing_zeros() >= 16)
}

fn interleave<const BITS: usize>(codes: u32) -> u32 {
    let code = |row| (codes >> (row * BITS)) & ((1 << BITS) - 1);
    (0..32 / BITS).fold(0, |word, row| word | code(row) << Blocks::shift(BITS, row))
}

/// Hands `fill` the first column and the zeroed words of each panel.
fn for_each_panel(
    pool: &ThreadPool,
    format: Format,
    (k, n): (usize, usize),
    out: &mut [u32],
    fill: impl Fn(usize, &mut [u32]) + Sync,
) {
    assert_eq!(out.len(), format.packed_len(k, n), "wrong length for {k} x {n} weights");
    if out.is_empty() {
        return;
    }
    let len = format.panel_len(k);
    pool.for_each_chunk(out, WORDS_PER_TASK.next_multiple_of(len), |offset, panels| {
        for (index, panel) in (offset / len..).zip(panels.chunks_exact_mut(len)) {
            panel.fill(0);
            fill(index * PANEL, panel);
        }
    });
}
