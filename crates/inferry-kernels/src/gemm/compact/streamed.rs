//! A few rows times compact weights with AVX-512, which has the registers to widen each line of
//! weights where it is used. Nothing decoded is stored.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Blocks, CHUNK, CompactRef, Format};
use crate::gemm::PANEL;
use crate::gemm::block::{Region, block_depth, blocks};
use crate::prefetch::prefetch;

/// Most rows: they take 24 sums, which leaves 8 registers for decoding.
pub(in crate::gemm) const STREAMED_ROWS: usize = 12;

/// Words by which prefetches lead.
const LEAD: usize = 64 * PANEL;

/// 16-bit weights of this size are taken to come from memory, which serves one long stream much faster
/// than two short ones. So they go a panel at a time.
const UNCACHED_WORDS: usize = 1 << 15;

/// The `BITS` that stand for the two kinds of 16-bit floats.
const FLOAT16: usize = 16;
const BFLOAT16: usize = 17;

/// Writes a region's products, without its epilogue, summed in the order that all tiles sum them.
///
/// # Safety
/// As for [`Region::compute`]. The CPU must have AVX-512, the region's `b` must be these weights,
/// and its `a` must have at most [`STREAMED_ROWS`] contiguous rows of whole chunks.
pub(in crate::gemm) unsafe fn multiply_streamed(region: &Region<'_>, b: CompactRef<'_>) {
    let is_one_stream = !matches!(b.format, Format::Blocks(_)) && b.words.len() >= UNCACHED_WORDS;
    macro_rules! run {
        ($count:literal) => {
            // SAFETY: the caller's promise.
            unsafe {
                match is_one_stream && $count <= 8 {
                    true => by_panels::<$count, 1>(region, b),
                    false => by_panels::<$count, 2>(region, b),
                }
            }
        };
    }
    match region.a.rows() {
        1 => run!(1),
        2 => run!(2),
        3 | 4 => run!(4),
        5 | 6 => run!(6),
        7 | 8 => run!(8),
        9 | 10 => run!(10),
        _ => run!(12),
    }
}

/// # Safety
/// As for [`multiply_streamed`].
unsafe fn by_panels<const R: usize, const P: usize>(region: &Region<'_>, b: CompactRef<'_>) {
    let m = region.a.rows();
    // Spare rows and panels repeat the last.
    let a = std::array::from_fn(|r| region.a.tail(r.min(m - 1), 0)[..b.k].as_chunks().0);
    for cols in blocks(region.cols.clone(), P * PANEL) {
        let panels = std::array::from_fn(|p| b.panel((cols.start + p * PANEL).min(cols.end - 1)));
        // SAFETY: the caller's promise, which includes these columns of each row.
        unsafe {
            for (row, sums) in by_format::<R, P>(b.format, a, panels)[..m].iter().enumerate() {
                let out = region.out.add(row * region.out_stride + cols.start);
                out.copy_from_nonoverlapping(sums.as_flattened().as_ptr(), cols.len());
            }
        }
    }
}

#[target_feature(enable = "avx512f")]
fn by_format<const R: usize, const P: usize>(
    format: Format,
    a: [&[[f32; CHUNK]]; R],
    panels: [&[u32]; P],
) -> [[[f32; PANEL]; P]; R] {
    let Format::Blocks(blocks) = format else {
        let halves = Blocks::new(16, CHUNK);
        return match format {
            Format::Float16 => tile::<FLOAT16, false, R, P>(halves, a, panels),
            _ => tile::<BFLOAT16, false, R, P>(halves, a, panels),
        };
    };
    assert_eq!(P, 2, "blocks take two panels at a time");
    match (blocks.bits, blocks.has_zero_points) {
        (2, false) => tile::<2, false, R, P>(blocks, a, panels),
        (2, true) => tile::<2, true, R, P>(blocks, a, panels),
        (4, false) => tile::<4, false, R, P>(blocks, a, panels),
        (4, true) => tile::<4, true, R, P>(blocks, a, panels),
        (_, false) => tile::<8, false, R, P>(blocks, a, panels),
        (_, true) => tile::<8, true, R, P>(blocks, a, panels),
    }
}

