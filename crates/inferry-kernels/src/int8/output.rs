//! What becomes of the sums of a product, while they are in cache.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use super::Quantization;
use super::rescale::{Block, Rescale};
use crate::gemm::PANEL;
use crate::pool::SharedMut;
use crate::prefetch::prefetch;
use crate::simd::{self, Level};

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

    /// Fetches a block of the residual, if there is one, while the block's sums are being made.
    pub(super) fn prefetch_residual(&self, rows: Range<usize>, cols: Range<usize>) {
        if let Target::Reals(rescale, _) | Target::Quantized(rescale, ..) = &self.target
            && let Some(residual) = rescale.epilogue.residual
        {
            for row in rows {
                let lines = residual[row * self.cols..][cols.clone()].chunks(PANEL);
                lines.for_each(|line| prefetch(line.as_ptr()));
            }
        }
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
        let starts = (start..).step_by(self.cols).take(sums.len() / step);
        let (rows, width, level) = (row..row + sums.len() / stride, self.cols, self.level);
        // SAFETY: the caller's promise, and `sums` has the whole block.
        unsafe {
            match &self.target {
                Target::Sums(out) => {
                    for (at, sums) in starts.zip(sums.chunks_exact(step)) {
                        out.ptr().add(at).copy_from(sums.as_ptr(), len);
                    }
                }
                Target::Reals(rescale, out) => {
                    let reals = (out.ptr().add(start), width);
                    rescale.apply(
                        level,
                        &Block { rows, cols, width, sums: (sums.as_ptr(), stride), reals },
                    );
                    if let Some(activation) = rescale.epilogue.activation {
                        starts.for_each(|at| {
                            activation
                                .apply_slice(level, from_raw_parts_mut(out.ptr().add(at), len))
                        });
                    }
                }
                Target::Quantized(rescale, levels, out) => {
                    let both = sums.as_mut_ptr();
                    rescale.apply(
                        level,
                        &Block {
                            rows,
                            cols,
                            width,
                            sums: (both, stride),
                            reals: (both.cast(), stride),
                        },
                    );
                    let reals = bytemuck::cast_slice_mut(sums);
                    if let Some(activation) = rescale.epilogue.activation {
                        activation.apply_slice(level, reals);
                    }
                    for (at, reals) in starts.zip(reals.chunks_exact(step)) {
                        levels.quantize_part(
                            level,
                            reals,
                            from_raw_parts_mut(out.ptr().add(at), len),
                        );
                    }
                }
            }
        }
    }
}
