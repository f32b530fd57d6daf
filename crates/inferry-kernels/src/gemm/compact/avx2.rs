//! The instructions for compact weights that portable vectors lack.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Blocks;
use super::integer::GroupWalk;
use super::rounded::{GROUP, Group};
use crate::gemm::PANEL;
use crate::prefetch::prefetch;
use crate::simd::in_order;

/// Lines by which prefetches lead.
const LEAD: usize = 32;

/// # Safety
/// The CPU must have AVX2 and F16C.
#[inline(always)]
pub(super) unsafe fn widen<const IS_BFLOAT: bool>(halves: &[u16; PANEL]) -> [f32; PANEL] {
    let [low, high]: [__m128i; 2] = cast(*halves);
    // SAFETY: the caller's promise.
    unsafe {
        if IS_BFLOAT {
            let (low, high) = (_mm256_cvtepu16_epi32(low), _mm256_cvtepu16_epi32(high));
            cast([_mm256_slli_epi32::<16>(low), _mm256_slli_epi32::<16>(high)])
        } else {
            cast([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
        }
    }
}

/// Rounds a group, unless its values are so small or large that scaling them needs more care.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn round_group(values: &[f32; GROUP], limits_pairs: bool) -> Option<Group> {
    let [a, b, c, d]: [__m256; 4] = cast(*values);
    // Without the sign, bits order as magnitudes do, and put NaN above infinity.
    let magnitude = |x| _mm256_and_si256(_mm256_castps_si256(x), _mm256_set1_epi32(i32::MAX));
    let larger = |x, y| _mm256_max_epi32(magnitude(x), magnitude(y));
    let mut widest = _mm256_max_epi32(larger(a, b), larger(c, d));
    if limits_pairs {
        widest = _mm256_max_epi32(widest, larger(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d)));
    }
    let widest = f32::from_bits(fold_lanes(widest, |x, y| _mm_max_epi32(x, y)) as u32);
    if !(1e-30..1e30).contains(&widest) {
        return None;
    }
    let round = |x| _mm256_cvtps_epi32(_mm256_mul_ps(x, _mm256_set1_ps(127.0 / widest)));
    let (low, high) =
        (_mm256_packs_epi32(round(a), round(b)), _mm256_packs_epi32(round(c), round(d)));
    let sums = _mm256_madd_epi16(_mm256_add_epi16(low, high), _mm256_set1_epi16(1));
    let sum = fold_lanes(sums, |x, y| _mm_add_epi32(x, y));
    // Packing works within each half of a register.
    let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    let codes = cast(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order));
    Some(Group::new(codes, widest / 127.0, sum))
}

#[inline]
#[target_feature(enable = "avx2")]
fn fold_lanes(lanes: __m256i, join: impl Fn(__m128i, __m128i) -> __m128i) -> i32 {
    let four = join(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256::<1>(lanes));
    let two = join(four, _mm_unpackhi_epi64(four, four));
    _mm_cvtsi128_si32(join(two, _mm_shuffle_epi32::<1>(two)))
}

