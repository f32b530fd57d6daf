//! Depthwise filters of the common sizes. Several neighbouring windows are summed at once, so
//! that each pixel is loaded once for all of them.

use super::Convolution;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, splat};
use crate::unary::clamp;
use crate::window::{BLOCK_WINDOWS, Run};

/// # Safety
/// The run's pixels and those of the output must have the filters' channels.
type Kernel = unsafe fn(Level, Filters<'_>, &Run<'_>, &mut [f32]);

#[derive(Clone, Copy)]
struct Filters<'a> {
    /// A row as long as the bias for each tap.
    weights: &'a [f32],
    bias: &'a [f32],
    limits: [f32; 2],
}

/// The code for a convolution's size and stride along the last axis.
fn kernel(level: Level, conv: &Convolution<'_>) -> Option<Kernel> {
    let fills_vector = conv.shape.groups >= level.lanes();
    let axis = conv.windows.axes.last().filter(|_| fills_vector && conv.windows.form_runs())?;
    match (axis.kernel, axis.stride, axis.dilation) {
        (3, 1, 1) => Some(sum_run::<3, 1>),
        (3, 2, 1) => Some(sum_run::<3, 2>),
        (5, 1, 1) => Some(sum_run::<5, 1>),
        (5, 2, 1) => Some(sum_run::<5, 2>),
        (7, 1, 1) => Some(sum_run::<7, 1>),
        _ => None,
    }
}

/// Whether [`convolve`] can compute this depthwise convolution.
pub(super) fn suits(level: Level, conv: &Convolution<'_>) -> bool {
    kernel(level, conv).is_some()
}

/// Fills `out` with the output pixels from `first` on. `x` may be a ring of lines.
pub(super) fn convolve(
    level: Level,
    conv: &Convolution<'_>,
    x: &[f32],
    first: usize,
    out: &mut [f32],
) {
    let kernel = kernel(level, conv).expect("the convolution suits these kernels");
    let (channels, (bias, limits, rest)) = (conv.shape.groups, conv.epilogue.split());
    let zeros = vec![0.0; channels];
    let filters = Filters { weights: conv.packed, bias: bias.unwrap_or(&zeros), limits };
    assert!(filters.bias.len() == channels && conv.packed.len() == conv.windows.taps() * channels);
    conv.windows.for_each_run((x, &zeros), (out, channels), first, &mut |run, out| {
        // SAFETY: the input, the output and the filters all have `channels`.
        unsafe { kernel(level, filters, run, out) };
        rest.apply(level, channels, run.first * channels, out);
    });
}

/// # Safety
/// As for [`Kernel`]; the windows must be of this size and stride, and the channels fill a vector.
unsafe fn sum_run<const SIZE: usize, const STRIDE: usize>(
    level: Level,
    filters: Filters<'_>,
    run: &Run<'_>,
    out: &mut [f32],
) {
    dispatch!(level, simd => for first in (0..run.windows).step_by(BLOCK_WINDOWS) {
        let out = &mut out[first * filters.bias.len()..];
        // SAFETY: the caller's promise.
        unsafe { sum_block::<_, SIZE, STRIDE>(simd, filters, *run, first, out) };
    });
}

/// Sums up to [`BLOCK_WINDOWS`] windows from `first` on, into the front of `out`.
///
/// # Safety
/// As for [`sum_run`].
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn sum_block<S: Simd, const SIZE: usize, const STRIDE: usize>(
    simd: S,
    Filters { weights, bias, limits }: Filters<'_>,
    run: Run<'_>,
    first: usize,
    out: &mut [f32],
) {
    let (channels, lanes, count) = (bias.len(), S::f32s::LEN, run.windows - first);
    let (min, max, lines) = (splat(simd, limits[0]), splat(simd, limits[1]), run.lines(first));
    for vector in 0..channels.div_ceil(lanes) {
        // The last vector overlaps the one before it, rather than being partial.
        let at = (vector * lanes).min(channels - lanes);
        // SAFETY: each pixel, each row of weights and the bias have `channels` values, and
        // `at + lanes` is no more. A line covers a block of windows, and `out` has `count` pixels.
        unsafe {
            let mut sums = [S::f32s::read(simd, bias.as_ptr().add(at)); BLOCK_WINDOWS];
            for (tap, pixels) in lines.clone() {
                let (row, mut factors) = (weights.as_ptr().add(tap * channels + at), [min; SIZE]);
                for k in 0..SIZE {
                    factors[k] = S::f32s::read(simd, row.add(k * channels));
                }
                for window in 0..BLOCK_WINDOWS {
                    for k in 0..SIZE {
                        let x = S::f32s::read(simd, pixels.add(window * STRIDE + k).read().add(at));
                        sums[window] = x.mul_add(factors[k], sums[window]);
                    }
                }
            }
            let mut to = out.as_mut_ptr().add(at);
            for window in 0..BLOCK_WINDOWS {
                if window < count {
                    clamp(sums[window], min, max).write(to);
                    to = to.wrapping_add(channels);
                }
            }
        }
    }
}
