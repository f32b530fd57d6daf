//! Conversions between floats and 8-bit levels.

use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};

use super::level_of;
use crate::ThreadPool;
use crate::gemm::{part, task_count};
use crate::simd::{self, Level, dispatch};
use crate::split::{LINE, split_work};

/// 1.5 x 2^23. Adding it to a small float leaves the nearest integer in the low bits, ties to even.
const ROUNDER: f32 = 12_582_912.0;

/// The bytes in a cache line.
const LINE_BYTES: usize = LINE * size_of::<f32>();

/// The least and the greatest of `values` and zero. If any value is NaN, so is one of the two.
pub fn range(pool: &ThreadPool, values: &[f32]) -> (f32, f32) {
    // As signed integers, the greatest bits are those of the greatest positive float; as unsigned
    // ones, those of the least negative float. NaNs lie beyond the infinities in both orders.
    let (negative_zero, level) = ((-0.0f32).to_bits(), simd::level());
    let (low, high) = (AtomicU32::new(negative_zero), AtomicI32::new(0));
    let tasks = task_count(pool.threads(), values.len().saturating_mul(2)).min(pool.threads());
    pool.run(tasks, |task| {
        let values = &values[part(values.len(), LINE, tasks, task)];
        dispatch!(level, _simd => {
            let (mut unsigned, mut signed) = (0, 0);
            for value in values {
                unsigned = value.to_bits().max(unsigned);
                signed = value.to_bits().cast_signed().max(signed);
            }
            low.fetch_max(unsigned, Ordering::Relaxed);
            high.fetch_max(signed, Ordering::Relaxed);
        });
    });
    (f32::from_bits(low.into_inner()), f32::from_bits(high.into_inner().cast_unsigned()))
}

/// The meaning of 8-bit levels: `real = (level - zero_point) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Quantization {
    /// The distance between two levels.
    pub scale: f32,
    /// The byte that stands for zero.
    pub zero_point: u8,
    /// Whether the bytes are `i8` and not `u8`.
    pub signed: bool,
}

impl Quantization {
    /// The 256 unsigned levels that are spread over the [`range`] of `values`.
    pub fn covering(pool: &ThreadPool, values: &[f32]) -> Self {
        let (low, high) = range(pool, values);
        let scale = if low == high { 1.0 } else { (high - low) / 255.0 };
        Quantization { scale, zero_point: (-low / scale).round_ties_even() as u8, signed: false }
    }

    /// Writes each value's nearest level, ties to even. NaN gets the lowest.
    ///
    /// # Panics
    /// If `out` differs from `values` in length.
    pub fn quantize(self, pool: &ThreadPool, values: &[f32], out: &mut [u8]) {
        assert_eq!(values.len(), out.len(), "the output must be as long as the input");
        let level = simd::level();
        split_work(pool, out, LINE_BYTES, 2, |offset, out| {
            self.quantize_part(level, &values[offset..], out);
        });
    }

    pub(crate) fn quantize_part(self, level: Level, values: &[f32], out: &mut [u8]) {
        let Quantization { scale, zero_point, signed } = self;
        let low = (if signed { -128 } else { 0 } - level_of(zero_point, signed)) as f32;
        #[cfg(target_arch = "x86_64")]
        let done = super::x86::quantize_vectors(level, self, values, out);
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        if done == out.len() {
            return;
        }
        dispatch!(level, _simd => {
            let high = low + 255.0;
            for (out, value) in out[done..].iter_mut().zip(&values[done..]) {
                let steps = value / scale;
                let steps = if steps > low { steps } else { low };
                let steps = if steps < high { steps } else { high };
                *out = ((steps + ROUNDER).to_bits() as u8).wrapping_add(zero_point);
            }
        });
    }

    /// Writes the number that each level stands for.
    ///
    /// # Panics
    /// If `out` differs from `levels` in length.
    pub fn dequantize(self, pool: &ThreadPool, levels: &[u8], out: &mut [f32]) {
        assert_eq!(levels.len(), out.len(), "the output must be as long as the input");
        let level = simd::level();
        split_work(pool, out, LINE, 1, |offset, out| {
            self.dequantize_part(level, &levels[offset..], out);
        });
    }

    pub(crate) fn dequantize_part(self, level: Level, levels: &[u8], out: &mut [f32]) {
        dispatch!(level, _simd => {
            let flip = if self.signed { 0x80 } else { 0 };
            let (scale, zero) = (self.scale, i32::from(self.zero_point ^ flip));
            for (out, byte) in out.iter_mut().zip(levels) {
                *out = (i32::from(byte ^ flip) - zero) as f32 * scale;
            }
        });
    }
}
