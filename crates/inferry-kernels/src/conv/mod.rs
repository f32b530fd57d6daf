//! Convolution of channels-last images with packed filters, and a fused epilogue.
//!
//! [`pack_filters`] once and call [`convolve`], which picks a kernel by the [`FilterShape`] and
//! the windows. None of them copies the input into a matrix of patches.

mod dense;
mod depthwise;
mod filters;
mod narrow;
mod overlap;
mod separable;
mod sliding;
pub mod winograd;

pub use filters::{FilterShape, pack_filters, scale_filters};
pub use overlap::overlap_add;
pub use separable::Separable;

use crate::ThreadPool;
use crate::gemm::{Epilogue, MatRef, gemm_packed};
use crate::window::Windows;

/// One convolution, less its input and output.
#[derive(Clone, Copy, Debug)]
pub struct Convolution<'a> {
    /// Where the filters are applied. Padding holds zeros.
    pub windows: &'a Windows,
    /// The sizes of the filters.
    pub shape: FilterShape,
    /// What [`pack_filters`] wrote.
    pub packed: &'a [f32],
    /// It has a row for each output pixel, and a column for each filter.
    pub epilogue: Epilogue<'a>,
}

impl Convolution<'_> {
    /// Panics unless all sizes agree, with each other and with these lengths.
    fn check(&self, x_len: usize, out_len: usize) {
        let Self { windows, shape, packed, epilogue } = self;
        windows.check((x_len, shape.channels()), (out_len, shape.filters()));
        epilogue.check(windows.output_pixels(), shape.filters());
        shape.check_packed(packed);
        assert_eq!(windows.taps(), shape.taps, "the filters do not fit the windows");
    }
}

/// Writes the convolution of `x` into `out`, whose old values are ignored.
///
/// # Panics
/// If any sizes disagree.
pub fn convolve(pool: &ThreadPool, conv: &Convolution<'_>, x: &[f32], out: &mut [f32]) {
    let Convolution { windows, shape, packed, epilogue } = conv;
    let pixels = windows.output_pixels();
    conv.check(x.len(), out.len());
    if out.is_empty() {
        return;
    }
    if shape.group_channels == 0 {
        out.fill(0.0);
        epilogue.apply(crate::simd::level(), shape.filters(), 0, out);
    } else if shape.is_depthwise() {
        depthwise::convolve(pool, conv, x, out);
    } else if shape.groups == 1 && windows.are_pixels() {
        let rows = MatRef::row_major(x, pixels, shape.channels());
        gemm_packed(pool, rows, shape.group_matrix(packed, 0), epilogue, out);
    } else if narrow::suits(conv) {
        narrow::convolve(pool, conv, x, out);
    } else {
        dense::convolve(pool, conv, x, out);
    }
}
