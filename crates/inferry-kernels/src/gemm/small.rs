//! Products of many rows with a B that stays in the first-level cache.
//!
//! Their tiles are so short that planning blocks and prefetches would take a good part of the time.
//! Each output is summed and finished as in [`tile`](super::tile), so it has the same bits.

use fearless_simd::{f32x8, prelude::*};

use super::block::{BLOCK_DEPTH, Region, Rhs, blocks};
use super::pack::{PANEL, PackedRef};
use super::tile::{TILE_ROWS, Tiles};
use crate::simd::{Level, dispatch};
use crate::unary::{Activation, clamp};

const LANES: usize = PANEL / 2;

/// Most values in B.
const MAX_LEN: usize = 8 << 10;

/// Rows in a tile of a panel and a half, with sums enough to hide their latency.
const WIDE_TILE_ROWS: usize = 3;

/// Rows that go through all columns together: whole tiles of either shape.
const BAND_ROWS: usize = 12;

impl<'a> Region<'a> {
    /// B, if the product is of this kind. Wider registers are better served by the usual tiles.
    pub(super) fn small_rhs(&self, tiles: Tiles) -> Option<PackedRef<'a>> {
        let (Rhs::Packed(b), cols) = (self.b, self.cols.len()) else { return None };
        let suits = self.a.rows() >= 2 * BAND_ROWS
            && self.a.col_stride() == 1
            && self.epilogue.alpha == 1.0
            && b.rows() <= BLOCK_DEPTH
            && b.rows() * cols <= MAX_LEN
            && cols >= PANEL
            && cols.is_multiple_of(LANES)
            && tiles.panels_for_many_rows() == 1;
        suits.then_some(b)
    }

    /// # Safety
    /// As for [`Self::compute`]; the sizes must agree, and `b` come from [`Self::small_rhs`].
    pub(super) unsafe fn compute_small(&self, level: Level, b: PackedRef<'_>) {
        let (m, activation) = (self.a.rows(), self.epilogue.activation);
        let limits = activation.and_then(Activation::limits);
        let has_half = !self.cols.len().is_multiple_of(PANEL);
        let panels = self.cols.len() / PANEL - usize::from(has_half);
        dispatch!(level, simd => for band in blocks(0..m, BAND_ROWS) {
            // SAFETY: the caller's promise. The last tiles move up to stay inside the region, and
            // write some outputs a second time.
            unsafe {
                for row in band.clone().step_by(TILE_ROWS) {
                    let corner = (row.min(m - TILE_ROWS), self.cols.start);
                    self.tiles::<_, TILE_ROWS, 2>(simd, b, corner, panels, limits);
                }
                if has_half {
                    for row in band.step_by(WIDE_TILE_ROWS) {
                        let corner = (row.min(m - WIDE_TILE_ROWS), self.cols.end - 3 * LANES);
                        self.tiles::<_, WIDE_TILE_ROWS, 3>(simd, b, corner, 1, limits);
                    }
                }
            }
        });
        if let Some(activation) = activation.filter(|_| limits.is_none()) {
            let rows_at_once = if self.cols.len() == self.out_stride { m } else { 1 };
            for row in (0..m).step_by(rows_at_once) {
                // SAFETY: these are outputs of the region, and adjacent.
                activation.apply_slice(level, unsafe {
                    let start = self.out.add(row * self.out_stride + self.cols.start);
                    std::slice::from_raw_parts_mut(start, rows_at_once * self.cols.len())
                });
            }
        }
    }

    /// Computes `count` tiles of `R` rows and `V` vectors side by side, a panel apart.
    ///
    /// # Safety
    /// As for [`Self::compute_small`]. The tiles must be inside the region and start at a panel.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        b: PackedRef<'_>,
        (row, first_col): (usize, usize),
        count: usize,
        limits: Option<[f32; 2]>,
    ) {
        let (k, n, a_stride, out_stride) =
            (b.rows(), b.cols(), self.a.row_stride(), self.out_stride);
        let (a, mut panel) = (self.a.tail(row, 0).as_ptr(), b.tail(0, first_col).as_ptr());
        for col in (0..count).map(|index| first_col + index * PANEL) {
            let mut sums = [[f32x8::splat(simd, 0.0); V]; R];
            macro_rules! each {
                (|$r:ident, $v:ident| $body:expr) => {
                    for $r in 0..R {
                        for $v in 0..V {
                            $body;
                        }
                    }
                };
            }
            // SAFETY: the caller's promise: A, B, the epilogue and the output all cover the tile.
            unsafe {
                macro_rules! add_term {
                    ($i:expr) => {
                        let mut line = sums[0];
                        for v in 0..V {
                            line[v] =
                                load(simd, panel.add((v / 2 * k + $i) * PANEL + v % 2 * LANES));
                        }
                        each!(|r, v| {
                            let factor = f32x8::splat(simd, *a.add(r * a_stride + $i));
                            sums[r][v] = factor.mul_add(line[v], sums[r][v]);
                        });
                    };
                }
                let groups = k / 4;
                for i in (0..groups).map(|group| group * 4) {
                    add_term!(i);
                    add_term!(i + 1);
                    add_term!(i + 2);
                    add_term!(i + 3);
                }
                for i in groups * 4..k {
                    add_term!(i);
                }
                if let Some(bias) = self.epilogue.bias {
                    each!(|r, v| sums[r][v] += load(simd, bias.as_ptr().add(col + v * LANES)));
                }
                if let Some(residual) = self.epilogue.residual {
                    let residual = residual.as_ptr().add(row * n + col);
                    each!(|r, v| sums[r][v] += load(simd, residual.add(r * n + v * LANES)));
                }
                if let Some([min, max]) = limits {
                    let (min, max) = (f32x8::splat(simd, min), f32x8::splat(simd, max));
                    each!(|r, v| sums[r][v] = clamp(sums[r][v], min, max));
                }
                let out = self.out.add(row * out_stride + col);
                each!(
                    |r, v| sums[r][v].store_array(&mut *out.add(r * out_stride + v * LANES).cast())
                );
            }
            panel = panel.wrapping_add(k * PANEL);
        }
    }
}

/// # Safety
/// [`LANES`] values must be readable at `source`.
#[inline(always)]
unsafe fn load<S: Simd>(simd: S, source: *const f32) -> f32x8<S> {
    // SAFETY: the caller's promise; an array needs no more alignment than its items.
    f32x8::load_array_ref(simd, unsafe { &*source.cast() })
}
