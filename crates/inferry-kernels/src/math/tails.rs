//! Functions of e^x whose plain formulas would cancel or overflow.

use super::{ERF_NEAR, EXP, exp, exp_non_positive, polynomial};
use crate::simd::prelude::*;
use crate::simd::splat;

/// (e^x - 1 - x) / x^2, for |x| <= 0.7.
const EXP_M1: [f32; 7] = [
    0.000_024_780_78,
    0.000_201_005_65,
    0.001_389_048_5,
    0.008_332_602,
    0.041_666_62,
    0.166_666_73,
    0.5,
];
/// erfc(x) e^(x^2) / t in t - 1/2, where t = 2 / (2 + x), for 1/2 <= x <= 10.
const ERFC_SCALED: [f32; 9] = [
    -0.061_786_365,
    0.051_300_034,
    0.096_344_054,
    -0.103_520_58,
    -0.171_972_29,
    0.145_765_89,
    0.558_942_44,
    0.687_160_7,
    0.510_791_36,
];

/// e^x - 1, within 4 ulp.
#[inline(always)]
pub(crate) fn exp_m1<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let near = polynomial(simd, x, EXP_M1).mul_add(x * x, x);
    x.abs().simd_lt(0.7).select(near, exp(simd, x) - 1.0)
}

/// x tanh(ln(1 + e^x)), which is x n / (n + 2) for n = e^x (e^x + 2).
#[inline(always)]
pub(crate) fn mish<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // From 20 on the fraction is 1.
    let growth = exp(simd, x.min(20.0));
    let n = growth * (growth + 2.0);
    x * (n / (n + 2.0))
}

/// 1 - erf(x), within 8 ulp down to the smallest normal number.
#[inline(always)]
pub(crate) fn erfc<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let near = splat(simd, 1.0) - polynomial(simd, x * x, ERF_NEAR).mul_add(x, x);
    let size = x.abs().min(10.0);
    // Twelve bits square exactly; the exponential would magnify a rounded square's error.
    let high = simd.with_bits(simd.to_bits(size) & (u32::MAX << 12));
    let bell = exp_non_positive(simd, -(high * high));
    let correction = polynomial(simd, (high - size) * (high + size), EXP);
    let t = splat(simd, 2.0) / (size + 2.0);
    let tail = polynomial(simd, t - 0.5, ERFC_SCALED) * t * correction * bell;
    splat(simd, 0.5)
        .is_at_most(x.abs())
        .select(x.simd_lt(0.0).select(splat(simd, 2.0) - tail, tail), near)
}
