//! Blocks of codes times rounded activations on 64-bit Arm, with or without its dot product of bytes.

use std::arch::aarch64::*;
use std::arch::is_aarch64_feature_detected;

use bytemuck::cast;

use super::Blocks;
use super::integer::GroupWalk;
use super::rounded::Group;
use crate::gemm::PANEL;
use crate::int8::arm::sdot;

/// The vectors in a line.
const QUARTERS: usize = PANEL / 4;

/// `R` rows times a panel.
pub(super) fn tile<const R: usize>(
    format: Blocks,
    a: [&[Group]; R],
    panel: &[u32],
) -> [[f32; PANEL]; R] {
    #[target_feature(enable = "dotprod")]
    fn with_dot_product<const R: usize>(
        format: Blocks,
        a: [&[Group]; R],
        panel: &[u32],
    ) -> [[f32; PANEL]; R] {
        // SAFETY: this function has the feature.
        unsafe { by_bits::<R, true>(format, a, panel) }
    }
    // SAFETY: the feature is used only where it is detected.
    unsafe {
        match is_aarch64_feature_detected!("dotprod") {
            true => with_dot_product(format, a, panel),
            false => by_bits::<R, false>(format, a, panel),
        }
    }
}

/// # Safety
/// With `HAS_DOT`, the CPU must have the dot product.
#[inline(always)]
unsafe fn by_bits<const R: usize, const HAS_DOT: bool>(
    format: Blocks,
    a: [&[Group]; R],
    panel: &[u32],
) -> [[f32; PANEL]; R] {
    // SAFETY: the caller's promise.
    unsafe {
        match format.bits {
            2 => multiply::<2, R, HAS_DOT>(format, a, panel),
            4 => multiply::<4, R, HAS_DOT>(format, a, panel),
            _ => multiply::<8, R, HAS_DOT>(format, a, panel),
        }
    }
}

/// # Safety
/// As for [`by_bits`].
#[inline(always)]
unsafe fn multiply<const BITS: usize, const R: usize, const HAS_DOT: bool>(
    format: Blocks,
    a: [&[Group]; R],
    panel: &[u32],
) -> [[f32; PANEL]; R] {
    // The instructions multiply signed bytes, so codes of 8 bits are moved down by this much.
    let offset: u8 = if BITS == 8 { 0x80 } else { 0 };
    let (mut totals, mut walk) = ([[0.0; PANEL]; R], GroupWalk::new(format, panel));
    for index in 0..a[0].len() {
        let weights = walk.step();
        // SAFETY: the caller's promise, and every such CPU has NEON.
        let sums = unsafe {
            let (mask, mut sums) =
                (vdupq_n_u8(u8::MAX >> (8 - BITS)), [[vdupq_n_s32(0); QUARTERS]; R]);
            for quad in 0..8 {
                let shift = vdupq_n_s8(-(Blocks::shift(BITS, 4 * quad) as i8));
                let line = weights.lines[quad * BITS / 8].as_ptr();
                for quarter in 0..QUARTERS {
                    let codes =
                        vandq_u8(vshlq_u8(vld1q_u8(line.add(4 * quarter).cast()), shift), mask);
                    let codes = vreinterpretq_s32_u8(veorq_u8(codes, vdupq_n_u8(offset)));
                    for (sums, row) in sums.iter_mut().zip(a) {
                        let factors = vdupq_n_s32(cast(row[index].codes[quad]));
                        sums[quarter] = add_products::<HAS_DOT>(sums[quarter], codes, factors);
                    }
                }
            }
            sums.map(|row| std::mem::transmute::<[int32x4_t; QUARTERS], [i32; PANEL]>(row))
        };
        let zero_points = weights.zero_points.copied().unwrap_or([format.middle(); PANEL]);
        let scales = weights.scales();
        for ((totals, sums), row) in totals.iter_mut().zip(sums).zip(a) {
            let Group { sum, scale, .. } = row[index];
            for col in 0..PANEL {
                let centred = sums[col] as f32 - (zero_points[col] - f32::from(offset)) * sum;
                totals[col] += centred * (scales[col] * scale);
            }
        }
    }
    totals
}

/// Adds to each lane of `sum` the four products of its signed bytes in `a` and `b`.
///
/// # Safety
/// As for [`by_bits`].
#[inline(always)]
unsafe fn add_products<const HAS_DOT: bool>(
    sum: int32x4_t,
    a: int32x4_t,
    b: int32x4_t,
) -> int32x4_t {
    // SAFETY: the caller's promise, and every such CPU has NEON.
    unsafe {
        if HAS_DOT {
            return sdot(sum, a, b);
        }
        let (a, b) = (vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
        let (low, high) = (vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
        vaddq_s32(sum, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)))
    }
}
