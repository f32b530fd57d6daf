//! Convolution in which each channel has one filter to itself, vectorised over the channels.

use super::{Convolution, sliding};
use crate::ThreadPool;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch};
use crate::split::split_work;
use crate::window::{Window, fold_channels};

/// Outputs summed before the epilogue follows: 8 KiB, still in the first-level cache by then.
const RUN_LEN: usize = 2048;

pub(super) fn convolve(pool: &ThreadPool, conv: &Convolution<'_>, x: &[f32], out: &mut [f32]) {
    let (level, channels) = (simd::level(), conv.shape.groups);
    let run_len = RUN_LEN.next_multiple_of(channels);
    split_work(pool, out, channels, conv.shape.taps, |offset, out| {
        if sliding::suits(level, conv) {
            return sliding::convolve(level, conv, x, offset / channels, out);
        }
        let mut cursor = conv.windows.cursor(offset / channels);
        for (index, run) in out.chunks_mut(run_len).enumerate() {
            dispatch!(level, simd => for pixel in run.chunks_exact_mut(channels) {
                sum_window(simd, cursor.advance(), x, conv.packed, pixel);
            });
            conv.epilogue.apply(level, channels, offset + index * run_len, run);
        }
    });
}

#[inline(always)]
fn sum_window<S: Simd>(simd: S, window: Window<'_>, x: &[f32], weights: &[f32], out: &mut [f32]) {
    fold_channels(
        simd,
        window,
        (x, Some(weights)),
        0.0,
        out,
        #[inline(always)]
        |sum, x, weight| x.mul_add(weight, sum),
    );
}
