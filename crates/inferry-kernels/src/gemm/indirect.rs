//! One thread's part of a product whose left-hand rows are scattered in pieces.

use std::ops::Range;

use super::block::{BLOCK_DEPTH, LINE_BYTES, blocks, shared_block_width};
use super::pack::PANEL;
use super::tile::{Finish, Panels, Prefetch, Strip, TILE_ROWS, Tiles};
use super::{Epilogue, PackedRef};
use crate::simd::Level;

/// Where one piece of each row of a strip starts.
pub(crate) type Piece = [*const f32; TILE_ROWS];

/// The columns `cols` of `a * b`, as a block of a larger row-major output.
pub(crate) struct Indirect<'a> {
    pub rows: usize,
    /// The pieces of the first [`TILE_ROWS`] rows of A, then those of the next, and so on.
    pub pieces: &'a [Piece],
    /// Not zero, and a divisor of the rows of `b`.
    pub piece_len: usize,
    pub b: PackedRef<'a>,
    /// Starts at a multiple of [`PANEL`].
    pub cols: Range<usize>,
    /// That of the whole output.
    pub epilogue: Epilogue<'a>,
    pub out: *mut f32,
    pub out_stride: usize,
    /// The row and column of the whole output at which the product starts.
    pub corner: (usize, usize),
}

impl Indirect<'_> {
    /// Computes the product on this thread.
    ///
    /// # Safety
    /// Each piece must have `piece_len` readable values. The product's outputs must be writable,
    /// used by nobody else, and covered by the epilogue.
    pub(crate) unsafe fn compute(&self, level: Level) {
        let (k, count) = (self.b.rows(), self.b.rows() / self.piece_len);
        assert!(k > 0 && count * self.piece_len == k);
        assert_eq!(self.pieces.len(), self.rows.div_ceil(TILE_ROWS) * count);
        assert!(self.cols.end <= self.b.cols());
        if self.rows == 0 || self.cols.is_empty() {
            return;
        }
        assert!(self.cols.start.is_multiple_of(PANEL));
        let Some(tiles) = Tiles::for_level(level) else {
            // SAFETY: the caller's promise.
            return unsafe { self.compute_untuned(level) };
        };
        let width = shared_block_width(tiles, k.min(BLOCK_DEPTH));
        for cols in blocks(self.cols.clone(), width) {
            // A block is several short pieces, or a part of a long one.
            for pieces in blocks(0..count, (BLOCK_DEPTH / self.piece_len).max(1)) {
                for part in blocks(0..self.piece_len, BLOCK_DEPTH) {
                    // SAFETY: the caller's promise, and the block is inside the product.
                    unsafe { self.multiply_block(tiles, &pieces, &part, &cols) };
                }
            }
        }
    }

    /// Where a row's output in column `col` of B lies in the whole output.
    fn position(&self, row: usize, col: usize) -> usize {
        (self.corner.0 + row) * self.out_stride + self.corner.1 + col
    }

    /// # Safety
    /// As for [`Self::compute`]. Unless `part` is a whole piece, `pieces` must be a single one.
    unsafe fn multiply_block(
        &self,
        tiles: Tiles,
        pieces: &Range<usize>,
        part: &Range<usize>,
        cols: &Range<usize>,
    ) {
        let (k, strips) = (self.b.rows(), self.rows.div_ceil(TILE_ROWS));
        let (first, depth) =
            (pieces.start * self.piece_len + part.start, pieces.len() * part.len());
        let is_last = first + depth == k;
        let start = self.b.tail(first, cols.start).as_ptr();
        let b = Panels { start, row_stride: PANEL, panel_stride: k * PANEL };
        let lines_to_next = self.b.lines_to_next(&(first..first + depth), cols);
        let Epilogue { alpha, bias, residual, activation } = self.epilogue;
        for (index, all) in self.pieces.chunks_exact(k / self.piece_len).enumerate() {
            let later_part = [all[pieces.start].map(|row| row.wrapping_add(part.start))];
            let at = self.position(index * TILE_ROWS, cols.start);
            let strip = Strip {
                rows: TILE_ROWS.min(self.rows - index * TILE_ROWS),
                cols: cols.len(),
                a: if part.start > 0 { &later_part } else { &all[pieces.clone()] },
                depth: part.len(),
                b,
                // Each strip fetches its share of the next block.
                prefetch: Prefetch::along(
                    b,
                    (lines_to_next + index * depth / strips) * LINE_BYTES,
                    LINE_BYTES.div_ceil(strips),
                ),
                out: self.out.wrapping_add(at),
                out_stride: self.out_stride,
                accumulate: first > 0,
                finish: is_last.then(|| Finish {
                    alpha,
                    bias: bias.map(|bias| bias[self.corner.1 + cols.start..].as_ptr()),
                    residual: residual.map(|values| values[at..].as_ptr()),
                    residual_stride: self.out_stride,
                    activation,
                }),
            };
            // SAFETY: the caller's promise; the strip's rows and columns are inside the product.
            unsafe { tiles.run(&strip) };
        }
    }

    /// For a CPU that has no tiles: one row and one panel at a time.
    ///
    /// # Safety
    /// As for [`Self::compute`].
    unsafe fn compute_untuned(&self, level: Level) {
        let count = self.b.rows() / self.piece_len;
        for cols in blocks(self.cols.clone(), PANEL) {
            let lines = self.b.tail(0, cols.start).as_chunks::<PANEL>().0;
            for row in 0..self.rows {
                let mut sums = [0.0; PANEL];
                let pieces = &self.pieces[row / TILE_ROWS * count..][..count];
                for (piece, lines) in pieces.iter().zip(lines.chunks_exact(self.piece_len)) {
                    // SAFETY: the caller's promise.
                    let a = unsafe {
                        std::slice::from_raw_parts(piece[row % TILE_ROWS], self.piece_len)
                    };
                    for (a, line) in a.iter().zip(lines) {
                        sums.iter_mut().zip(line).for_each(|(sum, b)| *sum += a * b);
                    }
                }
                let (at, sums) = (self.position(row, cols.start), &mut sums[..cols.len()]);
                self.epilogue.apply(level, self.out_stride, at, sums);
                // SAFETY: these outputs are inside the product.
                unsafe { self.out.add(at).copy_from(sums.as_ptr(), sums.len()) };
            }
        }
    }
}
