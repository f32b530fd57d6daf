//! Products of a few rows with 16-bit weights on AVX2. Widening takes only two instructions for a
//! line, so each strip of rows does it again in registers, and nothing is stored.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::cast;

use super::{CompactRef, Format};
use crate::gemm::PANEL;
use crate::gemm::block::{Region, block_depth, blocks};
use crate::gemm::tile::TILE_ROWS;
use crate::prefetch::Ahead;

/// With more rows, it pays to widen a block once for all of them.
const MOST_ROWS: usize = 4 * TILE_ROWS;

type Line = [u16; PANEL];

/// Writes the region's products, without its epilogue, and gives true if they are of this kind.
///
/// # Safety
/// As for [`Region::compute`]. The CPU must have AVX2, FMA and F16C, and the rows of A must be contiguous.
pub(in crate::gemm) unsafe fn multiply_halves(region: &Region<'_>, b: CompactRef<'_>) -> bool {
    let rows = region.a.rows();
    if rows > MOST_ROWS || !b.k.is_multiple_of(2) || matches!(b.format, Format::Blocks(_)) {
        return false;
    }
    let strips = rows.div_ceil(TILE_ROWS);
    for cols in blocks(region.cols.clone(), PANEL) {
        let lines: &[Line] = bytemuck::cast_slice(b.panel(cols.start));
        for depth in blocks(0..b.k, block_depth(b.k)) {
            let lines = &lines[depth.clone()];
            // Each strip fetches its share of the next block, with a step for each two lines.
            let mut ahead = Ahead {
                address: lines.as_ptr_range().end.cast(),
                pace: (2 * size_of::<Line>()).div_ceil(strips),
            };
            for strip in 0..strips {
                let rows = strip * rows / strips..(strip + 1) * rows / strips;
                let add = match (b.format == Format::BFloat16, rows.len()) {
                    (true, ..=4) => add_strip::<true, 4>,
                    (true, 5) => add_strip::<true, 5>,
                    (true, _) => add_strip::<true, 6>,
                    (false, ..=4) => add_strip::<false, 4>,
                    (false, 5) => add_strip::<false, 5>,
                    (false, _) => add_strip::<false, 6>,
                };
                // SAFETY: the caller's promise; the strip has at most as many rows as `add` takes.
                unsafe { add(region, (rows, &cols), depth.start, lines, &mut ahead) };
            }
        }
    }
    true
}

/// Adds the products with `lines`, which start at row `first` of the weights, to these outputs.
///
/// # Safety
/// As for [`multiply_halves`]. There must be from 1 to `N` rows, and an even number of lines.
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn add_strip<const IS_BFLOAT: bool, const N: usize>(
    region: &Region<'_>,
    (rows, cols): (Range<usize>, &Range<usize>),
    first: usize,
    lines: &[Line],
    ahead: &mut Ahead<u8>,
) {
    let mut a = [std::ptr::null::<f32>(); N];
    for (row, a) in (rows.start..).zip(&mut a) {
        *a = region.a.tail(row.min(rows.end - 1), first)[..lines.len()].as_ptr();
    }
    // A copy stays in registers.
    let (mut sums, mut next) = ([[_mm256_setzero_ps(); 2]; N], *ahead);
    for (index, pair) in lines.as_chunks::<2>().0.iter().enumerate() {
        next.fetch();
        for (at, line) in pair.iter().enumerate() {
            let weights: [__m256; 2] = if IS_BFLOAT {
                // The even columns, and the odd ones.
                let words: __m256i = cast(*line);
                cast([
                    _mm256_slli_epi32::<16>(words),
                    _mm256_and_si256(words, _mm256_set1_epi32(-1 << 16)),
                ])
            } else {
                let [low, high]: [__m128i; 2] = cast(*line);
                [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)]
            };
            for (sums, a) in sums.iter_mut().zip(a) {
                // SAFETY: each row has a value for each line.
                let x = _mm256_set1_ps(unsafe { *a.add(2 * index + at) });
                *sums = [
                    _mm256_fmadd_ps(x, weights[0], sums[0]),
                    _mm256_fmadd_ps(x, weights[1], sums[1]),
                ];
            }
        }
    }
    *ahead = next;
    for (row, [mut left, mut right]) in rows.zip(sums) {
        if IS_BFLOAT {
            let (low, high) = (_mm256_unpacklo_ps(left, right), _mm256_unpackhi_ps(left, right));
            (left, right) = (
                _mm256_permute2f128_ps::<0x20>(low, high),
                _mm256_permute2f128_ps::<0x31>(low, high),
            );
        }
        // SAFETY: the caller owns these outputs.
        let out = unsafe {
            std::slice::from_raw_parts_mut(
                region.out.add(row * region.out_stride + cols.start),
                cols.len(),
            )
        };
        let sums: [f32; PANEL] = cast([left, right]);
        match <&mut [f32; PANEL]>::try_from(&mut *out) {
            Ok(whole) if first == 0 => *whole = sums,
            Ok(whole) => {
                let [low, high]: [__m256; 2] = cast(*whole);
                *whole = cast([_mm256_add_ps(left, low), _mm256_add_ps(right, high)]);
            }
            Err(_) if first == 0 => out.copy_from_slice(&sums[..out.len()]),
            Err(_) => out.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum),
        }
    }
}
