//! Compact weights as floats: in registers for one row, and a block at a time for more.

use std::ops::Range;

use fearless_simd::{Bytes, Simd, SimdBase, SimdFloat, f32x16, u32x16};

use super::{Blocks, CHUNK, CompactRef, Format};
use crate::gemm::block::{block_depth, blocks};
use crate::gemm::{PANEL, PackedRef, packed_len};
use crate::prefetch::prefetch;
use crate::simd::{Level, dispatch, prelude as vectors};

/// Words by which prefetches lead.
const LEAD: usize = 16 * PANEL;

/// Reads the panels of one format.
trait Codec<S: Simd>: Copy {
    type Chunk<'a>: Copy;

    /// Finds the rows from `index * CHUNK` on, and prefetches later ones.
    fn chunk(self, simd: S, panel: &[u32], index: usize) -> Self::Chunk<'_>;
    /// Row `4 * quad + row` of a chunk.
    fn row(self, simd: S, chunk: Self::Chunk<'_>, quad: usize, row: usize) -> f32x16<S>;
}

#[inline(always)]
fn prefetch_after(words: &[u32]) {
    for line in 0..words.len() / PANEL {
        prefetch(words.as_ptr().wrapping_add(LEAD + line * PANEL).cast());
    }
}

#[derive(Clone, Copy)]
struct Halves<const IS_BFLOAT: bool>;

impl<S: Simd, const IS_BFLOAT: bool> Codec<S> for Halves<IS_BFLOAT> {
    type Chunk<'a> = &'a [[u16; PANEL]];

    #[inline(always)]
    fn chunk(self, _: S, panel: &[u32], index: usize) -> Self::Chunk<'_> {
        let words = &panel[index * CHUNK * PANEL / 2..][..CHUNK * PANEL / 2];
        prefetch_after(words);
        bytemuck::cast_slice(words)
    }

    #[inline(always)]
    fn row(self, simd: S, chunk: Self::Chunk<'_>, quad: usize, row: usize) -> f32x16<S> {
        let halves = &chunk[4 * quad + row];
        #[cfg(target_arch = "x86_64")]
        if S::f32s::LEN >= 8 {
            // SAFETY: only AVX2 and later have such vectors, and its level includes F16C.
            return f32x16::from_slice(simd, &unsafe { super::avx2::widen::<IS_BFLOAT>(halves) });
        }
        let mut floats = [0.0; PANEL];
        for (float, &half) in floats.iter_mut().zip(halves) {
            let half = u32::from(half);
            *float = if IS_BFLOAT { f32::from_bits(half << 16) } else { from_float16(half) };
        }
        f32x16::from_slice(simd, &floats)
    }
}

/// Without branches or calls, so that a loop of it is vectorised.
#[inline(always)]
fn from_float16(half: u32) -> f32 {
    /// The difference between the two formats' exponent biases, as a factor.
    const REBIAS: f32 = (1u128 << (127 - 15)) as f32;
    let magnitude = (half & 0x7fff) << 13;
    let not_finite = if half & 0x7c00 == 0x7c00 { f32::INFINITY.to_bits() } else { 0 };
    let bits = (f32::from_bits(magnitude) * REBIAS).to_bits();
    f32::from_bits(bits | not_finite | (half & 0x8000) << 16)
}

#[derive(Clone, Copy)]
struct Codes<const BITS: usize>(Blocks);

