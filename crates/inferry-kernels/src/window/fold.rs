//! Combines the pixels under a window, a vector of channels at a time.

use super::Window;
use crate::simd::prelude::*;
use crate::simd::{load, splat};

/// Vectors folded side by side, which hides the latency of a step.
const UNROLL: usize = 4;

/// Folds each channel of the window's pixels of `x` into that channel of `out`, one pixel.
///
/// `step` gets the total, the input, and the tap's row of `weights`; without weights, zeros.
#[inline(always)]
pub(crate) fn fold_channels<S: Simd>(
    simd: S,
    window: Window<'_>,
    (x, weights): (&[f32], Option<&[f32]>),
    start: f32,
    out: &mut [f32],
    step: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
) {
    let (channels, lanes, zero) = (out.len(), S::f32s::LEN, splat(simd, 0.0));
    macro_rules! fold {
        ($vectors:expr, $at:expr, $len:expr, $load:expr) => {{
            let mut totals = [splat(simd, start); $vectors];
            for tap in window.taps {
                let x = &x[(window.base + tap.offset) * channels + $at..][..$len];
                let weights = weights.map(|all| &all[tap.index * channels + $at..][..$len]);
                for (index, total) in totals.iter_mut().enumerate() {
                    let weight = match weights {
                        Some(weights) => $load(simd, weights, index * lanes),
                        None => zero,
                    };
                    *total = step(*total, $load(simd, x, index * lanes), weight);
                }
            }
            totals
        }};
    }
    if channels < lanes {
        let [total] = fold!(1, 0, channels, load_short);
        return total.store_partial(out);
    }
    let mut done = 0;
    while channels - done >= UNROLL * lanes {
        for total in fold!(UNROLL, done, UNROLL * lanes, load) {
            total.store_slice(&mut out[done..done + lanes]);
            done += lanes;
        }
    }
    while done < channels {
        // The last vector overlaps the one before it, rather than being partial.
        let at = done.min(channels - lanes);
        let [total] = fold!(1, at, lanes, load);
        total.store_slice(&mut out[at..at + lanes]);
        done += lanes;
    }
}

#[inline(always)]
fn load_short<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::load_partial(simd, &values[at..], 0.0)
}
