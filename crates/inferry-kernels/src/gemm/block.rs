//! One thread's part of a product, cut into blocks that fit the caches.

use std::ops::Range;

use super::compact::decode;
use super::pack::{PANEL, pack_serial, packed_len};
use super::tile::{Finish, GROUP, Panels, Prefetch, Strip, TILE_PANELS, TILE_ROWS, Tiles};
use super::{CompactRef, Epilogue, MatRef, PackedRef, untuned};
use crate::scratch::with_scratch;
use crate::simd::Level;

/// Most terms summed in registers before they are added to the output. A strip of A is then 12 KiB
/// and stays in the first-level cache; deeper blocks gain a percent or two but round worse.
pub(super) const BLOCK_DEPTH: usize = 512;

/// Values in a block of B: 128 KiB, so that it and the next stay in the second-level cache.
const BLOCK_LEN: usize = 1 << 15;

/// Columns in the widest tile.
pub(super) const TILE_COLS: usize = TILE_PANELS * PANEL;

/// Up to this many rows, fetching B takes about as long as the arithmetic. Blocks are then
/// narrow, which shortens the wait for the first one.
pub(super) const FEW_ROWS: usize = 48;

/// In a narrow block shallower than this, starting a strip would take a good part of its time.
const MIN_NARROW_DEPTH: usize = 192;

/// Up to this many rows, packing B would cost more than it saves.
pub(crate) const UNPACKED_ROWS: usize = 2 * TILE_ROWS;

/// Rows of B by which prefetches lead when each row is read once: enough to hide memory latency.
const STREAM_LEAD: usize = 32;

/// Up to this many rows, a tile spans several panels on every instruction set.
const WIDE_TILE_ROWS: usize = 2;

/// The lead for such tiles. The hardware follows their streams, and longer leads get in its way.
const WIDE_TILE_LEAD: usize = 8;

pub(super) const LINE_BYTES: usize = PANEL * size_of::<f32>();

/// A right-hand matrix in any form.
#[derive(Clone, Copy)]
pub(crate) enum Rhs<'a> {
    Packed(PackedRef<'a>),
    Compact(CompactRef<'a>),
    Plain(MatRef<'a, f32>),
}

impl Rhs<'_> {
    pub(super) fn shape(&self) -> (usize, usize) {
        match self {
            Self::Packed(b) => (b.rows(), b.cols()),
            Self::Compact(b) => (b.k, b.n),
            Self::Plain(b) => (b.rows(), b.cols()),
        }
    }
}

/// The columns `cols` of `epilogue(a * b)`, with output `(i, j)` at `out + i * out_stride + j`.
pub(crate) struct Region<'a> {
    pub a: MatRef<'a, f32>,
    pub b: Rhs<'a>,
    /// Starts at a multiple of [`PANEL`].
    pub cols: Range<usize>,
    pub epilogue: Epilogue<'a>,
    pub out: *mut f32,
    pub out_stride: usize,
}

