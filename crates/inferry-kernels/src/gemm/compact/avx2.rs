//! The instructions for compact weights that portable vectors lack.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Blocks;
use super::integer::GroupWeights;
use super::rounded::{GROUP, Group};
use crate::gemm::PANEL;
use crate::gemm::tile::prefetch;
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

/// `R` rows times a panel. Without `SHIFTED`, the codes have 8 bits and no zero points.
#[target_feature(enable = "avx2,fma")]
pub(super) fn tile<const BITS: usize, const R: usize, const SHIFTED: bool>(
    format: Blocks,
    a: [&[Group]; R],
    panel: &[u32],
) -> [[f32; PANEL]; R] {
    let format =
        Blocks { bits: BITS, has_zero_points: SHIFTED && format.has_zero_points, ..format };
    // The sums of 8-bit codes come centred on 128.
    let centre = _mm256_set1_ps(if BITS == 8 { 128.0 } else { 0.0 });
    let mut totals = [[_mm256_setzero_ps(); 2]; R];
    for (index, first) in a[0].iter().enumerate() {
        let weights = GroupWeights::of(format, panel, index);
        let mut groups = [first; R];
        for r in 1..R {
            groups[r] = &a[r][index];
        }
        if R == 1 {
            for line in 0..=BITS {
                prefetch(weights.lines.as_ptr().wrapping_add(LEAD + line).cast());
            }
        }
        let sums = if BITS == 8 {
            byte_sums(groups, weights.lines)
        } else {
            narrow_sums::<BITS, R>(groups, weights.lines)
        };
        let scales: [__m256; 2] = cast(*weights.scales);
        let zero_points: [__m256; 2] = match weights.zero_points {
            Some(line) => cast(*line),
            None => [_mm256_set1_ps(format.middle()); 2],
        };
        for r in 0..R {
            for side in 0..2 {
                let mut sum = _mm256_cvtepi32_ps(sums[r][side]);
                if SHIFTED {
                    let zero_point = _mm256_sub_ps(zero_points[side], centre);
                    sum = _mm256_fnmadd_ps(zero_point, _mm256_set1_ps(groups[r].sum), sum);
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

/// `vpmaddubsw` saturates beyond 2 x 128 x 127, so the weights give their signs to the activations.
#[inline]
#[target_feature(enable = "avx2")]
fn byte_sums<const R: usize>(groups: [&Group; R], lines: &[[u32; PANEL]]) -> [[__m256i; 2]; R] {
    let (ones, top) = (_mm256_set1_epi16(1), _mm256_set1_epi8(i8::MIN));
    let mut sums = [[_mm256_setzero_si256(); 2]; R];
    for (quad, line) in lines[..GROUP / 4].iter().enumerate() {
        let [left, right]: [__m256i; 2] = cast(*line);
        let signed = [_mm256_xor_si256(left, top), _mm256_xor_si256(right, top)];
        let magnitudes = [_mm256_abs_epi8(signed[0]), _mm256_abs_epi8(signed[1])];
        for r in 0..R {
            let x = factors(groups[r], quad);
            for side in 0..2 {
                let pairs =
                    _mm256_maddubs_epi16(magnitudes[side], _mm256_sign_epi8(x, signed[side]));
                sums[r][side] =
                    in_order(_mm256_add_epi32(sums[r][side], _mm256_madd_epi16(pairs, ones)));
            }
        }
    }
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