/// `R` rows times a panel, which is prefetched if it `is_cold`. Without `SHIFTED`, the codes have 8
/// bits and no zero points.
#[target_feature(enable = "avx2,fma")]
pub(super) fn tile<const BITS: usize, const R: usize, const SHIFTED: bool>(
    format: Blocks,
    a: [&[Group]; R],
    (panel, is_cold): (&[u32], bool),
) -> [[f32; PANEL]; R] {
    let format =
        Blocks { bits: BITS, has_zero_points: SHIFTED && format.has_zero_points, ..format };
    assert!(a.iter().all(|row| row.len() == a[0].len()));
    let mut totals = [[_mm256_setzero_ps(); 2]; R];
    let mut walk = GroupWalk::new(format, panel);
    for (index, first) in a[0].iter().enumerate() {
        let (weights, mut groups) = (walk.step(), [first; R]);
        for r in 1..R {
            // SAFETY: all rows are as long as the first.
            groups[r] = unsafe { a[r].get_unchecked(index) };
        }
        if is_cold {
            for line in 0..BITS + 1 {
                prefetch(weights.lines.as_ptr().wrapping_add(LEAD + line).cast());
            }
        }
        let sums = if BITS == 8 {
            byte_sums::<R, SHIFTED>(groups, weights.lines)
        } else {
            narrow_sums::<BITS, R>(groups, weights.lines)
        };
        let scales: [__m256; 2] = cast(weights.scales());
        let zero_points: [__m256; 2] = match weights.zero_points {
            Some(line) => cast(*line),
            None => [_mm256_set1_ps(format.middle()); 2],
        };
        for r in 0..R {
            for side in 0..2 {
                let mut sum = _mm256_cvtepi32_ps(sums[r][side]);
                if SHIFTED {
                    sum = _mm256_fnmadd_ps(zero_points[side], _mm256_set1_ps(groups[r].sum), sum);
                }
                let scale = _mm256_mul_ps(scales[side], _mm256_set1_ps(groups[r].scale));
                totals[r][side] = _mm256_fmadd_ps(sum, scale, totals[r][side]);
            }
        }
    }
    totals.map(cast)
}

/// Four adjacent activations in each lane.
#[inline]
#[target_feature(enable = "avx2")]
fn factors(group: &Group, quad: usize) -> __m256i {
    _mm256_set1_epi32(cast(group.codes[quad]))
}

/// `vpmaddubsw` cannot saturate, because the activations' pairs are limited. Without `SHIFTED`, the
/// sums are centred on the usual zero point.
#[inline]
#[target_feature(enable = "avx2")]
fn byte_sums<const R: usize, const SHIFTED: bool>(
    groups: [&Group; R],
    lines: &[[u32; PANEL]],
) -> [[__m256i; 2]; R] {
    let (ones, mut sums) = (_mm256_set1_epi16(1), [[_mm256_setzero_si256(); 2]; R]);
    for (sums, group) in sums.iter_mut().zip(groups).filter(|_| !SHIFTED) {
        *sums = [_mm256_set1_epi32(group.centring); 2];
    }
    // Spelled out, because the compiler would keep the loop and its counters.
    macro_rules! add_quads {
        ($($quad:literal)*) => {$(
            let codes: [__m256i; 2] = cast(lines[$quad]);
            for r in 0..R {
                let x = factors(groups[r], $quad);
                for side in 0..2 {
                    let quads = _mm256_madd_epi16(_mm256_maddubs_epi16(codes[side], x), ones);
                    sums[r][side] = in_order(_mm256_add_epi32(sums[r][side], quads));
                }
            }
        )*};
    }
    add_quads!(0 1 2 3 4 5 6 7);
    sums
}

/// Half a group sums to at most 16 x 15 x 127, which fits 16 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow_sums<const BITS: usize, const R: usize>(
    groups: [&Group; R],
    lines: &[[u32; PANEL]],
) -> [[__m256i; 2]; R] {
    let mask = _mm256_set1_epi8(((1u32 << BITS) - 1) as i8);
    let mut sums = [[_mm256_setzero_si256(); 2]; R];
    for (index, line) in lines[..BITS].iter().enumerate() {
        let mut planes: [__m256i; 2] = cast(*line);
        for plane in 0..8 / BITS {
            let codes = [_mm256_and_si256(planes[0], mask), _mm256_and_si256(planes[1], mask)];
            for r in 0..R {
                let x = factors(groups[r], index * 8 / BITS + plane);
                for side in 0..2 {
                    let pairs = _mm256_maddubs_epi16(codes[side], x);
                    sums[r][side] = in_order(_mm256_add_epi16(sums[r][side], pairs));
                }
            }
            let shift = _mm_cvtsi32_si128(BITS as i32);
            planes = [_mm256_srl_epi32(planes[0], shift), _mm256_srl_epi32(planes[1], shift)];
        }
    }
    for sum in sums.as_flattened_mut() {
        *sum = _mm256_madd_epi16(*sum, _mm256_set1_epi16(1));
    }
    sums
}
