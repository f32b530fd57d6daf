//! From pixels to transformed patches, and from products back to pixels, a line of channels at a time.

#![expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use std::ops::Range;

use super::filters::BAND;
use super::scheme::{Four, MAX_SPAN, Scheme, Two};
use super::{Tile, TiledConvolution};
use crate::gemm::{Epilogue, PANEL};
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, read_part, write_part};
use crate::unary::{Activation, clamp};

impl TiledConvolution<'_> {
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
    /// As for [`TiledConvolution::compute`].
    pub(super) unsafe fn write_tiles(
        &self,
        tiles: Range<usize>,
        band: &Range<usize>,
        products: &[f32],
        stride: usize,
    ) -> bool {
        let (tile, filters) = (self.transformed.tile, self.transformed.shape.filters());
        let width = band.len();
        let Epilogue { alpha, bias, residual, activation } = self.epilogue;
        let limits = activation.and_then(Activation::limits);
        let slope = activation.and_then(Activation::slope);
        let mut finish = Finish { alpha, shifts: [0.0; BAND], residual, limits, slope, width };
        if let Some(bias) = bias {
            finish.shifts[..width].copy_from_slice(&bias[band.clone()]);
        }
        let mut finite = true;
        dispatch!(self.level, simd => for (row, index) in tiles.enumerate() {
            let corner = self.tiling.corner(index);
            let (first, extent, steps) = self.tiling.outputs(corner);
            let target = Target {
                out: self.out.ptr(),
                start: first * filters + band.start,
                extent,
                strides: steps.map(|step| step * filters),
            };
            let products = (&products[row * BAND..], stride);
            // SAFETY: the caller owns this band of each of the tile's pixels.
            unsafe {
                finite &= match tile {
                    Tile::Two => write_tile::<_, Two>(simd, products, &finish, &target),
                    Tile::Four => write_tile::<_, Four>(simd, products, &finish, &target),
                };
                if let Some(activation) = activation.filter(|_| limits.is_none() && slope.is_none()) {
                    target.activate(self.level, activation, width);
                }
            }
        });
        finite
    }
}

/// What is done to the sums of `width` filters while they are in registers.
struct Finish<'a> {
    alpha: f32,
    shifts: [f32; BAND],
    residual: Option<&'a [f32]>,
    limits: Option<[f32; 2]>,
    slope: Option<f32>,
    width: usize,
}

/// The rows and columns of a tile that lie inside the output.
struct Target {
    out: *mut f32,
    start: usize,
    extent: [usize; 2],
    strides: [usize; 2],
}

impl Target {
    #[inline(always)]
    fn position(&self, row: usize, col: usize) -> usize {
        self.start + row * self.strides[0] + col * self.strides[1]
    }

    /// # Safety
    /// The caller must own `width` values of each pixel.
    unsafe fn activate(&self, level: Level, activation: Activation, width: usize) {
        let [rows, cols] = self.extent;
        let (runs, len) = if width == self.strides[1] { (1, cols * width) } else { (cols, width) };
        for row in 0..rows {
            for col in 0..runs {
                // SAFETY: the caller's promise; a run joins pixels only if it owns them whole.
                let values = unsafe {
                    std::slice::from_raw_parts_mut(self.out.add(self.position(row, col)), len)
                };
                activation.apply_slice(level, values);
            }
        }
    }
}

/// Writes the outputs of a tile, and tells whether all sums were finite.
///
/// # Safety
/// The caller must own `finish.width` values of each of the target's pixels, and the residual must
/// be as long as the output.
#[inline(always)]
unsafe fn write_tile<S: Simd, T: Scheme>(
    simd: S,
    (products, stride): (&[f32], usize),
    finish: &Finish<'_>,
    target: &Target,
) -> bool {
    let Finish { alpha, residual, limits, slope, width, .. } = *finish;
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
        let shift = S::Line::from_slice(simd, &finish.shifts[at..at + PANEL]);
        let len = (width - at < PANEL).then(|| width - at);
        for row in 0..target.extent[0].min(T::SIDE) {
            let line = T::output::<S>(half[row]);
            for col in 0..T::SIDE {
                if col >= target.extent[1] {
                    break;
                }
                total += line[col];
                let (at, mut sum) =
                    (target.position(row, col) + at, line[col].mul_add(alpha, shift));
                if let Some(residual) = residual {
                    // SAFETY: the caller's promise.
                    sum += unsafe { read_part::<S, S::Line>(simd, residual.as_ptr().add(at), len) };
                }
                if let Some([min, max]) = limits {
                    sum = clamp(sum, S::Line::splat(simd, min), S::Line::splat(simd, max));
                } else if let Some(slope) = slope {
                    sum = sum.simd_lt(0.0).select(sum * slope, sum);
                }
                // SAFETY: the caller's promise.
                unsafe { write_part(sum, target.out.add(at), len) };
            }
        }
    }
    total.as_slice().iter().fold(true, |finite, total| finite & total.is_finite())
}
