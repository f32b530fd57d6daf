//! The logarithm, and the functions that are built on it.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, SQRT_2};

use super::{LN_2_PARTS, MANTISSA_BITS, exp_non_positive, polynomial, redo_lanes};
use crate::simd::prelude::*;
use crate::simd::splat;

/// (ln(1 + f) - f) / f^2, for 1 + f between sqrt(1/2) and sqrt(2).
const LN_1P: [f32; 9] = [
    -0.076_223_9,
    0.129_049_14,
    -0.132_429_69,
    0.141_817_39,
    -0.166_090_73,
    0.200_019_79,
    -0.250_015_83,
    0.333_333_25,
    -0.499_999_88,
];

/// Splits a positive number into m 2^e, with m between sqrt(1/2) and sqrt(2).
#[inline(always)]
fn mantissa_and_exponent<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    /// Its ulp is 1, so an integer in its mantissa is added to it.
    const WHOLE: f32 = (1 << MANTISSA_BITS) as f32;
    const LEAST: u32 = FRAC_1_SQRT_2.to_bits();
    let denormal = x.simd_lt(f32::MIN_POSITIVE);
    let bits = simd.to_bits(denormal.select(x * WHOLE, x)) + (1f32.to_bits() - LEAST);
    let bias = denormal.select(splat(simd, WHOLE + 150.0), splat(simd, WHOLE + 127.0));
    let mantissa = simd.with_bits((bits & ((1u32 << MANTISSA_BITS) - 1)) + LEAST);
    (mantissa, simd.with_bits((bits >> MANTISSA_BITS) | WHOLE.to_bits()) - bias)
}

/// The natural logarithm, within 2 ulp.
#[inline(always)]
pub(crate) fn ln<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (mantissa, exponent) = mantissa_and_exponent(simd, x);
    let f = mantissa - 1.0;
    let small = polynomial(simd, f, LN_1P).mul_add(f * f, exponent * LN_2_PARTS[1]);
    let y = exponent.mul_add(LN_2_PARTS[0], f + small);
    let y = x.simd_lt(f32::INFINITY).select(y, x);
    let y = x.simd_eq(0.0).select(splat(simd, f32::NEG_INFINITY), y);
    x.simd_lt(0.0).select(splat(simd, f32::NAN), y)
}

/// ln(1 + e^x) within 4 ulp, in the negative tail too.
#[inline(always)]
pub(crate) fn softplus<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let decay = exp_non_positive(simd, -x.abs());
    let halved = decay.simd_gt(SQRT_2 - 1.0);
    let f = halved.select(decay.mul_add(0.5, -0.5), decay);
    let ln = polynomial(simd, f, LN_1P).mul_add(f, 1.0) * f;
    let ln = halved.select(ln + LN_2, ln);
    x.simd_gt(0.0).select(x + ln, ln)
}

/// x^y within 1 ulp, with the special values of C's `pow`.
#[inline(always)]
pub(crate) fn pow<S: Simd>(simd: S, x: S::f32s, y: S::f32s) -> S::f32s {
    let (mantissa, exponent) = mantissa_and_exponent(simd, x.abs());
    let exponent = x.simd_eq(0.0).select(splat(simd, f32::NEG_INFINITY), exponent);
    let (m, e, wide) = (simd.widen(mantissa), simd.widen(exponent), simd.widen(y));
    let size = simd.narrow(wide_pow(simd, m.0, e.0, wide.0), wide_pow(simd, m.1, e.1, wide.1));

    let (whole, half) = (y.floor().simd_eq(y), y * 0.5);
    let power = (whole & !half.floor().simd_eq(half)).select(size.copysign(x), size);
    let power = (x.simd_lt(0.0) & !whole).select(splat(simd, f32::NAN), power);
    let mut power = y.simd_eq(0.0).select(splat(simd, 1.0), power);
    let finite = x.abs().simd_lt(f32::INFINITY) & y.abs().simd_lt(f32::INFINITY);
    redo_lanes::<S>(&mut power, !finite, |lane| x.as_slice()[lane].powf(y.as_slice()[lane]));
    power
}

/// (m 2^e)^y to nine digits. It takes `f64`, since y multiplies the logarithm's error.
#[inline(always)]
fn wide_pow<S: Simd>(simd: S, m: S::f64s, e: S::f64s, y: S::f64s) -> S::f64s {
    use std::f64::consts::{LN_2, LOG2_E};
    /// Rounds to an integer and adds the exponent's bias, as its `f32` namesake does.
    const BIASED_ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    /// Beyond 2 to this power, `f32` has only 0 and infinity.
    const REACH: f64 = 200.0;

    // ln m = 2 atanh s, by its series.
    let s = (m - 1.0) / (m + 1.0);
    let mut series = S::f64s::splat(simd, 1.0 / 13.0);
    for odd in [11.0f64, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series.mul_add(s * s, 1.0 / odd);
    }
    let log2 = ((series * s).mul_add(2.0 * LOG2_E, e) * y).max(-REACH).min(REACH);

    let rounded = log2 + BIASED_ROUNDER;
    let rest = (log2 - (rounded - BIASED_ROUNDER)) * LN_2;
    let mut series = S::f64s::splat(simd, 1.0 / 40320.0);
    for factorial in [5040.0f64, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    series * simd.shift_to_exponent(rounded)
}
