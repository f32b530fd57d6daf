//! What becomes of the sums of a product, while they are in cache.

use std::slice::from_raw_parts_mut;

use super::Quantization;
use crate::gemm::Epilogue;
use crate::pool::SharedMut;
use crate::simd::{self, Level, dispatch};

/// How sums become real numbers: `epilogue((sum + offset) * scale)`.
#[derive(Clone, Copy, Debug)]
pub struct Rescale<'a> {
    /// One for each column.
    pub offsets: Option<&'a [i32]>,
    /// One for all, or one for each column.
    pub scales: &'a [f32],
    /// Applied to the scaled sums.
    pub epilogue: Epilogue<'a>,
}

/// The row-major result of a product or a convolution. Its old values are ignored.
#[derive(Debug)]
pub enum Output<'a> {
    /// The exact sums.
    Sums(&'a mut [i32]),
    /// The numbers that they stand for.
    Reals(Rescale<'a>, &'a mut [f32]),
    /// The levels that are nearest to those numbers.
    Levels(Rescale<'a>, Quantization, &'a mut [u8]),
}

impl Output<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Output::Sums(out) => out.len(),
            Output::Reals(_, out) => out.len(),
            Output::Levels(.., out) => out.len(),
        }
    }
}

/// An [`Output`] that several tasks write their parts of.
pub(super) struct Writer<'a> {
    level: Level,
    pub cols: usize,
    target: Target<'a>,
}

enum Target<'a> {
    Sums(SharedMut<i32>),
    Reals(Rescale<'a>, SharedMut<f32>),
    Levels(Rescale<'a>, Quantization, SharedMut<u8>),
}

impl<'a> Writer<'a> {
    /// Panics unless everything in `output` has the size for `rows` x `cols` values.
    pub(super) fn new(output: Output<'a>, rows: usize, cols: usize) -> Self {
        let len = rows.checked_mul(cols);
        assert_eq!(Some(output.len()), len, "the output must hold {rows} x {cols} values");
        if let Output::Reals(rescale, _) | Output::Levels(rescale, ..) = &output {
            assert!([1, cols].contains(&rescale.scales.len()), "expected 1 or {cols} scales");
            assert!(rescale.offsets.is_none_or(|all| all.len() == cols), "expected {cols} offsets");
            rescale.epilogue.check(rows, cols);
        }
        let target = match output {
            Output::Sums(out) => Target::Sums(SharedMut::new(out)),
            Output::Reals(rescale, out) => Target::Reals(rescale, SharedMut::new(out)),
            Output::Levels(rescale, levels, out) => {
                Target::Levels(rescale, levels, SharedMut::new(out))
            }
        };
        Writer { level: simd::level(), cols, target }
    }

    /// Finishes the sums from position `at` on: whole rows, or a part of one. It spoils them.
    ///
    /// # Safety
    /// They must lie inside the output, and nobody else may use that part of it.
    pub(super) unsafe fn write(&self, at: usize, sums: &mut [i32]) {
        let len = sums.len();
        // SAFETY: the caller's promise.
        unsafe {
            match &self.target {
                Target::Sums(out) => out.ptr().add(at).copy_from(sums.as_ptr(), len),
                Target::Reals(rescale, out) => {
                    let reals = self.rescale(rescale, at, sums);
                    out.ptr().add(at).copy_from(reals.as_ptr(), len);
                }
                Target::Levels(rescale, levels, out) => {
                    let out = from_raw_parts_mut(out.ptr().add(at), len);
                    levels.quantize_part(self.level, self.rescale(rescale, at, sums), out);
                }
            }
        }
    }

    /// Replaces sums by the bits of real numbers.
    fn rescale<'s>(&self, rescale: &Rescale<'_>, at: usize, sums: &'s mut [i32]) -> &'s [f32] {
        let col = at % self.cols;
        dispatch!(self.level, _simd => for row in sums.chunks_mut(self.cols) {
            if let Some(offsets) = rescale.offsets {
                for (sum, offset) in row.iter_mut().zip(&offsets[col..]) {
                    *sum = sum.wrapping_add(*offset);
                }
            }
            if let [scale] = *rescale.scales {
                for sum in row {
                    *sum = (*sum as f32 * scale).to_bits().cast_signed();
                }
            } else {
                for (sum, scale) in row.iter_mut().zip(&rescale.scales[col..]) {
                    *sum = (*sum as f32 * scale).to_bits().cast_signed();
                }
            }
        });
        // SAFETY: `i32` and `f32` have one size and alignment, and any bits are valid for both.
        let reals = unsafe { &mut *(std::ptr::from_mut(sums) as *mut [f32]) };
        rescale.epilogue.apply(self.level, self.cols, at, reals);
        reals
    }
}
