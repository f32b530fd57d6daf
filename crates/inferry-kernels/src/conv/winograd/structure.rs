//! Which filters may be transformed.
//!
//! The transforms mix all nine taps, so they spoil what a filter promises by its structure: that
//! whole weights count exactly, or that a zero weight hides its input.

use crate::conv::FilterShape;
use crate::gemm::PANEL;
use crate::simd::{self, dispatch};

/// A weight this far below the typical one of its filter and channel acts as a zero.
const NEGLIGIBLE: f32 = 1.0 / 4096.0;

/// In trained filters, far fewer than one weight in this many is negligible.
const SPARSE_ONE_IN: usize = 32;

/// Weights that are whole multiples of a step count exactly, if the largest is this many steps at most.
const FEW_STEPS: f32 = 4096.0;

/// How much each input channel weighs in `packed` filters of nine taps, or `None` if any filter has a
/// structure: whole numbers, many zeros, or a channel that it ignores and others do not.
///
/// # Panics
/// Unless the method [`accepts`](super::accepts) the shape, and the length agrees with it.
pub fn channel_weights(shape: FilterShape, packed: &[f32]) -> Option<Vec<f32>> {
    assert!(super::accepts(shape), "{shape:?} cannot be transformed");
    shape.check_packed(packed);
    let panels = || packed.as_chunks::<PANEL>().0.chunks_exact(shape.depth());
    dispatch!(simd::level(), _simd => {
        let mut weights = vec![0.0; shape.channels()];
        let mut units = Vec::new();
        for panel in panels() {
            let unit = inverse_sizes(panel)?;
            add_channel_sizes(panel, &unit, &mut weights);
            units.push(unit);
        }
        let live = units.iter().flatten().filter(|unit| **unit > 0.0).count();
        for weight in &mut weights {
            *weight /= (shape.taps * live.max(1)) as f32;
        }
        for (panel, unit) in panels().zip(&units) {
            if is_sparse(panel, unit, &weights) {
                return None;
            }
        }
        Some(weights)
    })
}

/// One over the mean magnitude of each filter, and 0 for a filter of zeros. `None` if a filter can
/// count, or is not finite.
#[inline(always)]
fn inverse_sizes(panel: &[[f32; PANEL]]) -> Option<[f32; PANEL]> {
    let (mut sums, mut largest) = ([0f32; PANEL], [0f32; PANEL]);
    for line in panel {
        for lane in 0..PANEL {
            sums[lane] += line[lane].abs();
            largest[lane] = largest[lane].max(line[lane].abs());
        }
    }
    let mut units = [0.0; PANEL];
    for lane in (0..PANEL).filter(|&lane| sums[lane] != 0.0) {
        let power_of_two = f32::from_bits(largest[lane].to_bits() & f32::INFINITY.to_bits());
        let step = (power_of_two / FEW_STEPS).min(1.0);
        let counts =
            step.is_normal() && panel.iter().all(|line| (line[lane] / step).fract() == 0.0);
        if counts || !sums[lane].is_finite() {
            return None;
        }
        // Weight decay leaves filters too small to have an inverse. They count as zeros.
        units[lane] =
            Some(panel.len() as f32 / sums[lane]).filter(|unit| unit.is_finite()).unwrap_or(0.0);
    }
    Some(units)
}

#[inline(always)]
fn add_channel_sizes(panel: &[[f32; PANEL]], units: &[f32; PANEL], sizes: &mut [f32]) {
    let channels = sizes.len();
    for (channel, size) in sizes.iter_mut().enumerate() {
        let mut sums = [0.0; PANEL];
        for line in panel[channel..].iter().step_by(channels) {
            for lane in 0..PANEL {
                sums[lane] += line[lane].abs() * units[lane];
            }
        }
        *size += sums.iter().sum::<f32>();
    }
}

#[inline(always)]
fn is_sparse(panel: &[[f32; PANEL]], units: &[f32; PANEL], channel_weights: &[f32]) -> bool {
    let channels = channel_weights.len();
    let (mut totals, mut most) = ([0u32; PANEL], [0u32; PANEL]);
    for (channel, weight) in channel_weights.iter().enumerate() {
        let mut zeros = [0u32; PANEL];
        for line in panel[channel..].iter().step_by(channels) {
            for lane in 0..PANEL {
                zeros[lane] += u32::from(line[lane].abs() * units[lane] < NEGLIGIBLE * weight);
            }
        }
        for lane in 0..PANEL {
            totals[lane] += zeros[lane];
            most[lane] = most[lane].max(zeros[lane]);
        }
    }
    let taps = panel.len() / channels;
    let is_sparse = |lane: usize| {
        totals[lane] as usize * SPARSE_ONE_IN > panel.len() || most[lane] as usize == taps
    };
    (0..PANEL).any(|lane| units[lane] > 0.0 && is_sparse(lane))
}
