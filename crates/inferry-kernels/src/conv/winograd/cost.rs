//! Which method is fastest. Times are counted in multiply-adds of a matrix product.

use super::tiling::Tiling;
use super::{Tile, accepts};
use crate::conv::FilterShape;
use crate::gemm::PANEL;
use crate::window::Windows;

/// Fetching a weight from memory takes as long as using it for this many rows.
const FETCH_ROWS: f64 = 12.0;

/// The time to transform one position of one channel, or of one filter.
const TRANSFORM_TIME: f64 = 18.0;

/// The share of the direct method's time that a tile must stay under to be worth its rounding.
const WORTHWHILE: f64 = 0.85;

/// Nor is it worth that for a gain of a few microseconds.
const LEAST_GAIN: f64 = 500_000.0;

impl Tile {
    /// The tile that convolves these windows fastest, if any is clearly faster than direct sums.
    pub fn fastest(shape: FilterShape, windows: &Windows) -> Option<Tile> {
        let times =
            Tile::ALL.into_iter().filter_map(|tile| Some((tile, tile.time(shape, windows)?)));
        let (tile, _) = times.min_by(|a, b| a.1.total_cmp(&b.1))?;
        tile.beats_direct(shape, windows).then_some(tile)
    }

    pub(super) fn beats_direct(self, shape: FilterShape, windows: &Windows) -> bool {
        let direct = shape.taps as f64 * product_time(shape, windows.output_pixels());
        self.time(shape, windows).is_some_and(|time| time + LEAST_GAIN < WORTHWHILE * direct)
    }

    fn time(self, shape: FilterShape, windows: &Windows) -> Option<f64> {
        let tiles = Tiling::new(windows, self).filter(|_| accepts(shape))?.count();
        let transformed = tiles as f64 * (shape.channels() as f64 + padded_filters(shape));
        Some(self.positions() as f64 * (product_time(shape, tiles) + TRANSFORM_TIME * transformed))
    }
}

/// The time for one tap, or one position, of `rows` pixels or tiles.
fn product_time(shape: FilterShape, rows: usize) -> f64 {
    (rows as f64).max(FETCH_ROWS) * shape.channels() as f64 * padded_filters(shape)
}

fn padded_filters(shape: FilterShape) -> f64 {
    shape.filters().div_ceil(PANEL) as f64 * PANEL as f64
}
