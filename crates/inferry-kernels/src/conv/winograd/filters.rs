//! The transformed form of filters.
//!
//! The filters are cut into bands. A band holds a packed matrix for each position in a patch, with
//! a row for each channel, so that a task reads its filters as one stream. The weights of the
//! channels follow the last band.

use std::ops::Range;

use super::scheme::{Four, Scheme, Two};
use super::{Tile, accepts};
use crate::ThreadPool;
use crate::conv::FilterShape;
use crate::gemm::{PANEL, PackedRef, packed_len};
use crate::simd::{self, dispatch};

/// Filters in a band: few enough for a task's products to stay in the second-level cache.
pub(super) const BAND: usize = 4 * PANEL;

/// Filters that [`transform_filters`] has written.
#[derive(Clone, Copy, Debug)]
pub struct Transformed<'a> {
    pub(super) tile: Tile,
    pub(super) shape: FilterShape,
    pub(super) values: &'a [f32],
    pub(super) channel_weights: &'a [f32],
}

impl<'a> Transformed<'a> {
    /// Views `values` as filters for the tile that their number implies, if there is one.
    pub fn new(shape: FilterShape, values: &'a [f32]) -> Option<Self> {
        let tile =
            Tile::ALL.into_iter().find(|tile| tile.transformed_len(shape) == values.len())?;
        let (values, channel_weights) = values.split_at(values.len() - shape.channels());
        accepts(shape).then_some(Self { tile, shape, values, channel_weights })
    }

    /// The matrices of the band of `filters`, in whole panels.
    pub(super) fn band(&self, filters: &Range<usize>) -> impl Iterator<Item = PackedRef<'a>> {
        let (k, n) = (self.shape.channels(), filters.len().next_multiple_of(PANEL));
        let positions = self.tile.positions();
        let values = &self.values[filters.start * k * positions..];
        (0..positions).map(move |at| PackedRef::first_of(&values[at * k * n..], k, n))
    }
}

impl Tile {
    /// The number of values in the transformed filters, or `usize::MAX` if that overflows.
    pub fn transformed_len(self, shape: FilterShape) -> usize {
        let matrix = packed_len(shape.channels(), shape.filters());
        matrix.saturating_mul(self.positions()).saturating_add(shape.channels())
    }
}

/// Transforms what [`pack_filters`](crate::conv::pack_filters) made of 3 x 3 filters, for which
/// [`channel_weights`](super::channel_weights) gave these weights.
///
/// # Panics
/// Unless the method [`accepts`] the shape, and the lengths agree with it.
pub fn transform_filters(
    pool: &ThreadPool,
    tile: Tile,
    shape: FilterShape,
    packed: &[f32],
    channel_weights: &[f32],
    out: &mut [f32],
) {
    assert!(accepts(shape), "{shape:?} cannot be transformed");
    shape.check_packed(packed);
    assert_eq!(out.len(), tile.transformed_len(shape), "wrong length for transformed {shape:?}");
    let (out, tail) = out.split_at_mut(out.len() - shape.channels());
    tail.copy_from_slice(channel_weights);
    let taps = match tile {
        Tile::Two => Two::TAPS,
        Tile::Four => Four::TAPS,
    };
    let (level, positions, panel_len) = (simd::level(), tile.positions(), shape.channels() * PANEL);
    pool.for_each_chunk(out, positions * shape.channels() * BAND, |offset, band| {
        let panels = packed[offset / positions * shape.taps..].chunks_exact(shape.taps * panel_len);
        let matrix_len = band.len() / positions;
        for (index, panel) in panels.take(matrix_len / panel_len).enumerate() {
            for (position, matrix) in band.chunks_exact_mut(matrix_len).enumerate() {
                let (down, across) = (taps[position / taps.len()], taps[position % taps.len()]);
                let factors = std::array::from_fn(|tap| down[tap / 3] * across[tap % 3]);
                let out = &mut matrix[index * panel_len..][..panel_len];
                dispatch!(level, _simd => combine_taps(panel, factors, out));
            }
        }
    });
}

/// Sums in `f64`, so that each transformed weight is rounded once.
#[inline(always)]
fn combine_taps(panel: &[f32], factors: [f64; 9], out: &mut [f32]) {
    let (lines, out) = (panel.as_chunks::<PANEL>().0, out.as_chunks_mut::<PANEL>().0);
    let channels = out.len();
    for (channel, out) in out.iter_mut().enumerate() {
        let mut sums = [0.0; PANEL];
        for (tap, factor) in factors.iter().enumerate() {
            for (sum, weight) in sums.iter_mut().zip(&lines[tap * channels + channel]) {
                *sum += factor * f64::from(*weight);
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = sum as f32;
        }
    }
}
