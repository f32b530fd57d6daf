//! Transcendental functions on vectors of `f32`.
//!
//! The polynomials are minimax fits (Lawson's iteration on Chebyshev nodes), highest power first.
//! NaN gives NaN everywhere.

mod circular;
mod logarithm;
mod tails;

use std::f32::consts::LOG2_E;

use crate::simd::prelude::*;

pub(crate) use self::circular::{cos, sin};
pub(crate) use self::logarithm::{ln, pow, softplus};
pub(crate) use self::tails::{erfc, exp_m1, mish};
use crate::simd::{in_turn, splat};

/// Adding 1.5 * 2^23 rounds to an integer, which lands in the low bits of the mantissa.
const ROUNDER: f32 = 12_582_912.0;
/// As [`ROUNDER`], with the exponent's bias added: a shift then yields a power of two.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
const MANTISSA_BITS: u32 = 23;
/// ln 2 in two parts. The first has nine significant bits, so its multiples are exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// The arguments between which `exp` is a normal number.
const EXP_RANGE: [f32; 2] = [-87.336_54, 88.722_83];

/// exp(r) for |r| <= ln(2) / 2.
const EXP: [f32; 7] =
    [0.001_381_455_9, 0.008_368_735, 0.041_668_39, 0.166_665_21, 0.499_999_94, 1.0, 1.0];
/// 2^r for |r| <= 1/2 within 3e-7.
#[expect(clippy::approx_constant, reason = "the fit moves the slope off ln 2")]
pub(crate) const EXP2: [f32; 6] =
    [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];
/// erf(x) / x - 1 in x^2, for |x| <= 1.
const ERF_NEAR: [f32; 6] =
    [-5.631_451_5e-4, 0.004_917_559_7, -0.026_711_319, 0.112_801_805, -0.376_123_25, 0.128_379_12];
/// log2(erfc(x)) for 1 <= x <= 4; it keeps falling beyond.
const ERF_FAR: [f32; 6] =
    [-0.001_659_704_1, 0.021_320_289, -0.127_871_99, -0.944_228_1, -1.612_122_9, -0.003_854_476_4];
/// (tanh(x) - x) / x^3 in x^2, for |x| <= 5/8.
const TANH_NEAR: [f32; 5] =
    [-0.005_704_987_3, 0.020_639_088, -0.053_739_715, 0.133_314_42, -0.333_332_8];
/// log2 of the normal distribution's mass above x, for 0 <= x <= 5.6; it keeps falling beyond.
const NORMAL_TAIL: [f32; 9] = [
    -1.169_057_7e-6,
    1.924_438_8e-5,
    -9.041_992e-5,
    -0.000_366_222_23,
    0.007_356_286,
    -0.052_690_06,
    -0.459_149_5,
    -1.151_110_9,
    -1.0,
];

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    polynomial_each(simd, [x], coefficients)[0]
}

#[inline(always)]
fn polynomial_each<S: Simd, const N: usize, const TERMS: usize>(
    simd: S,
    xs: [S::f32s; N],
    coefficients: [f32; TERMS],
) -> [S::f32s; N] {
    let mut sums = [splat(simd, coefficients[0]); N];
    for &coefficient in &coefficients[1..] {
        for (sum, &x) in sums.iter_mut().zip(&xs) {
            *sum = in_turn::<S, N>(sum.mul_add(x, coefficient));
        }
    }
    sums
}

/// Replaces the chosen lanes, which are rare, by what scalar code gives for each.
#[inline(always)]
fn redo_lanes<S: Simd>(y: &mut S::f32s, chosen: S::mask32s, scalar: impl Fn(usize) -> f32) {
    let mut lanes = chosen.to_bitmask();
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        y.as_mut_slice()[lane] = scalar(lane);
        lanes &= lanes - 1;
    }
}

/// Splits each e^x into a factor near 1 and the exponent field of a power of two.
#[inline(always)]
fn exp_parts_each<S: Simd, const N: usize>(
    simd: S,
    mut xs: [S::f32s; N],
    rounder: f32,
) -> ([S::f32s; N], [S::u32s; N]) {
    let (mut exponents, mut rounded) = ([simd.to_bits(xs[0]); N], xs);
    for rounded in &mut rounded {
        *rounded = in_turn::<S, N>(rounded.mul_add(LOG2_E, rounder));
    }
    for at in 0..N {
        let n = rounded[at] - rounder;
        xs[at] = in_turn::<S, N>(n.mul_add(-LN_2_PARTS[1], n.mul_add(-LN_2_PARTS[0], xs[at])));
        exponents[at] = simd.to_bits(rounded[at]) << MANTISSA_BITS;
    }
    (polynomial_each(simd, xs, EXP), exponents)
}

/// e^x within 2 ulp. Results below the smallest normal number are 0, as denormals are slow.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let ([factor], [exponent]) = exp_parts_each(simd, [x], ROUNDER);
    // Adding exponents, unlike multiplying by 2^n, also works for n = 128.
    let y = simd.with_bits(simd.to_bits(factor) + exponent);
    let y = x.is_at_most(splat(simd, EXP_RANGE[1])).select(y, x + f32::INFINITY);
    x.simd_lt(EXP_RANGE[0]).select(splat(simd, 0.0), y)
}

/// [`exp`] for x <= 0 or NaN, without the test for overflow.
#[inline(always)]
pub(crate) fn exp_non_positive<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp_non_positive_each(simd, [x])[0]
}