impl Region<'_> {
    /// Computes the region on this thread.
    ///
    /// # Safety
    /// Its outputs must be writable, distinct, and used by nobody else.
    pub(crate) unsafe fn compute(&self, level: Level) {
        // SAFETY: the caller's promise.
        unsafe { self.compute_with(level, true) }
    }

    /// Without `may_be_cached`, even a small B is prefetched, as is the next of its stack.
    ///
    /// # Safety
    /// As for [`Self::compute`].
    pub(crate) unsafe fn compute_with(&self, level: Level, may_be_cached: bool) {
        let (k, n) = self.b.shape();
        assert!(self.a.cols() == k && self.cols.end <= n && self.cols.start.is_multiple_of(PANEL));
        self.epilogue.check(self.a.rows(), n);
        if self.a.rows() == 0 || self.cols.is_empty() {
            return;
        }
        // SAFETY: the caller's promise, and the sizes agree.
        unsafe {
            match Tiles::for_level(level) {
                Some(tiles) if k > 0 => match self.small_rhs(tiles).filter(|_| may_be_cached) {
                    Some(b) => self.compute_small(level, b),
                    None => self.compute_in_tiles(level, tiles),
                },
                _ => untuned::compute(level, self),
            }
        }
    }

    /// # Safety
    /// As for [`Self::compute`], and the sizes must agree.
    unsafe fn compute_in_tiles(&self, level: Level, tiles: Tiles) {
        let (m, k) = (self.a.rows(), self.a.cols());
        // SAFETY: the caller's promise.
        if unsafe { self.compute_few_rows(level, tiles) } {
            return;
        }
        let width = self.block_width(tiles);
        let packing_len = match self.b {
            Rhs::Packed(_) => 0,
            Rhs::Plain(_) | Rhs::Compact(_) => packed_len(block_depth(k), width),
        };
        let multiply = |a: MatRef<'_, f32>, depth: Range<usize>, packing: &mut [f32], cols| {
            let b = self.block_of_b((level, tiles), &depth, &cols, packing);
            // SAFETY: the caller's promise; `a` and `b` are the blocks at `depth` and `cols`.
            unsafe { self.multiply_block(tiles, a, b, &depth, &cols) };
        };
        let gathered_len = if self.a.col_stride() == 1 { 0 } else { m * block_depth(k) };
        with_scratch(packing_len + gathered_len, |scratch| {
            let (packing, gathered) = scratch.split_at_mut(packing_len);
            if gathered.is_empty() {
                for cols in blocks(self.cols.clone(), width) {
                    for depth in blocks(0..k, block_depth(k)) {
                        multiply(self.a.slice(0..m, depth.clone()), depth, packing, cols.clone());
                    }
                }
            } else {
                for depth in blocks(0..k, block_depth(k)) {
                    let a = gather_rows(self.a.slice(0..m, depth.clone()), gathered);
                    for cols in blocks(self.cols.clone(), width) {
                        multiply(a, depth.clone(), packing, cols);
                    }
                }
            }
        });
    }

    /// Whether a lone strip reads one panel at a time, too few streams to keep memory busy.
    fn fetches_across(&self, tiles: Tiles) -> bool {
        matches!(self.b, Rhs::Packed(_))
            && (WIDE_TILE_ROWS + 1..=TILE_ROWS).contains(&self.a.rows())
            && self.a.cols() >= MIN_NARROW_DEPTH
            && tiles.panels_for_many_rows() == 1
    }

    fn block_width(&self, tiles: Tiles) -> usize {
        let (m, depth) = (self.a.rows(), block_depth(self.a.cols()));
        match self.b {
            // So narrow a block is decoded into the first-level cache.
            Rhs::Compact(_) if m <= FEW_ROWS => tiles.panels_for_many_rows() * PANEL,
            Rhs::Plain(_) | Rhs::Compact(_) => TILE_COLS,
            Rhs::Packed(_) if self.fetches_across(tiles) => GROUP * PANEL,
            Rhs::Packed(_) if m <= TILE_ROWS => (BLOCK_LEN / depth / TILE_COLS).max(1) * TILE_COLS,
            Rhs::Packed(_) if m <= FEW_ROWS && depth >= MIN_NARROW_DEPTH => {
                tiles.panels_for_many_rows() * PANEL
            }
            Rhs::Packed(_) => shared_block_width(tiles, depth),
        }
    }

    /// Finds a block of B in whole panels, packing it if need be. Also gives the distance in
    /// bytes to what should be fetched meanwhile.
    fn block_of_b(
        &self,
        (level, tiles): (Level, Tiles),
        depth: &Range<usize>,
        cols: &Range<usize>,
        packing: &mut [f32],
    ) -> (Panels, usize) {
        let m = self.a.rows();
        let panels_of = |b: PackedRef<'_>, row, col| Panels {
            start: b.tail(row, col).as_ptr(),
            row_stride: PANEL,
            panel_stride: b.rows() * PANEL,
        };
        match self.b {
            Rhs::Packed(b) => {
                let lines_to_next = if m <= WIDE_TILE_ROWS {
                    WIDE_TILE_LEAD
                } else if m <= TILE_ROWS && !self.fetches_across(tiles) {
                    STREAM_LEAD
                } else {
                    b.lines_to_next(depth, cols)
                };
                (panels_of(b, depth.start, cols.start), lines_to_next * LINE_BYTES)
            }
            Rhs::Compact(b) => {
                let panels = panels_of(decode(level, b, depth, cols, packing), 0, 0);
                let next = match cols.len() <= PANEL {
                    true => b.address(depth.end, cols.start),
                    false => b.address(0, cols.end.min(b.n - 1)),
                };
                (panels, next.wrapping_sub(panels.start.addr()))
            }
            Rhs::Plain(b)
                if m <= UNPACKED_ROWS
                    && b.col_stride() == 1
                    && cols.len().is_multiple_of(PANEL) =>
            {
                let start = b.tail(depth.start, cols.start).as_ptr();
                let panels = Panels { start, row_stride: b.row_stride(), panel_stride: PANEL };
                (panels, (STREAM_LEAD / 2 * size_of::<f32>()).wrapping_mul(b.row_stride()))
            }
            Rhs::Plain(b) => {
                let packed = pack_serial(level, b.slice(depth.clone(), cols.clone()), packing);
                (panels_of(packed, 0, 0), 0)
            }
        }
    }

    /// # Safety
    /// As for [`Self::compute_in_tiles`]. `a` must have contiguous rows of `depth.len()` values,
    /// and `b` as many rows in each of the whole panels that cover `cols`.
    pub(super) unsafe fn multiply_block(
        &self,
        tiles: Tiles,
        a: MatRef<'_, f32>,
        (b, next_block): (Panels, usize),
        depth: &Range<usize>,
        cols: &Range<usize>,
    ) {
        let (k, n) = self.b.shape();
        let Epilogue { alpha, bias, residual, activation } = self.epilogue;
        // Rows are shared out evenly, as a tile of one or two leftover rows would be slow.
        let strips = a.rows().div_ceil(TILE_ROWS);
        let (height, taller) = (a.rows() / strips, a.rows() % strips);
        // Each strip fetches its share of the next block, which keeps memory evenly busy.
        let (step, share) = if b.row_stride == PANEL {
            (LINE_BYTES.div_ceil(strips), depth.len() * LINE_BYTES / strips)
        } else {
            (b.row_stride * size_of::<f32>(), 0)
        };
        let across = self.fetches_across(tiles) && cols.len() == GROUP * PANEL;
        let mut row = 0;
        for index in 0..strips {
            let rows = height + usize::from(index < taller);
            let offset = next_block.wrapping_add(index * share);
            let prefetch = if across {
                Prefetch::across(b, offset, step, depth.len())
            } else {
                Prefetch::along(b, offset, step)
            };
            let strip = Strip {
                rows,
                cols: cols.len(),
                a: &[std::array::from_fn(|r| {
                    a.as_ptr().wrapping_add((row + r).wrapping_mul(a.row_stride()))
                })],
                depth: depth.len(),
                b,
                prefetch,
                out: self.out.wrapping_add(row * self.out_stride + cols.start),
                out_stride: self.out_stride,
                accumulate: depth.start > 0,
                finish: (depth.end == k).then(|| Finish {
                    alpha,
                    bias: bias.map(|bias| bias[cols.start..].as_ptr()),
                    residual: residual.map(|values| values[row * n + cols.start..].as_ptr()),
                    residual_stride: n,
                    activation,
                }),
            };
            // SAFETY: the caller's promise; the strip's rows and columns are inside the region.
            unsafe { tiles.run(&strip) };
            row += rows;
        }
    }
}

