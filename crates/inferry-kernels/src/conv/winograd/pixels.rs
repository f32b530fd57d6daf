//! From pixels to transformed patches, and from products back to pixels, a line of channels at a time.

#![expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use std::ops::Range;

use super::filters::BAND;
use super::scheme::{Four, MAX_SPAN, Scheme, Two};
use super::{Job, Tile};
use crate::gemm::{Epilogue, PANEL};
use crate::simd::dispatch;
use crate::simd::prelude::*;

/// One band of each output pixel of the largest tile.
#[repr(align(64))]
struct Staged([[f32; BAND]; Four::SIDE * Four::SIDE]);

impl Job<'_> {
    /// Writes the channels of each position of a tile's transformed patch, `stride` apart.
    pub(super) fn transform_patch(&self, index: usize, out: &mut [f32], stride: usize) {
        dispatch!(self.level, simd => match self.transformed.tile {
            Tile::Two => self.transform_patch_by::<_, Two>(simd, index, out, stride),
            Tile::Four => self.transform_patch_by::<_, Four>(simd, index, out, stride),
        });
    }

    #[inline(always)]
    fn transform_patch_by<S: Simd, T: Scheme>(
        &self,
        simd: S,
        index: usize,
        out: &mut [f32],
        stride: usize,
    ) {
        let (corner, channels) = (self.tiling.corner(index), self.transformed.shape.channels());
        assert!(channels >= PANEL && (T::SPAN * T::SPAN - 1) * stride + channels <= out.len());
        let mut sources = [[self.zeros.as_ptr(); MAX_SPAN]; MAX_SPAN];
        for row in 0..T::SPAN {
            for col in 0..T::SPAN {
                if let Some(pixel) = self.tiling.input_pixel(corner, row, col) {
                    sources[row][col] = self.x[pixel * channels..][..channels].as_ptr();
                }
            }
        }
        let blank = [S::Line::splat(simd, 0.0); MAX_SPAN];
        let mut half = [blank; MAX_SPAN];
        for at in (0..channels).step_by(PANEL) {
            // The last line overlaps the one before, rather than being partial.
            let at = at.min(channels - PANEL);
            for row in 0..T::SPAN {
                let mut line = blank;
                for col in 0..T::SPAN {
                    // SAFETY: each source has `channels` values.
                    line[col] = unsafe { S::Line::read(simd, sources[row][col].add(at)) };
                }
                let line = T::input::<S>(line);
                for col in 0..T::SPAN {
                    half[col][row] = line[col];
                }
            }
            for col in 0..T::SPAN {
                let line = T::input::<S>(half[col]);
                for row in 0..T::SPAN {
                    let at = (row * T::SPAN + col) * stride + at;
                    // SAFETY: `out` was checked to hold all channels of the last position.
                    unsafe { line[row].write(out.as_mut_ptr().add(at)) };
                }
            }
        }
    }

    /// Turns the `products` of a band, whose positions are `stride` apart, into finished outputs.
    /// Tells whether all sums were finite.
    ///
    /// # Safety
    /// As for [`Job::compute`].
    pub(super) unsafe fn write_tiles(
        &self,
        tiles: Range<usize>,
        band: &Range<usize>,
        products: &[f32],
        stride: usize,
    ) -> bool {
        let (tile, filters) = (self.transformed.tile, self.transformed.shape.filters());
        let (side, width) = (tile.side(), band.len());
        let Epilogue { alpha, bias, residual, activation } = self.epilogue;
        let mut shifts = [0.0; BAND];
        if let Some(bias) = bias {
            shifts[..width].copy_from_slice(&bias[band.clone()]);
        }
        let (mut staged, mut finite) = (Staged([[0.0; BAND]; _]), true);
        let mut places = Vec::with_capacity(side * side);
        for (row, index) in tiles.enumerate() {
            let (corner, products) = (self.tiling.corner(index), &products[row * BAND..]);
            let (source, affine) = ((products, stride, width), (alpha, &shifts));
            finite &= dispatch!(self.level, simd => match tile {
                Tile::Two => stage::<_, Two>(simd, source, affine, &mut staged),
                Tile::Four => stage::<_, Four>(simd, source, affine, &mut staged),
            });
            places.clear();
            for row in 0..side {
                places.extend((0..side).map_while(|col| {
                    let pixel = self.tiling.output_pixel(corner, row, col)?;
                    Some((row * side + col, pixel * filters + band.start))
                }));
            }
            if let Some(residual) = residual {
                dispatch!(self.level, _simd => for &(slot, at) in &places {
                    for (sum, term) in staged.0[slot].iter_mut().zip(&residual[at..at + width]) {
                        *sum += term;
                    }
                });
            }
            if let Some(activation) = activation {
                activation.apply_slice(self.level, staged.0[..side * side].as_flattened_mut());
            }
            for &(slot, at) in &places {
                // SAFETY: the caller owns this band of each of the tile's pixels.
                unsafe { self.out.ptr().add(at).copy_from(staged.0[slot].as_ptr(), width) };
            }
        }
        finite
    }
}

/// Writes `alpha * sum + shift` for `width` filters of a tile, and tells whether all sums were finite.
#[inline(always)]
fn stage<S: Simd, T: Scheme>(
    simd: S,
    (products, stride, width): (&[f32], usize, usize),
    (alpha, shifts): (f32, &[f32; BAND]),
    staged: &mut Staged,
) -> bool {
    assert!(width <= BAND && (T::SPAN * T::SPAN - 1) * stride + BAND <= products.len());
    let zero = S::Line::splat(simd, 0.0);
    // Whatever is not finite stays so through sums and products, and shows in this total.
    let (mut half, mut total) = ([[zero; MAX_SPAN]; MAX_SPAN], zero);
    for at in (0..width).step_by(PANEL) {
        for col in 0..T::SPAN {
            let mut line = [zero; MAX_SPAN];
            for row in 0..T::SPAN {
                let at = (row * T::SPAN + col) * stride + at;
                // SAFETY: `products` was checked to hold a whole band at the last position.
                line[row] = unsafe { S::Line::read(simd, products.as_ptr().add(at)) };
            }
            let line = T::output::<S>(line);
            for row in 0..T::SIDE {
                half[row][col] = line[row];
            }
        }
        let shift = S::Line::from_slice(simd, &shifts[at..at + PANEL]);
        for row in 0..T::SIDE {
            let line = T::output::<S>(half[row]);
            for col in 0..T::SIDE {
                total += line[col];
                let out = &mut staged.0[row * T::SIDE + col][at..at + PANEL];
                line[col].mul_add(alpha, shift).store_slice(out);
            }
        }
    }
    total.as_slice().iter().fold(true, |finite, total| finite & total.is_finite())
}
