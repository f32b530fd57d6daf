//! From the sums of a product to the real numbers that they stand for.

use std::ops::Range;

use crate::gemm::{Epilogue, PANEL};
use crate::simd::{Level, dispatch};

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

/// A part of a result that is `width` wide. Its sums, in whole panels, and its real numbers each
/// have a start and a distance between rows. They may be the same.
pub(super) struct Block {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub width: usize,
    pub sums: (*const i32, usize),
    pub reals: (*mut f32, usize),
}

/// A value for each column of a block.
struct Columns<'a, T> {
    /// Empty if all columns have the `shared` value.
    own: &'a [T],
    shared: [T; PANEL],
}

impl<'a, T: Copy + Default> Columns<'a, T> {
    #[inline(always)]
    fn new(all: Option<&'a [T]>, cols: &Range<usize>, shared: T) -> Self {
        Columns { own: all.map_or(&[], |all| &all[cols.clone()]), shared: [shared; PANEL] }
    }

    #[inline(always)]
    fn panel(&self, index: usize, len: usize) -> [T; PANEL] {
        if len == PANEL || self.own.is_empty() {
            return *self.own.as_chunks().0.get(index).unwrap_or(&self.shared);
        }
        padded(&self.own[index * PANEL..])
    }
}

impl Rescale<'_> {
    /// Does all but the activation.
    ///
    /// # Safety
    /// The block's sums must be readable, and its real numbers writable and used by nobody else.
    pub(super) unsafe fn apply(&self, level: Level, block: &Block) {
        let Block {
            ref rows,
            ref cols,
            width,
            sums: (sums, sums_stride),
            reals: (reals, reals_stride),
        } = *block;
        let Epilogue { alpha, bias, residual, .. } = self.epilogue;
        dispatch!(level, _simd => {
            let offsets = Columns::new(self.offsets, cols, 0);
            let scales = Columns::new(Some(self.scales).filter(|all| all.len() > 1), cols, self.scales[0]);
            // Adding a negative zero changes no number, not even a zero's sign.
            let bias = Columns::new(bias, cols, -0.0);
            let residual = residual.map(|all| all[rows.start * width + cols.start..].as_ptr());
            macro_rules! panel {
                ($index:expr, $len:expr) => {
                    let (index, len) = ($index, $len);
                    let (offsets, scales, bias) = (offsets.panel(index, len), scales.panel(index, len), bias.panel(index, len));
                    for row in 0..rows.len() {
                        let at = |stride: usize| row * stride + index * PANEL;
                        // SAFETY: the caller's promise, and the residual is as large as the result.
                        unsafe {
                            let (sums, mut line) = (sums.add(at(sums_stride)).cast::<[i32; PANEL]>().read(), [0.0; PANEL]);
                            for lane in 0..PANEL {
                                line[lane] = sums[lane].wrapping_add(offsets[lane]) as f32 * scales[lane] * alpha + bias[lane];
                            }
                            if let Some(residual) = residual {
                                let terms = padded(std::slice::from_raw_parts(residual.add(at(width)), len));
                                (0..PANEL).for_each(|lane| line[lane] += terms[lane]);
                            }
                            reals.add(at(reals_stride)).copy_from_nonoverlapping(line.as_ptr(), len);
                        }
                    }
                };
            }
            // A constant length keeps the values of whole panels in registers.
            for index in 0..cols.len() / PANEL {
                panel!(index, PANEL);
            }
            if !cols.len().is_multiple_of(PANEL) {
                panel!(cols.len() / PANEL, cols.len() % PANEL);
            }
        });
    }
}

/// Up to a panel of values, and zeros after them.
#[inline(always)]
fn padded<T: Copy + Default>(values: &[T]) -> [T; PANEL] {
    let mut line = [T::default(); PANEL];
    line[..values.len()].copy_from_slice(values);
    line
}
