//! Winograd's method for 3 x 3 filters, which needs up to four times fewer multiplications.
//!
//! The output is cut into square tiles. The patch of input under each tile is transformed, and so
//! are the filters, once. The convolution is then one matrix product for each position in a patch,
//! with a row for each tile, and a last transform turns the products into pixels.
//!
//! Rounding errors are a few times those of a direct sum, but relative to the largest values in a
//! patch. So filters with a structure are not transformed, and a tile whose pixels differ widely
//! in size is summed directly. Each result's error then scales with its own window.

mod cost;
mod filters;
mod pixels;
mod scheme;
mod structure;
mod tiling;
mod uneven;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use filters::{Transformed, transform_filters};
pub use structure::channel_weights;

use self::filters::BAND;
use self::scheme::{Four, Scheme, Two};
pub(crate) use self::tiling::Tiling;
use super::{Convolution, FilterShape};
use crate::ThreadPool;
use crate::gemm::{Epilogue, MatRef, PANEL, Region, Rhs, TILE_ROWS, blocks, part, task_count};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;
use crate::simd::{self, Level};

/// Most tiles in a task. Each task fetches all its filters anew, which this many rows hide.
const TASK_TILES: usize = 7 * TILE_ROWS;

/// With a larger share of tiles to sum directly as well, direct sums alone are faster.
const MOST_DIRECT_SHARE: f64 = 0.5;

/// The outputs that are computed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tile {
    /// 2 x 2 outputs from 16 products, for small images.
    Two,
    /// 4 x 4 outputs from 36 products.
    Four,
}

impl Tile {
    /// Every tile, smallest first.
    pub const ALL: [Tile; 2] = [Tile::Two, Tile::Four];

    /// The outputs along each side.
    pub fn side(self) -> usize {
        match self {
            Tile::Two => Two::SIDE,
            Tile::Four => Four::SIDE,
        }
    }

    /// The positions in a patch.
    fn positions(self) -> usize {
        (self.side() + 2).pow(2)
    }
}

/// Whether there is a transformed form of such filters: nine taps, one group, and enough channels
/// to fill a vector.
pub fn accepts(shape: FilterShape) -> bool {
    shape.groups == 1 && shape.taps == 9 && shape.group_channels >= PANEL && shape.group_filters > 0
}

/// Like [`convolve`](super::convolve), with the `transformed` form of the same filters at hand.
///
/// It sums directly if the windows are not 3 x 3 with unit steps, if that is faster, or if an
/// infinity or a NaN turns up, which the transforms would spread over a whole tile.
///
/// # Panics
/// If any sizes disagree.
pub fn convolve(
    pool: &ThreadPool,
    conv: &Convolution<'_>,
    transformed: Transformed<'_>,
    x: &[f32],
    out: &mut [f32],
) {
    let pays = transformed.tile.beats_direct(conv.shape, conv.windows);
    if !(pays && convolve_tiles(pool, conv, transformed, x, out, MOST_DIRECT_SHARE)) {
        super::convolve(pool, conv, x, out);
    }
}

/// Convolves by Winograd's method, whatever it costs. Returns false, with anything in `out`, if the
/// windows are not 3 x 3 with unit steps or a sum is not finite.
///
/// # Panics
/// If any sizes disagree.
#[must_use]
pub fn try_convolve(
    pool: &ThreadPool,
    conv: &Convolution<'_>,
    transformed: Transformed<'_>,
    x: &[f32],
    out: &mut [f32],
) -> bool {
    convolve_tiles(pool, conv, transformed, x, out, 1.0)
}

