//! Tiles for 64-bit Arm.

use std::arch::aarch64::{int32x4_t, vdupq_n_s32};
use std::arch::{asm, is_aarch64_feature_detected};

use super::pack::{PackedRef, WeightLines};
use super::tile::{self, Dot, Form, Strip, Tiles, Words};
use crate::simd::Level;

pub(super) fn choose(level: Level, _: PackedRef<'_>) -> Option<Tiles> {
    #[target_feature(enable = "dotprod")]
    fn run(strip: &Strip<'_>, out: &mut [i32]) {
        // SAFETY: this function has the feature.
        unsafe { tile::run::<DotProduct, { DotProduct::ROWS }>(strip, out) }
    }
    level.0.as_neon()?;
    // SAFETY: the feature is detected.
    is_aarch64_feature_detected!("dotprod").then(|| unsafe { Tiles::new::<DotProduct>(level, run) })
}

/// Adds to each lane of `sum` the four products of its signed bytes in `a` and `b`.
///
/// It is assembly because the intrinsic is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
pub(crate) fn sdot(mut sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {sum:v}.4s, {a:v}.16b, {b:v}.16b",
            sum = inout(vreg) sum, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

/// `sdot`, which sums straight into 32 bits.
struct DotProduct;

impl Dot for DotProduct {
    const ROWS: usize = 4;
    const FORM: Form = Form::Signed;
    type Row = [int32x4_t; 4];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: i32,
    ) {
        let (sums, b) = (&mut sums[0], b[0]);
        // SAFETY: the caller has the dot product, and any bits are a valid vector.
        unsafe {
            let lines = std::mem::transmute::<WeightLines, [Self::Row; 2]>(*b);
            for (half, line) in lines.into_iter().enumerate() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = vdupq_n_s32(a.at(row, half));
                    for (sum, weights) in sums.iter_mut().zip(line) {
                        *sum = sdot(*sum, x, weights);
                    }
                }
            }
        }
    }
}