impl<S: Simd, const BITS: usize> Codec<S> for Codes<BITS> {
    /// Codes, scales and zero points.
    type Chunk<'a> = (&'a [u32], f32x16<S>, f32x16<S>);

    #[inline(always)]
    fn chunk(self, simd: S, panel: &[u32], index: usize) -> Self::Chunk<'_> {
        let (format, first) = (Blocks { bits: BITS, ..self.0 }, index * CHUNK);
        let (header, start) = format.locate(first);
        let (header, codes) =
            (panel[header..].as_chunks().0, &panel[start..][..format.codes_len(CHUNK)]);
        prefetch_after(codes);
        let zero_points = if format.has_zero_points {
            u32x16::from_slice(simd, &header[1]).bitcast()
        } else {
            f32x16::splat(simd, (1u32 << (BITS - 1)) as f32)
        };
        (
            codes,
            f32x16::from_slice(simd, &format.scales(&header[0], format.scale_shift(first))),
            zero_points,
        )
    }

    #[inline(always)]
    fn row(self, simd: S, chunk: Self::Chunk<'_>, quad: usize, row: usize) -> f32x16<S> {
        let (codes, scales, zero_points) = chunk;
        let words = u32x16::from_slice(simd, &codes[quad * BITS / 8 * PANEL..][..PANEL]);
        let plane = words >> Blocks::shift(BITS, 4 * quad) as u32;
        let codes = (plane >> (8 * row as u32)) & ((1u32 << BITS) - 1);
        (simd.cvt_f32_i32x16(codes.bitcast()) - zero_points) * scales
    }
}

/// A loop over a chunk's quads of rows, spelled out so that each row's shift is a constant.
macro_rules! each_quad {
    (|$quad:ident| $body:block) => {
        each_quad!(@for $quad, $body, 0 1 2 3)
    };
    (@for $quad:ident, $body:block, $($index:literal)*) => {$({
        let $quad = $index;
        $body
    })*};
}

/// Evaluates `$body` with `$simd` bound to a portable token and `$codec` to the format's codec.
macro_rules! with_codec {
    ($level:ident, $format:expr, |$simd:ident, $codec:ident| $body:expr) => {
        with_codec!(@match $level, $format, $simd, $codec, $body,
            Format::Float16 => Halves::<false>,
            Format::BFloat16 => Halves::<true>,
            Format::Blocks(blocks @ Blocks { bits: 2, .. }) => Codes::<2>(blocks),
            Format::Blocks(blocks @ Blocks { bits: 4, .. }) => Codes::<4>(blocks),
            Format::Blocks(blocks) => Codes::<8>(blocks))
    };
    (@match $level:expr, $format:expr, $simd:ident, $codec:ident, $body:expr,
        $($case:pat => $chosen:expr),*) => {
        match $format {
            $($case => dispatch!($level, simd => {
                let ($simd, $codec) = (vectors::Simd::portable(simd), $chosen);
                $body
            }),)*
        }
    };
}

/// Writes a block of `b` into the front of `out` as packed floats. It starts at a multiple of 16
/// rows and columns.
pub(in crate::gemm) fn decode<'o>(
    level: Level,
    b: CompactRef<'_>,
    rows: &Range<usize>,
    cols: &Range<usize>,
    out: &'o mut [f32],
) -> PackedRef<'o> {
    debug_assert!(rows.start.is_multiple_of(CHUNK) && cols.start.is_multiple_of(PANEL));
    let out = &mut out[..packed_len(rows.len(), cols.len())];
    let panels = out.as_chunks_mut().0.chunks_exact_mut(rows.len().max(1));
    for (lines, col) in panels.zip(cols.clone().step_by(PANEL)) {
        let (panel, first) = (b.panel(col), rows.start / CHUNK);
        with_codec!(level, b.format, |simd, codec| decode_panel(simd, codec, panel, first, lines));
    }
    PackedRef::new(out, rows.len(), cols.len())
}

#[inline(always)]
fn decode_panel<S: Simd>(
    simd: S,
    codec: impl Codec<S>,
    panel: &[u32],
    first_chunk: usize,
    lines: &mut [[f32; PANEL]],
) {
    let (whole, rest) = lines.as_chunks_mut::<CHUNK>();
    for (index, lines) in (first_chunk..).zip(whole.iter_mut()) {
        let chunk = codec.chunk(simd, panel, index);
        each_quad!(|quad| {
            for row in 0..4 {
                codec.row(simd, chunk, quad, row).store_slice(&mut lines[4 * quad + row]);
            }
        });
    }
    for (row, line) in rest.iter_mut().enumerate() {
        let chunk = codec.chunk(simd, panel, first_chunk + whole.len());
        codec.row(simd, chunk, row / 4, row % 4).store_slice(line);
    }
}