/// [`try_convolve`], which also gives up if more than this share of the tiles need direct sums.
fn convolve_tiles(
    pool: &ThreadPool,
    conv: &Convolution<'_>,
    transformed: Transformed<'_>,
    x: &[f32],
    out: &mut [f32],
    most_direct: f64,
) -> bool {
    let Convolution { windows, shape, epilogue, .. } = *conv;
    let (channels, filters, tile) = (shape.channels(), shape.filters(), transformed.tile);
    assert_eq!(transformed.shape, shape, "the transformed filters have another shape");
    conv.check(x.len(), out.len());
    let Some(tiling) = Tiling::new(windows, tile) else { return false };
    if out.is_empty() {
        return true;
    }
    let (tiles, bands) = (tiling.count(), filters.div_ceil(BAND));
    let uneven = uneven::find(pool, &tiling, transformed, x);
    if uneven.len() as f64 > most_direct * tiles as f64 {
        return false;
    }
    let (tile_parts, band_parts) = share(pool.threads(), tiles, bands, transformed.values.len());
    let job = TiledConvolution {
        level: simd::level(),
        tiling,
        transformed,
        epilogue,
        x,
        zeros: vec![0.0; channels],
        out: SharedMut::new(out),
    };
    let finite = AtomicBool::new(true);
    pool.run(tile_parts * band_parts, |task| {
        let tiles = part(tiles, 1, tile_parts, task / band_parts);
        let cols = part(filters, BAND, band_parts, task % band_parts);
        // SAFETY: the sizes were checked, and no two tasks have both a tile and a filter in common.
        if finite.load(Relaxed) && !unsafe { job.compute(tiles, cols) } {
            finite.store(false, Relaxed);
        }
    });
    let finite = finite.into_inner();
    if finite && !uneven.is_empty() {
        uneven::sum_directly(pool, conv, (&tiling, &uneven), x, out);
    }
    finite
}

/// Into how many parts to cut the tiles and the bands of filters. Threads that share tiles each
/// transform them, and threads that share filters each fetch them, so the more plentiful is cut.
fn share(threads: usize, tiles: usize, bands: usize, weights: usize) -> (usize, usize) {
    let threads = threads.min(task_count(threads, tiles.saturating_mul(weights)));
    let tile_parts = tiles.div_ceil(TASK_TILES);
    if tile_parts >= threads {
        return (tile_parts.next_multiple_of(threads), 1);
    }
    let band_parts = (threads / tile_parts).min(bands);
    ((threads / band_parts).min(tiles.div_ceil(TILE_ROWS)), band_parts)
}

/// What the tasks of one convolution share.
struct TiledConvolution<'a> {
    level: Level,
    tiling: Tiling,
    transformed: Transformed<'a>,
    epilogue: Epilogue<'a>,
    x: &'a [f32],
    /// A pixel of padding.
    zeros: Vec<f32>,
    out: SharedMut<f32>,
}

impl TiledConvolution<'_> {
    /// Computes the filters `cols` of `tiles`, and tells whether all sums were finite.
    ///
    /// # Safety
    /// `out` must be the whole output of the tiling, and nobody else may use this part of it.
    unsafe fn compute(&self, tiles: Range<usize>, cols: Range<usize>) -> bool {
        let Transformed { tile, shape, .. } = self.transformed;
        let (rows, channels, positions) = (tiles.len(), shape.channels(), tile.positions());
        // An odd number of lines from one position to the next spreads them over the cache's sets.
        let stride = |width: usize| ((rows * width).div_ceil(PANEL) | 1) * PANEL;
        let (patch_stride, product_stride) = (stride(channels), stride(BAND));
        with_scratch(positions * (patch_stride + product_stride), |scratch| {
            let (patches, products) = scratch.split_at_mut(positions * patch_stride);
            for (row, index) in tiles.clone().enumerate() {
                self.transform_patch(index, &mut patches[row * channels..], patch_stride);
            }
            blocks(cols, BAND).all(|band| {
                let matrices = self.transformed.band(&band).zip(patches.chunks_exact(patch_stride));
                for ((b, a), out) in matrices.zip(products.chunks_exact_mut(product_stride)) {
                    let region = Region {
                        a: MatRef::row_major(a, rows, channels),
                        b: Rhs::Packed(b),
                        cols: 0..b.cols(),
                        epilogue: Epilogue::default(),
                        out: out.as_mut_ptr(),
                        out_stride: BAND,
                    };
                    // SAFETY: `out` is borrowed, and holds `rows` rows of a whole band.
                    unsafe { region.compute_with(self.level, false) };
                }
                // SAFETY: the caller's promise.
                unsafe { self.write_tiles(tiles.clone(), &band, products, product_stride) }
            })
        })
    }
}
