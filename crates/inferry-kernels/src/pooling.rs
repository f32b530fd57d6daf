//! The maximum or the mean of each window of channels-last images.

use crate::ThreadPool;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch};
use crate::split::split_work;
use crate::unary::at_least;
use crate::window::{Window, Windows, fold_channels};

/// What [`pool_windows`] makes of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The largest input, or NaN if there is one. Padding never counts.
    Max,
    /// The mean.
    Mean {
        /// Whether padding counts, as zeros.
        count_padding: bool,
    },
}

/// Pools each channel of `x` by itself.
///
/// # Panics
/// If the lengths of `x` and `out` disagree with `windows` and `channels`.
pub fn pool_windows(
    pool: &ThreadPool,
    pooling: Pooling,
    windows: &Windows,
    channels: usize,
    x: &[f32],
    out: &mut [f32],
) {
    windows.check((x.len(), channels), (out.len(), channels));
    let level = simd::level();
    split_work(pool, out, channels, windows.taps(), |offset, out| {
        let mut cursor = windows.cursor(offset / channels);
        dispatch!(level, simd => for pixel in out.chunks_exact_mut(channels) {
            pool_window(simd, pooling, cursor.advance(), x, pixel);
        });
    });
}

#[inline(always)]
fn pool_window<S: Simd>(simd: S, pooling: Pooling, window: Window<'_>, x: &[f32], out: &mut [f32]) {
    match pooling {
        Pooling::Max => fold_channels(
            simd,
            window,
            (x, None),
            f32::NEG_INFINITY,
            out,
            #[inline(always)]
            |most, x, _| x.simd_eq(x).select(at_least(most, x), x),
        ),
        Pooling::Mean { count_padding } => {
            fold_channels(
                simd,
                window,
                (x, None),
                0.0,
                out,
                #[inline(always)]
                |sum, x, _| sum + x,
            );
            let count =
                if count_padding { window.padded_taps as f32 } else { window.taps.len() as f32 };
            for sum in out {
                *sum /= count;
            }
        }
    }
}
