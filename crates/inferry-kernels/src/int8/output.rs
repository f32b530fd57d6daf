//! What becomes of the sums of a product, while they are in cache.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use super::Quantization;
use crate::gemm::{Epilogue, PANEL};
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
    Quantized(Rescale<'a>, Quantization, &'a mut [u8]),
}

impl Output<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Output::Sums(out) => out.len(),
            Output::Reals(_, out) => out.len(),
            Output::Quantized(.., out) => out.len(),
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
    Quantized(Rescale<'a>, Quantization, SharedMut<u8>),
}

impl<'a> Writer<'a> {
    /// Panics unless everything in `output` has the size for `rows` x `cols` values.
    pub(super) fn new(output: Output<'a>, rows: usize, cols: usize) -> Self {
        let len = rows.checked_mul(cols);
        assert_eq!(Some(output.len()), len, "the output must hold {rows} x {cols} values");
        if let Output::Reals(rescale, _) | Output::Quantized(rescale, ..) = &output {
            assert!([1, cols].contains(&rescale.scales.len()), "expected 1 or {cols} scales");
            assert!(rescale.offsets.is_none_or(|all| all.len() == cols), "expected {cols} offsets");
            rescale.epilogue.check(rows, cols);
        }
        let target = match output {
            Output::Sums(out) => Target::Sums(SharedMut::new(out)),
            Output::Reals(rescale, out) => Target::Reals(rescale, SharedMut::new(out)),
            Output::Quantized(rescale, levels, out) => {
                Target::Quantized(rescale, levels, SharedMut::new(out))
            }
        };
        Writer { level: simd::level(), cols, target }
    }

    /// Finishes a block of sums that starts at `row` and has the columns `cols`. Its rows are padded
    /// to whole panels. It spoils them.
    ///
    /// # Safety
    /// The block must lie inside the output, and nobody else may use that part of it.
    pub(super) unsafe fn write(&self, row: usize, cols: Range<usize>, sums: &mut [i32]) {
        let (start, stride) = (row * self.cols + cols.start, cols.len().next_multiple_of(PANEL));
        // Whole rows without padding follow each other in the output too.
        let is_dense = cols.len() == self.cols && stride == self.cols;
        let (len, step) = if is_dense { (sums.len(), sums.len()) } else { (cols.len(), stride) };
        let starts = (start..).step_by(self.cols);
        // SAFETY: the caller's promise.
        unsafe {
            match &self.target {
                Target::Sums(out) => {
                    for (at, sums) in starts.zip(sums.chunks_exact(step)) {
                        out.ptr().add(at).copy_from(sums.as_ptr(), len);
                    }
                }
                Target::Reals(rescale, out) => {
                    let reals = self.rescale(rescale, row, cols, sums);
                    for (at, reals) in starts.zip(reals.chunks_exact(step)) {
                        out.ptr().add(at).copy_from(reals.as_ptr(), len);
                    }
                }
                Target::Quantized(rescale, levels, out) => {
                    let reals = self.rescale(rescale, row, cols, sums);
                    for (at, reals) in starts.zip(reals.chunks_exact(step)) {
                        let out = from_raw_parts_mut(out.ptr().add(at), len);
                        levels.quantize_part(self.level, reals, out);
                    }
                }
            }
        }
    }

    /// Replaces a block of sums by the bits of real numbers.
    fn rescale<'s>(
        &self,
        rescale: &Rescale<'_>,
        row: usize,
        cols: Range<usize>,
        sums: &'s mut [i32],
    ) -> &'s [f32] {
        let (lines, panels) = (sums.as_chunks_mut().0, cols.len().div_ceil(PANEL));
        dispatch!(self.level, _simd => for (panel, col) in cols.clone().step_by(PANEL).enumerate() {
            let (lines, len) = (&mut lines[panel..], PANEL.min(cols.end - col));
            rescale.apply_to_panel(lines, panels, (row, col..col + len), self.cols);
        });
        // SAFETY: `i32` and `f32` have one size and alignment, and any bits are valid for both.
        let reals = unsafe { &mut *(std::ptr::from_mut(sums) as *mut [f32]) };
        if let Some(activation) = rescale.epilogue.activation {
            activation.apply_slice(self.level, reals);
        }
        reals
    }
}

impl Rescale<'_> {
    /// Does all but the activation to every `step`th line. They hold `cols`, in the rows from `row`
    /// on, of a result that is `width` wide.
    #[inline(always)]
    fn apply_to_panel(
        &self,
        lines: &mut [[i32; PANEL]],
        step: usize,
        (row, cols): (usize, Range<usize>),
        width: usize,
    ) {
        let Epilogue { alpha, bias, residual, .. } = self.epilogue;
        let offsets = self.offsets.map_or([0; PANEL], |all| padded(&all[cols.clone()]));
        let scales = match *self.scales {
            [scale] => [scale; PANEL],
            _ => padded(&self.scales[cols.clone()]),
        };
        // Adding a negative zero changes no number, not even a zero's sign.
        let bias = bias.map_or([-0.0; PANEL], |all| padded(&all[cols.clone()]));
        for (row, line) in (row..).zip(lines.iter_mut().step_by(step)) {
            let mut terms = [-0.0; PANEL];
            if let Some(all) = residual {
                terms = padded(&all[row * width..][cols.clone()]);
            }
            for lane in 0..PANEL {
                let real = line[lane].wrapping_add(offsets[lane]) as f32 * scales[lane];
                line[lane] = (real * alpha + bias[lane] + terms[lane]).to_bits().cast_signed();
            }
        }
    }
}

/// Up to a panel of values, and zeros after them.
#[inline(always)]
fn padded<T: Copy + Default>(values: &[T]) -> [T; PANEL] {
    if let Some(whole) = values.first_chunk() {
        return *whole;
    }
    let mut line = [T::default(); PANEL];
    line[..values.len()].copy_from_slice(values);
    line
}