#[inline(never)]
#[target_feature(enable = "avx512f")]
fn tile<const BITS: usize, const HAS_ZERO_POINTS: bool, const R: usize, const P: usize>(
    format: Blocks,
    a: [&[[f32; CHUNK]]; R],
    panels: [&[u32]; P],
) -> [[[f32; PANEL]; P]; R] {
    let count = a[0].len();
    assert!(a.iter().all(|row| row.len() == count));
    let mut totals = [[[0.0; PANEL]; P]; R];
    for depth in blocks(0..count, block_depth(count * CHUNK) / CHUNK) {
        let mut sums = [[_mm512_setzero_ps(); P]; R];
        for index in depth.clone() {
            let find = Chunk::<BITS, HAS_ZERO_POINTS>::find;
            let mut chunks = [find(format, panels[0], index); P];
            for p in 1..P {
                chunks[p] = find(format, panels[p], index);
            }
            // A loop of quads keeps the code small, and spelled-out rows keep the sums in registers.
            for quad in 0..CHUNK / 4 {
                macro_rules! add_rows {
                    ($($row:literal)*) => {$(
                        let mut lines = [_mm512_setzero_ps(); P];
                        for p in 0..P {
                            lines[p] = chunks[p].line(quad, $row);
                        }
                        for (sums, row) in sums.iter_mut().zip(&a) {
                            // SAFETY: every row has `count` chunks.
                            let factor = _mm512_set1_ps(unsafe { row.get_unchecked(index) }[4 * quad + $row]);
                            for p in 0..P {
                                sums[p] = _mm512_fmadd_ps(factor, lines[p], sums[p]);
                            }
                        }
                    )*};
                }
                add_rows!(0 1 2 3);
            }
        }
        for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *total = cast(if depth.start == 0 { *sum } else { _mm512_add_ps(*sum, cast(*total)) });
        }
    }
    totals
}

/// [`CHUNK`] rows of a panel.
#[derive(Clone, Copy)]
struct Chunk<'a, const BITS: usize, const HAS_ZERO_POINTS: bool> {
    lines: &'a [[u32; PANEL]],
    scales: [f32; PANEL],
    /// The packed scales, and then any zero points.
    header: &'a [[u32; PANEL]],
}

impl<'a, const BITS: usize, const HAS_ZERO_POINTS: bool> Chunk<'a, BITS, HAS_ZERO_POINTS> {
    const ARE_FLOATS: bool = BITS >= FLOAT16;

    /// Also prefetches a later one.
    #[inline(always)]
    fn find(format: Blocks, panel: &'a [u32], index: usize) -> Self {
        let (panel, len) = (panel.as_chunks().0, BITS.min(FLOAT16) / 2);
        let chunk = if Self::ARE_FLOATS {
            Chunk { lines: &panel[index * len..][..len], scales: [0.0; PANEL], header: &[] }
        } else {
            let format = Blocks { bits: BITS, has_zero_points: HAS_ZERO_POINTS, ..format };
            let (header, start) = format.locate(index * CHUNK);
            let header = &panel[header / PANEL..][..format.header_len() / PANEL];
            let scales = format.scales(&header[0], format.scale_shift(index * CHUNK));
            Chunk { lines: &panel[start / PANEL..][..len], scales, header }
        };
        for line in 0..len + usize::from(!Self::ARE_FLOATS) {
            prefetch(chunk.lines.as_ptr().wrapping_add(line).cast::<f32>().wrapping_add(LEAD));
        }
        chunk
    }

    /// The weights of row `4 * quad + row`.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn line(self, quad: usize, row: usize) -> __m512 {
        if Self::ARE_FLOATS {
            let halves = cast::<_, [__m256i; 2]>(self.lines[2 * quad + row / 2])[row % 2];
            return match BITS {
                FLOAT16 => _mm512_cvtph_ps(halves),
                _ => cast(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves))),
            };
        }
        let shift = _mm512_set1_epi32(Blocks::shift(BITS, 4 * quad) as i32);
        let plane = _mm512_srlv_epi32(cast(self.lines[quad * BITS / 8]), shift);
        let codes = _mm512_srl_epi32(plane, _mm_cvtsi32_si128(8 * row as i32));
        let middle = if HAS_ZERO_POINTS { 0 } else { 1 << (BITS - 1) };
        let mut levels = if BITS == 8 {
            let codes = _mm512_and_si512(codes, _mm512_set1_epi32(0xff));
            _mm512_cvtepi32_ps(_mm512_sub_epi32(codes, _mm512_set1_epi32(middle)))
        } else {
            // A permutation reads only the low four bits of each index, so it masks and converts at once.
            let table: [f32; 16] =
                std::array::from_fn(|code| (code as i32 % (1 << BITS) - middle) as f32);
            _mm512_permutexvar_ps(codes, cast(table))
        };
        if HAS_ZERO_POINTS {
            levels = _mm512_sub_ps(levels, cast(self.header[1]));
        }
        _mm512_mul_ps(levels, cast(self.scales))
    }
}
