//! Sine and cosine.

use std::f32::consts::FRAC_2_PI;
use std::f64::consts::FRAC_PI_2;

use super::{ROUNDER, polynomial, redo_lanes};
use crate::simd::prelude::*;

/// Up to here, `f32` counts quarter turns well enough to leave at most 0.83.
const REACH: f32 = 262_144.0;
/// The first 33 bits of pi / 2, whose multiples within [`REACH`] are exact.
const QUARTER_TURN: f64 = f64::from_bits(FRAC_PI_2.to_bits() >> 20 << 20);
/// The next 53 bits.
const QUARTER_TURN_REST: f64 = (FRAC_PI_2 - QUARTER_TURN) + 6.123_233_995_736_766e-17;
const SIGN_BIT: u32 = 1 << 31;

/// (sin(r) - r) / r^3 in r^2, for |r| <= 0.83.
const SIN: [f32; 3] = [-0.000_194_772_73, 0.008_331_87, -0.166_666_5];
/// (cos(r) - 1) / r^2 in r^2, for |r| <= 0.83.
const COS: [f32; 4] = [0.000_024_334_135, -0.001_388_612_6, 0.041_666_6, -0.5];

/// The sine, within 3 ulp.
#[inline(always)]
pub(crate) fn sin<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let of_size = sine_ahead(simd, x.abs(), 0);
    let mut y = simd.with_bits(simd.to_bits(of_size) ^ (simd.to_bits(x) & SIGN_BIT));
    redo_lanes::<S>(&mut y, x.abs().simd_gt(REACH), |lane| {
        f64::from(x.as_slice()[lane]).sin() as f32
    });
    y
}

/// The cosine, within 3 ulp.
#[inline(always)]
pub(crate) fn cos<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let mut y = sine_ahead(simd, x.abs(), 1);
    redo_lanes::<S>(&mut y, x.abs().simd_gt(REACH), |lane| {
        f64::from(x.as_slice()[lane]).cos() as f32
    });
    y
}

/// The sine at `quarter_turns` beyond x, for x from 0 to [`REACH`].
#[inline(always)]
fn sine_ahead<S: Simd>(simd: S, x: S::f32s, quarter_turns: u32) -> S::f32s {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    // Near a zero of the function, all the leading digits cancel.
    let (wide, turns) = (simd.widen(x), simd.widen(rounded - ROUNDER));
    let r = simd.narrow(remainder::<S>(wide.0, turns.0), remainder::<S>(wide.1, turns.1));
    let square = r * r;
    let sine = (polynomial(simd, square, SIN) * square).mul_add(r, r);
    let cosine = polynomial(simd, square, COS).mul_add(square, 1.0);
    let quadrant = simd.to_bits(rounded) + quarter_turns;
    let y: S::f32s = (quadrant & 1u32).simd_eq(0u32).select(sine, cosine);
    simd.with_bits(simd.to_bits(y) ^ ((quadrant & 2u32) << 30u32))
}

#[inline(always)]
fn remainder<S: Simd>(x: S::f64s, quarter_turns: S::f64s) -> S::f64s {
    quarter_turns.mul_add(-QUARTER_TURN_REST, quarter_turns.mul_add(-QUARTER_TURN, x))
}