/// Rows of A that [`decode_multiplying`] takes: as many as leave registers for decoding.
pub(in crate::gemm) const LEADING_ROWS: usize = 3;

/// Decodes whole chunks of the panel at `col` from `first_row` on, and meanwhile multiplies the first
/// rows of A by them. Decoding and multiplying mostly need different units of a core.
pub(in crate::gemm) fn decode_multiplying(
    level: Level,
    a: [&[f32]; LEADING_ROWS],
    (b, first_row, col): (CompactRef<'_>, usize, usize),
    out: &mut [f32],
) -> [[f32; PANEL]; LEADING_ROWS] {
    let (panel, out) = (b.panel(col), out.as_chunks_mut::<PANEL>().0.as_chunks_mut::<CHUNK>().0);
    let a = a.map(|row| &row.as_chunks::<CHUNK>().0[..out.len()]);
    with_codec!(level, b.format, |simd, codec| {
        let mut sums = [f32x16::splat(simd, 0.0); LEADING_ROWS];
        for (index, lines) in out.iter_mut().enumerate() {
            let chunk = codec.chunk(simd, panel, first_row / CHUNK + index);
            let factors = [&a[0][index], &a[1][index], &a[2][index]];
            each_quad!(|quad| {
                for row in 0..4 {
                    let line = codec.row(simd, chunk, quad, row);
                    line.store_slice(&mut lines[4 * quad + row]);
                    for (sum, factors) in sums.iter_mut().zip(factors) {
                        *sum = f32x16::splat(simd, factors[4 * quad + row]).mul_add(line, *sum);
                    }
                }
            });
        }
        let mut lines = [[0.0; PANEL]; LEADING_ROWS];
        for (sum, line) in sums.iter().zip(&mut lines) {
            sum.store_slice(line);
        }
        lines
    })
}

/// Writes the columns of `a * b` from `first_col` on, summed in the order that tiles sum them.
/// Gives false, and does nothing, unless `a` is a whole number of chunks.
pub(in crate::gemm) fn multiply_row(
    level: Level,
    a: &[f32],
    b: CompactRef<'_>,
    first_col: usize,
    out: &mut [f32],
) -> bool {
    let (a @ [_, ..], []) = a.as_chunks::<CHUNK>() else { return false };
    // Two panels at a time, as one has too few sums to hide their latency.
    for (out, col) in out.chunks_mut(2 * PANEL).zip((first_col..).step_by(2 * PANEL)) {
        let panels = [b.panel(col), b.panel(col + (out.len() - 1) / PANEL * PANEL)];
        let sums = with_codec!(level, b.format, |simd, codec| row_sums(simd, codec, a, panels));
        out.copy_from_slice(&sums.as_flattened()[..out.len()]);
    }
    true
}

#[inline(always)]
fn row_sums<S: Simd>(
    simd: S,
    codec: impl Codec<S>,
    a: &[[f32; CHUNK]],
    [left, right]: [&[u32]; 2],
) -> [[f32; PANEL]; 2] {
    let mut totals = [f32x16::splat(simd, 0.0); 2];
    for depth in blocks(0..a.len(), block_depth(a.len() * CHUNK) / CHUNK) {
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        for index in depth.clone() {
            let chunks = [codec.chunk(simd, left, index), codec.chunk(simd, right, index)];
            each_quad!(|quad| {
                for row in 0..4 {
                    let factor = f32x16::splat(simd, a[index][4 * quad + row]);
                    sums[0] = factor.mul_add(codec.row(simd, chunks[0], quad, row), sums[0]);
                    sums[1] = factor.mul_add(codec.row(simd, chunks[1], quad, row), sums[1]);
                }
            });
        }
        totals = if depth.start == 0 { sums } else { [sums[0] + totals[0], sums[1] + totals[1]] };
    }
    let mut out = [[0.0; PANEL]; 2];
    totals[0].store_slice(&mut out[0]);
    totals[1].store_slice(&mut out[1]);
    out
}