/// The columns in a block of B that many strips share.
pub(super) fn shared_block_width(tiles: Tiles, depth: usize) -> usize {
    // CPUs with the widest tiles also have twice the second-level cache.
    let (len, unit) = match tiles.panels_for_many_rows() {
        TILE_PANELS => (2 * BLOCK_LEN, TILE_COLS),
        _ => (BLOCK_LEN, 2 * PANEL),
    };
    (len / depth / unit).max(1) * unit
}

/// The depth of the blocks that `k` terms are summed in. They are nearly equal, because each
/// fetches as much of the next as it holds itself. It fixes the order of summation, so it must
/// depend on nothing else.
pub(super) fn block_depth(k: usize) -> usize {
    k.div_ceil(k.div_ceil(BLOCK_DEPTH)).next_multiple_of(PANEL).min(k)
}

/// Copies `a` into the front of `buffer` with contiguous rows.
fn gather_rows<'b>(a: MatRef<'_, f32>, buffer: &'b mut [f32]) -> MatRef<'b, f32> {
    let (m, k) = (a.rows(), a.cols());
    // A line's worth of columns at a time, so that the lines read serve the next rows too.
    for cols in blocks(0..k, PANEL) {
        for (row, target) in buffer.chunks_exact_mut(k).take(m).enumerate() {
            let source = a.tail(row, cols.start);
            for (col, value) in target[cols.clone()].iter_mut().enumerate() {
                *value = source[col * a.col_stride()];
            }
        }
    }
    MatRef::row_major(buffer, m, k)
}

/// Cuts `range` into pieces of `len`; the last may be shorter.
pub(crate) fn blocks(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}