/// [`exp_non_positive`] of several vectors in lockstep.
#[inline(always)]
pub(crate) fn exp_non_positive_each<S: Simd, const N: usize>(
    simd: S,
    mut xs: [S::f32s; N],
) -> [S::f32s; N] {
    let (factors, exponents) = exp_parts_each(simd, xs, BIASED_ROUNDER);
    for at in 0..N {
        let y = factors[at] * simd.with_bits(exponents[at]);
        xs[at] = in_turn::<S, N>(xs[at].simd_lt(EXP_RANGE[0]).select(splat(simd, 0.0), y));
    }
    xs
}

/// 2^x for x <= 0. The result for NaN is unspecified.
#[inline(always)]
fn exp2_non_positive<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp2_non_positive_each(simd, [x])[0]
}

#[inline(always)]
fn exp2_non_positive_each<S: Simd, const N: usize>(simd: S, xs: [S::f32s; N]) -> [S::f32s; N] {
    let (mut rests, mut powers) = (xs, xs);
    for (rest, power) in rests.iter_mut().zip(&mut powers) {
        // At -127 the exponent field, and so the result, is zero.
        let x = rest.max(-127.0);
        let rounded = x + BIASED_ROUNDER;
        *rest = x - (rounded - BIASED_ROUNDER);
        *power = simd.with_bits(simd.to_bits(rounded) << MANTISSA_BITS);
    }
    let factors = polynomial_each(simd, rests, EXP2);
    for (power, factor) in powers.iter_mut().zip(factors) {
        *power = *power * factor;
    }
    powers
}

/// The error function, within 3 ulp.
#[inline(always)]
pub(crate) fn erf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let size = x.abs();
    let near = polynomial(simd, x * x, ERF_NEAR).mul_add(x, x);
    let far = splat(simd, 1.0) - exp2_non_positive(simd, polynomial(simd, size, ERF_FAR));
    size.simd_gt(1.0).select(far.copysign(x), near)
}

/// The hyperbolic tangent, within 3 ulp.
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    tanh_each(simd, [x])[0]
}

/// [`tanh`] of several vectors in lockstep.
#[inline(always)]
pub(crate) fn tanh_each<S: Simd, const N: usize>(simd: S, mut xs: [S::f32s; N]) -> [S::f32s; N] {
    let (mut squares, mut exponents) = (xs, xs);
    for at in 0..N {
        (squares[at], exponents[at]) = (xs[at] * xs[at], xs[at].abs() * -2.0);
    }
    let decays = exp_non_positive_each(simd, exponents);
    let series = polynomial_each(simd, squares, TANH_NEAR);
    for at in 0..N {
        let (size, decay) = (xs[at].abs(), decays[at]);
        let near = (series[at] * squares[at]).mul_add(size, size);
        let far = (splat(simd, 1.0) - decay) / (decay + 1.0);
        xs[at] = size.simd_gt(0.625).select(far, near).copysign(xs[at]);
    }
    xs
}

/// 1 / (1 + e^-x) within 4 ulp, in the negative tail too.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    sigmoid_each(simd, [x])[0]
}

/// [`sigmoid`] of several vectors in lockstep.
#[inline(always)]
pub(crate) fn sigmoid_each<S: Simd, const N: usize>(simd: S, mut xs: [S::f32s; N]) -> [S::f32s; N] {
    let mut exponents = xs;
    for exponent in &mut exponents {
        *exponent = -exponent.abs();
    }
    for (x, decay) in xs.iter_mut().zip(exp_non_positive_each(simd, exponents)) {
        *x = x.simd_lt(0.0).select(decay, splat(simd, 1.0)) / (decay + 1.0);
    }
    xs
}

/// x sigmoid(x), of several vectors in lockstep.
#[inline(always)]
pub(crate) fn silu_each<S: Simd, const N: usize>(simd: S, mut xs: [S::f32s; N]) -> [S::f32s; N] {
    let gates = sigmoid_each(simd, xs);
    for (x, gate) in xs.iter_mut().zip(gates) {
        *x = *x * gate;
    }
    xs
}

/// x (1 + erf(x / sqrt 2)) / 2, within 2e-7 |x|. Like that formula it gives NaN for -inf.
///
/// Fitting the logarithm of the tail takes one branch and no division, where `erf` takes two branches.
#[inline(always)]
pub(crate) fn gelu<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    gelu_each(simd, [x])[0]
}

/// [`gelu`] of several vectors in lockstep, as one alone mostly waits for its previous step.
#[inline(always)]
pub(crate) fn gelu_each<S: Simd, const N: usize>(simd: S, mut xs: [S::f32s; N]) -> [S::f32s; N] {
    let mut sizes = xs;
    for size in &mut sizes {
        *size = size.abs();
    }
    let tails = exp2_non_positive_each(simd, polynomial_each(simd, sizes, NORMAL_TAIL));
    for (x, tail) in xs.iter_mut().zip(tails) {
        *x = *x * x.simd_lt(0.0).select(tail, splat(simd, 1.0) - tail);
    }
    xs
}

/// GELU's tanh approximation, by way of (1 + tanh u) / 2 = sigmoid(2u).
#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
    x * sigmoid(simd, x * (x * x).mul_add(SLOPE * 0.044_715, SLOPE))
}
