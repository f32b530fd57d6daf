//! Direct convolution for filters that see few channels: a network's first layer, or small groups.
//!
//! As matrix products these would spend more time finding their rows than multiplying them.

use std::ops::Range;

use fearless_simd::f32x8;

use super::Convolution;
use crate::ThreadPool;
use crate::gemm::PANEL;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch};
use crate::split::split_work;
use crate::unary::clamp;
use crate::window::{BLOCK_WINDOWS, Run};

const LANES: usize = 8;

/// Windows in a tile that is a panel wide: with AVX2, 12 sums and their factors fill the registers.
const PANEL_WINDOWS: usize = 6;

/// With more channels, the matrix product is as fast, unless its panels would be part empty.
const MAX_CHANNELS: usize = 4;

/// Most weights in a group of filters. Each block of windows reads them all, from the first-level cache.
const MAX_GROUP_WEIGHTS: usize = 10 << 10;

pub(super) fn suits(conv: &Convolution<'_>) -> bool {
    let shape = conv.shape;
    // Where a register holds a whole panel, only tiles of several keep the CPU busy.
    let fills_registers = shape.group_filters <= PANEL || simd::level().lanes() < PANEL;
    let has_ragged_groups = shape.groups > 1 && !shape.group_filters.is_multiple_of(PANEL);
    (shape.group_channels <= MAX_CHANNELS && fills_registers || has_ragged_groups)
        && shape.packed_len() / shape.groups <= MAX_GROUP_WEIGHTS
        && conv.windows.form_runs()
        && conv.windows.axes.last().is_some_and(|axis| axis.output >= PANEL_WINDOWS)
}

pub(super) fn convolve(pool: &ThreadPool, conv: &Convolution<'_>, x: &[f32], out: &mut [f32]) {
    let (level, shape, filters) = (simd::level(), conv.shape, conv.shape.filters());
    let (zeros, (bias, limits, rest)) = (vec![0.0; shape.channels()], conv.epilogue.split());
    // Room for the lanes beyond the last filter.
    let mut bias = bias.unwrap_or_default().to_vec();
    bias.resize(filters + PANEL, 0.0);
    split_work(pool, out, filters, shape.depth(), |offset, out| {
        conv.windows.for_each_run(
            (x, &zeros),
            (out, filters),
            offset / filters,
            &mut |run, out| {
                // SAFETY: the pixels have the convolution's channels.
                dispatch!(level, simd => unsafe { sum_run(simd, conv, (&bias, limits), run, out) });
                rest.apply(level, filters, run.first * filters, out);
            },
        );
    });
}

/// # Safety
/// The run's pixels must have the convolution's channels.
#[inline(always)]
unsafe fn sum_run<S: Simd>(
    simd: S,
    conv: &Convolution<'_>,
    (bias, limits): (&[f32], [f32; 2]),
    run: &Run<'_>,
    out: &mut [f32],
) {
    let (shape, lines) = (conv.shape, conv.packed.as_chunks().0);
    let (depth, filters) = (shape.depth(), shape.filters());
    let step = if shape.group_filters > LANES { PANEL_WINDOWS } else { BLOCK_WINDOWS };
    for first in (0..run.windows).step_by(step) {
        let mut rest = lines;
        for group in 0..shape.groups {
            for col in (0..shape.group_filters.div_ceil(PANEL)).map(|panel| panel * PANEL) {
                let first_filter = group * shape.group_filters + col;
                let panel = Panel {
                    weights: rest.split_off(..depth).expect("the length has been checked"),
                    bias: &bias[first_filter..],
                    limits,
                    first_channel: group * shape.group_channels,
                    channels: shape.group_channels,
                    has_all_channels: shape.groups == 1,
                    width: PANEL.min(shape.group_filters - col),
                    out_stride: filters,
                };
                let (windows, out) =
                    (first..run.windows.min(first + step), &mut out[first_filter..]);
                // SAFETY: the caller's promise.
                unsafe {
                    if panel.width > LANES {
                        panel.tile::<S, S::Line, PANEL_WINDOWS>(simd, run, windows, out);
                    } else {
                        panel.tile::<_, f32x8<_>, BLOCK_WINDOWS>(
                            simd.portable(),
                            run,
                            windows,
                            out,
                        );
                    }
                }
            }
        }
    }
}

/// Up to [`PANEL`] filters of one group.
struct Panel<'a> {
    /// A line for each tap and channel.
    weights: &'a [[f32; PANEL]],
    bias: &'a [f32],
    limits: [f32; 2],
    first_channel: usize,
    channels: usize,
    has_all_channels: bool,
    width: usize,
    out_stride: usize,
}

impl Panel<'_> {
    /// Computes up to `W` windows for one vector of filters.
    ///
    /// # Safety
    /// The run's pixels must have the panel's channels, and no others if it `has_all_channels`.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    unsafe fn tile<S: Simd, F: Float<S, Element = f32>, const W: usize>(
        &self,
        simd: S,
        run: &Run<'_>,
        windows: Range<usize>,
        out: &mut [f32],
    ) {
        let (axis, first) = (*run.axis, windows.start);
        let mut sums = [F::from_slice(simd, &self.bias[..F::LEN]); W];
        // Where a line of a window is contiguous, it counts as one tap with more channels.
        let (taps, depth) =
            if self.has_all_channels && axis.dilation == 1 && run.are_inside(first, W) {
                (1, axis.kernel * self.channels)
            } else {
                (axis.kernel, self.channels)
            };
        for (tap, pixels) in run.lines(first) {
            for k in 0..taps {
                let mut sources = [std::ptr::null(); W];
                for w in 0..W {
                    // SAFETY: a line covers the taps of `BLOCK_WINDOWS` windows, and `W` is no more.
                    let pixel = unsafe { pixels.add(w * axis.stride + k * axis.dilation).read() };
                    sources[w] = pixel.wrapping_add(self.first_channel);
                }
                let lines = &self.weights[(tap + k) * self.channels..][..depth];
                for channel in 0..depth {
                    let weights = F::from_slice(simd, &lines[channel][..F::LEN]);
                    for w in 0..W {
                        // SAFETY: the caller's promise, for each of the adjacent pixels.
                        let x = F::splat(simd, unsafe { *sources[w].add(channel) });
                        sums[w] = x.mul_add(weights, sums[w]);
                    }
                }
            }
        }
        let (min, max) = (F::splat(simd, self.limits[0]), F::splat(simd, self.limits[1]));
        if self.width == F::LEN && windows.len() == W {
            for w in 0..W {
                clamp(sums[w], min, max)
                    .store_slice(&mut out[(first + w) * self.out_stride..][..F::LEN]);
            }
            return;
        }
        let mut results = [[0.0; PANEL]; W];
        for w in 0..W {
            clamp(sums[w], min, max).store_slice(&mut results[w][..F::LEN]);
        }
        for (result, window) in results.iter().zip(windows) {
            let out = &mut out[window * self.out_stride..];
            // A copy of a known length is a few moves, and any other is a call.
            match self.width {
                4 => out[..4].copy_from_slice(&result[..4]),
                LANES => out[..LANES].copy_from_slice(&result[..LANES]),
                PANEL => out[..PANEL].copy_from_slice(result),
                width => copy_few(&result[..width], out),
            }
        }
    }
}

/// Out of line, or the compiler would merge the copies of known lengths with it.
#[inline(never)]
fn copy_few(values: &[f32], out: &mut [f32]) {
    out[..values.len()].copy_from_slice(values);
}
