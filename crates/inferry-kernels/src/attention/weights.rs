//! From scores to attention weights.

use std::f32::consts::LOG2_E;

use crate::math::EXP2;
use crate::simd::prelude::*;
use crate::simd::{load, splat};

/// A score this far below its row's largest gets no weight. At 1e-30 it cannot change a sum of
/// `f32`s of like size, and its products would be denormal, which some CPUs are very slow over.
const NEGLIGIBLE: f32 = -69.0;

/// Adding 1.5 * 2^23 and the exponent's bias leaves an exponent in the low bits of the mantissa.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

/// Vectors whose weights are computed in step, as one alone is a long chain of dependent operations.
const IN_STEP: usize = 2;

/// e^gap for gaps that are at most zero, or NaN. The error grows with the gap, where weights vanish.
#[inline(always)]
pub(super) fn weights<S: Simd, const M: usize>(simd: S, gaps: [S::f32s; M]) -> [S::f32s; M] {
    let (mut rests, mut powers) = (gaps, gaps);
    for m in 0..M {
        let rounded = gaps[m].mul_add(LOG2_E, ROUNDER);
        rests[m] = gaps[m].mul_add(LOG2_E, splat(simd, ROUNDER) - rounded);
        powers[m] = simd.with_bits(simd.to_bits(rounded) << (f32::MANTISSA_DIGITS - 1));
    }
    let mut sums = gaps;
    for m in 0..M {
        // Three pairs of terms make a shorter chain than Horner's rule.
        let (rest, square) = (rests[m], rests[m] * rests[m]);
        let high = rest.mul_add(EXP2[0], EXP2[1]).mul_add(square, rest.mul_add(EXP2[2], EXP2[3]));
        let sum = high.mul_add(square, rest.mul_add(EXP2[4], EXP2[5]));
        sums[m] = gaps[m].simd_lt(NEGLIGIBLE).select(splat(simd, 0.0), sum * powers[m]);
    }
    sums
}

/// Replaces lines of `N` vectors of scores by their weights, given each lane's `max`, and sums them.
#[inline(always)]
pub(super) fn exponentiate<S: Simd, const N: usize>(
    simd: S,
    scores: &mut [f32],
    max: [S::f32s; N],
) -> [S::f32s; N] {
    const { assert!(IN_STEP.is_multiple_of(N)) };
    let mut sums = [splat(simd, 0.0); N];
    let mut groups = scores.chunks_exact_mut(IN_STEP * S::f32s::LEN);
    for group in &mut groups {
        exponentiate_group::<S, N, IN_STEP>(simd, group, max, &mut sums);
    }
    for line in groups.into_remainder().chunks_exact_mut(N * S::f32s::LEN) {
        exponentiate_group::<S, N, N>(simd, line, max, &mut sums);
    }
    sums
}

#[inline(always)]
fn exponentiate_group<S: Simd, const N: usize, const M: usize>(
    simd: S,
    scores: &mut [f32],
    max: [S::f32s; N],
    sums: &mut [S::f32s; N],
) {
    let lanes = S::f32s::LEN;
    let mut gaps = [max[0]; M];
    for (m, gap) in gaps.iter_mut().enumerate() {
        *gap = load(simd, scores, m * lanes) - max[m % N];
    }
    for (m, weight) in weights(simd, gaps).into_iter().enumerate() {
        weight.store_slice(&mut scores[m * lanes..][..lanes]);
        sums[m % N] += weight;
    }
}

/// Replaces a row of whole vectors by `softmax(scale * row + bias)`.
#[inline(always)]
pub(super) fn softmax<S: Simd>(simd: S, row: &mut [f32], scale: f32, bias: &[f32], zero_nan: bool) {
    let lanes = S::f32s::LEN;
    // A NaN may be passed over here, since it reaches the sum anyway.
    let mut max = splat(simd, f32::NEG_INFINITY);
    for (chunk, bias) in row.chunks_exact_mut(lanes).zip(bias.chunks_exact(lanes)) {
        // Not fused: rounding the product first decides where a mask of `f32::MIN` overflows.
        let score = load(simd, chunk, 0) * scale + load(simd, bias, 0);
        score.store_slice(chunk);
        max = max.max(score);
    }
    let [sum] = exponentiate(simd, row, [splat(simd, max.reduce_max())]);
    let factor = sum.reduce_sum().recip();
    if zero_nan && factor.is_nan() {
        row.fill(0.0);
    } else {
        for chunk in row.chunks_exact_mut(lanes) {
            (load(simd, chunk, 0) * factor).store_slice(chunk);
        }
    }
}
