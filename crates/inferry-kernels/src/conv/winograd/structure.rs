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

/// Weight decay has emptied a filter that is this far below the median one. What is left is noise,
/// in which only exact zeros are a structure.
const DECAYED: f32 = 1e-6;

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
        let mut sizes = Vec::new();
        for panel in panels() {
            sizes.push(filter_sizes(panel)?);
        }
        let mut sorted = Vec::from_iter(sizes.iter().flatten().copied().filter(|size| *size > 0.0));
        sorted.sort_by(f32::total_cmp);
        let least = sorted.get(sorted.len() / 2).map_or(0.0, |median| median * DECAYED);
        let is_live = |size: f32| size > least.max(f32::MIN_POSITIVE);

        let mut weights = vec![0.0; shape.channels()];
        let terms = (shape.taps * sorted.iter().filter(|size| is_live(**size)).count()) as f32;
        for (panel, sizes) in panels().zip(&sizes) {
            let units = sizes.map(|size| if is_live(size) { size.recip() / terms } else { 0.0 });
            add_channel_sizes(panel, &units, &mut weights);
        }
        for (panel, sizes) in panels().zip(&sizes) {
            let floors = sizes.map(|size| if is_live(size) { size * NEGLIGIBLE } else { 0.0 });
            let sparse = sparse_filters(panel, &floors, &weights);
            if sparse.iter().zip(sizes).any(|(sparse, size)| *sparse && *size > 0.0) {
                return None;
            }
        }
        Some(weights)
    })
}

/// The mean magnitude of each filter. `None` if a filter can count, or is not finite.
#[inline(always)]
fn filter_sizes(panel: &[[f32; PANEL]]) -> Option<[f32; PANEL]> {
    let (mut sums, mut largest) = ([0f32; PANEL], [0f32; PANEL]);
    for line in panel {
        for lane in 0..PANEL {
            let size = line[lane].abs();
            sums[lane] += size;
            largest[lane] = if size > largest[lane] { size } else { largest[lane] };
        }
    }
    let can_count = |lane: usize| {
        let power_of_two = f32::from_bits(largest[lane].to_bits() & f32::INFINITY.to_bits());
        let step = (power_of_two / FEW_STEPS).min(1.0);
        step.is_normal() && panel.iter().all(|line| (line[lane] / step).fract() == 0.0)
    };
    let is_plain = (0..PANEL).all(|lane| sums[lane].is_finite() && !can_count(lane));
    is_plain.then(|| sums.map(|sum| sum / panel.len() as f32))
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

/// Which filters have too many weights at or below their floor, which scales with the channel.
#[inline(always)]
fn sparse_filters(
    panel: &[[f32; PANEL]],
    floors: &[f32; PANEL],
    channel_weights: &[f32],
) -> [bool; PANEL] {
    let channels = channel_weights.len();
    let (mut totals, mut most) = ([0u32; PANEL], [0u32; PANEL]);
    for (channel, weight) in channel_weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0)
    {
        let mut zeros = [0u32; PANEL];
        for line in panel[channel..].iter().step_by(channels) {
            for lane in 0..PANEL {
                zeros[lane] += u32::from(line[lane].abs() <= floors[lane] * weight);
            }
        }
        for lane in 0..PANEL {
            totals[lane] += zeros[lane];
            most[lane] = most[lane].max(zeros[lane]);
        }
    }
    let taps = panel.len() / channels;
    std::array::from_fn(|lane| {
        totals[lane] as usize * SPARSE_ONE_IN > panel.len() || most[lane] as usize == taps
    })
}
