//! Products of many rows with a B that stays in the first-level cache.
//!
//! Their tiles are so short that planning blocks and prefetches would take a good part of the time.
//! Each output is summed and finished as in [`tile`](super::tile), so it has the same bits.

use std::ops::Range;

use fearless_simd::f32x8;

use super::block::{BLOCK_DEPTH, Region, Rhs, blocks};
use super::pack::{PANEL, PackedRef};
use super::tile::{TILE_PANELS, TILE_ROWS, Tiles};
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, read_part, write_part};
use crate::unary::{Activation, clamp};

const LANES: usize = PANEL / 2;

/// Most values in B.
const MAX_LEN: usize = 8 << 10;

/// Rows in a tile of a panel and a half, with sums enough to hide their latency.
const WIDE_TILE_ROWS: usize = 3;

/// Rows that go through all columns together: whole tiles of either shape.
const BAND_ROWS: usize = 12;

impl<'a> Region<'a> {
    /// B, if the product is of this kind.
    pub(super) fn small_rhs(&self, tiles: Tiles) -> Option<PackedRef<'a>> {
        let (Rhs::Packed(b), cols) = (self.b, self.cols.len()) else { return None };
        let suits = self.a.rows() >= 2 * BAND_ROWS
            && self.a.col_stride() == 1
            && self.epilogue.alpha == 1.0
            && b.rows() <= BLOCK_DEPTH
            && b.rows() * cols <= MAX_LEN
            && (tiles.have_masks() || cols >= PANEL && cols.is_multiple_of(LANES));
        suits.then_some(b)
    }

    /// # Safety
    /// As for [`Self::compute`]; the sizes must agree, and `b` come from [`Self::small_rhs`].
    pub(super) unsafe fn compute_small(&self, level: Level, b: PackedRef<'_>) {
        let (m, activation) = (self.a.rows(), self.epilogue.activation);
        let limits = activation.and_then(Activation::limits);
        dispatch!(level, simd => for band in blocks(0..m, BAND_ROWS) {
            // SAFETY: the caller's promise.
            unsafe { self.band(simd, b, band, limits) };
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

    /// # Safety
    /// As for [`Self::compute_small`]; the band must be inside the region.
    #[inline(always)]
    unsafe fn band<S: Simd>(
        &self,
        simd: S,
        b: PackedRef<'_>,
        band: Range<usize>,
        limits: Option<[f32; 2]>,
    ) {
        let (m, cols) = (self.a.rows(), self.cols.clone());
        macro_rules! tiles {
            ($simd:expr, $vector:ty, $rows:ident x $vectors:expr, $cols:expr) => {
                for row in band.clone().step_by($rows) {
                    // SAFETY: the caller's promise. The last tiles move up to stay inside the
                    // region, and write some outputs a second time.
                    unsafe {
                        self.tiles::<_, $vector, $rows, { $vectors }>(
                            $simd,
                            b,
                            row.min(m - $rows),
                            $cols,
                            limits,
                        )
                    };
                }
            };
        }
        if S::HAS_MASKS {
            // One panel alone has too few sums to hide their latency, so none is left over.
            let panels = cols.len().div_ceil(PANEL);
            let last =
                if panels > 1 && panels % TILE_PANELS == 1 { 5 } else { panels % TILE_PANELS };
            let edge = cols.end.min(cols.start + (panels - last) * PANEL);
            tiles!(simd, S::Line, TILE_ROWS x TILE_PANELS, cols.start..edge);
            let pair = cols.end.min(edge + if last >= 3 { 3 * PANEL } else { 0 });
            tiles!(simd, S::Line, TILE_ROWS x 3, edge..pair);
            match last {
                1 => tiles!(simd, S::Line, BAND_ROWS x 1, cols.clone()),
                _ => tiles!(simd, S::Line, TILE_ROWS x 2, pair..cols.end),
            }
        } else {
            let edge = cols.end - if cols.len().is_multiple_of(PANEL) { 0 } else { 3 * LANES };
            tiles!(simd.portable(), f32x8<_>, TILE_ROWS x 2, cols.start..edge);
            tiles!(simd.portable(), f32x8<_>, WIDE_TILE_ROWS x 3, edge..cols.end);
        }
    }

    /// Covers `cols` with tiles of `R` rows and `V` vectors.
    ///
    /// # Safety
    /// As for [`Self::compute_small`]. The tiles must be inside the region and start at a panel.
    /// Only their last vector may be partial, and only if the instruction set has masks.
    #[inline(always)]
    unsafe fn tiles<S: Simd, F: Float<S, Element = f32>, const R: usize, const V: usize>(
        &self,
        simd: S,
        b: PackedRef<'_>,
        row: usize,
        cols: Range<usize>,
        limits: Option<[f32; 2]>,
    ) {
        let (k, n, a_stride, out_stride) =
            (b.rows(), b.cols(), self.a.row_stride(), self.out_stride);
        for col in cols.clone().step_by(V * F::LEN) {
            let (a, panel) = (self.a.tail(row, 0).as_ptr(), b.tail(0, col).as_ptr());
            let last = F::LEN.min(cols.end - col - (V - 1) * F::LEN);
            let len = |v| (S::HAS_MASKS && v == V - 1).then_some(last);
            let mut sums = [[F::splat(simd, 0.0); V]; R];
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
                            line[v] = F::read(
                                simd,
                                panel.add(
                                    (v * F::LEN / PANEL * k + $i) * PANEL + v * F::LEN % PANEL,
                                ),
                            );
                        }
                        each!(|r, v| {
                            let factor = F::splat(simd, *a.add(r * a_stride + $i));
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
                    each!(|r, v| sums[r][v] +=
                        read_part::<S, F>(simd, bias.as_ptr().add(col + v * F::LEN), len(v)));
                }
                if let Some(residual) = self.epilogue.residual {
                    let residual = residual.as_ptr().add(row * n + col);
                    each!(|r, v| sums[r][v] +=
                        read_part::<S, F>(simd, residual.add(r * n + v * F::LEN), len(v)));
                }
                if let Some([min, max]) = limits {
                    let (min, max) = (F::splat(simd, min), F::splat(simd, max));
                    each!(|r, v| sums[r][v] = clamp(sums[r][v], min, max));
                }
                let out = self.out.add(row * out_stride + col);
                each!(|r, v| write_part(sums[r][v], out.add(r * out_stride + v * F::LEN), len(v)));
            }
        }
    }
}
