//! The tiles whose inputs differ too much in size, and their direct sums.
//!
//! The transforms spread the rounding error of a patch's largest pixel over the whole tile. That is
//! harmless among pixels of like size, but not beside an outlier or a hole of zeros.

use super::tiling::Tiling;
use super::{Convolution, Transformed};
use crate::ThreadPool;
use crate::gemm::{Epilogue, Indirect, PANEL, TILE_ROWS, task_count};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch};

/// The most that a patch's largest pixel may exceed its smallest by.
const WIDEST_RANGE: f32 = 32.0;

/// Reading a value takes as long as this many multiply-adds of a product.
const READING_WORK: usize = 8;

/// Most output pixels in a task: enough to spread the cost of fetching the weights.
const TASK_PIXELS: usize = 16 * TILE_ROWS;

/// The tiles that must be summed directly.
pub(super) fn find(
    pool: &ThreadPool,
    tiling: &Tiling,
    filters: Transformed<'_>,
    x: &[f32],
) -> Vec<usize> {
    let (sizes, side) = (pixel_sizes(pool, filters.channel_weights, x), filters.tile.side());
    let is_uneven = |&index: &usize| {
        let corner = tiling.corner(index);
        let (mut least, mut most) = (f32::INFINITY, 0f32);
        for row in 0..side + 2 {
            for pixel in (0..side + 2).filter_map(|col| tiling.input_pixel(corner, row, col)) {
                (least, most) = (least.min(sizes[pixel]), most.max(sizes[pixel]));
            }
        }
        most > WIDEST_RANGE * least || tiling.has_empty_window(corner)
    };
    (0..tiling.count()).filter(is_uneven).collect()
}

/// The largest magnitude among each pixel's channels, after weighing them as the filters do.
fn pixel_sizes(pool: &ThreadPool, weights: &[f32], x: &[f32]) -> Vec<f32> {
    let (channels, level) = (weights.len(), simd::level());
    let mut sizes = vec![0.0; x.len() / channels];
    let tasks =
        task_count(pool.threads(), x.len().saturating_mul(READING_WORK)).min(pool.threads());
    let share = sizes.len().div_ceil(tasks).max(1);
    pool.for_each_chunk(&mut sizes, share, |first, sizes| {
        let pixels = x[first * channels..].chunks_exact(channels);
        dispatch!(level, simd => for (size, pixel) in sizes.iter_mut().zip(pixels) {
            *size = weighed_maximum(simd, pixel, weights);
        });
    });
    sizes
}

#[inline(always)]
fn weighed_maximum<S: Simd>(simd: S, pixel: &[f32], weights: &[f32]) -> f32 {
    let mut largest = S::Line::splat(simd, 0.0);
    for at in (0..pixel.len()).step_by(PANEL) {
        // The last line overlaps the one before, rather than being partial.
        let at = at.min(pixel.len() - PANEL);
        let values = S::Line::from_slice(simd, &pixel[at..at + PANEL]);
        largest = largest.max(values.abs() * S::Line::from_slice(simd, &weights[at..at + PANEL]));
    }
    largest.reduce_max()
}

/// Writes direct sums over the outputs of `tiles`. The caller has checked all sizes.
pub(super) fn sum_directly(
    pool: &ThreadPool,
    conv: &Convolution<'_>,
    (tiling, tiles): (&Tiling, &[usize]),
    x: &[f32],
    out: &mut [f32],
) {
    let Convolution { shape, packed, epilogue, .. } = *conv;
    let (channels, filters, level) = (shape.channels(), shape.filters(), simd::level());
    let pixels = Vec::from_iter(tiles.iter().flat_map(|&tile| tiling.pixels(tiling.corner(tile))));
    let share =
        pixels.len().div_ceil(pool.threads()).next_multiple_of(TILE_ROWS).clamp(1, TASK_PIXELS);
    let (zeros, out) = (vec![0.0; channels], SharedMut::new(out));
    pool.run(pixels.len().div_ceil(share), |task| {
        let pixels = &pixels[task * share..pixels.len().min((task + 1) * share)];
        let mut pieces =
            vec![[zeros.as_ptr(); TILE_ROWS]; pixels.len().div_ceil(TILE_ROWS) * shape.taps];
        for (row, &(corner, _)) in pixels.iter().enumerate() {
            for tap in 0..shape.taps {
                if let Some(pixel) = tiling.input_pixel(corner, tap / 3, tap % 3) {
                    pieces[row / TILE_ROWS * shape.taps + tap][row % TILE_ROWS] =
                        x[pixel * channels..][..channels].as_ptr();
                }
            }
        }
        with_scratch(pixels.len() * filters, |sums| {
            let product = Indirect {
                rows: pixels.len(),
                pieces: &pieces,
                piece_len: channels,
                b: shape.group_matrix(packed, 0),
                cols: 0..filters,
                epilogue: Epilogue::default(),
                out: sums.as_mut_ptr(),
                out_stride: filters,
                corner: (0, 0),
            };
            // SAFETY: each piece is a whole pixel, and `sums` has a row for each output pixel.
            unsafe { product.compute(level) };
            for (sums, &(_, pixel)) in sums.chunks_exact_mut(filters).zip(pixels) {
                epilogue.apply(level, filters, pixel * filters, sums);
                // SAFETY: the pixel lies in the output, and belongs to this task alone.
                unsafe { out.ptr().add(pixel * filters).copy_from(sums.as_ptr(), filters) };
            }
        });
    });
}
