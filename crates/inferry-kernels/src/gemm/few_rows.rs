//! Products of a few rows with compact weights, where decoding takes a good part of the time.

use super::block::{FEW_ROWS, Region, Rhs, block_depth, blocks};
use super::compact::{CHUNK, LEADING_ROWS, decode_multiplying, multiply_row};
use super::tile::{Panels, Tiles};
use super::{Epilogue, PANEL};
use crate::scratch::with_scratch;
use crate::simd::Level;

impl Region<'_> {
    /// Computes the region and gives true, if it is of this kind.
    ///
    /// # Safety
    /// As for [`Self::compute`], and the sizes must agree.
    pub(super) unsafe fn compute_few_rows(&self, level: Level, tiles: Tiles) -> bool {
        let (m, k, first) = (self.a.rows(), self.a.cols(), self.cols.start);
        let (Rhs::Compact(b), 1) = (self.b, self.a.col_stride()) else { return false };
        // SAFETY: the caller owns these columns of each row, and one slice is used at a time.
        let outputs = |row: usize| unsafe {
            std::slice::from_raw_parts_mut(
                self.out.add(row * self.out_stride + first),
                self.cols.len(),
            )
        };
        let finish = |rows: usize| {
            for row in 0..rows {
                self.epilogue.apply(level, b.n, row * b.n + first, outputs(row));
            }
        };
        #[cfg(target_arch = "x86_64")]
        if matches!(tiles, Tiles::Avx512(_))
            && m <= super::compact::STREAMED_ROWS
            && k.is_multiple_of(CHUNK)
        {
            // SAFETY: the caller's promise, and the conditions above.
            unsafe { super::compact::multiply_streamed(self, b) };
            finish(m);
            return true;
        }
        if m == 1 && multiply_row(level, &self.a.tail(0, 0)[..k], b, first, outputs(0)) {
            finish(1);
            return true;
        }
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the caller's promise; these tiles prove the instructions, and A's rows are contiguous.
        if matches!(tiles, Tiles::Avx2(_)) && unsafe { super::compact::multiply_halves(self, b) } {
            finish(m);
            return true;
        }
        if m > FEW_ROWS || tiles.panels_for_many_rows() > 1 || !k.is_multiple_of(CHUNK) {
            return false;
        }
        let leading = m.min(LEADING_ROWS);
        let others = Region {
            a: self.a.slice(leading..m, 0..k),
            cols: self.cols.clone(),
            epilogue: Epilogue {
                residual: self.epilogue.residual.map(|all| &all[leading * b.n..]),
                ..self.epilogue
            },
            out: self.out.wrapping_add(leading * self.out_stride),
            ..*self
        };
        with_scratch(block_depth(k) * PANEL, |decoded| {
            for cols in blocks(self.cols.clone(), PANEL) {
                let mut totals = [[0.0; PANEL]; LEADING_ROWS];
                for depth in blocks(0..k, block_depth(k)) {
                    let rows = std::array::from_fn(|row| self.a.tail(row.min(m - 1), depth.start));
                    let decoded = &mut decoded[..depth.len() * PANEL];
                    let sums =
                        decode_multiplying(level, rows, (b, depth.start, cols.start), decoded);
                    for (total, sum) in
                        totals.as_flattened_mut().iter_mut().zip(sums.as_flattened())
                    {
                        *total = if depth.start == 0 { *sum } else { sum + *total };
                    }
                    if m > leading {
                        let panels = Panels {
                            start: decoded.as_ptr(),
                            row_stride: PANEL,
                            panel_stride: decoded.len(),
                        };
                        let to_next =
                            b.address(depth.end, cols.start).wrapping_sub(panels.start.addr());
                        let a = others.a.slice(0..m - leading, depth.clone());
                        // SAFETY: the caller's promise; `a` and `panels` are the blocks at `depth` and `cols`.
                        unsafe {
                            others.multiply_block(tiles, a, (panels, to_next), &depth, &cols)
                        };
                    }
                }
                for (row, totals) in totals.iter().enumerate().take(leading) {
                    outputs(row)[cols.start - first..cols.end - first]
                        .copy_from_slice(&totals[..cols.len()]);
                }
            }
        });
        finish(leading);
        true
    }
}
