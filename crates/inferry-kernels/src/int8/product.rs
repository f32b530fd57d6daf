//! A product of bytes, cut into tasks and into blocks that fit the caches.

use std::ops::Range;

use super::output::Writer;
use super::pack::{PackedRef, panel_len};
use super::tile::{Strip, Tiles};
use crate::ThreadPool;
use crate::gemm::{Grid, PANEL, blocks};
use crate::scratch::with_scratch;
use crate::simd;

/// Bytes of A in a task: a quarter of a second-level cache, unless the rows are very long.
const TASK_BYTES: usize = 1 << 17;

/// The limits on a task's rows: enough to pay for fetching B, and few enough to share out.
const TASK_ROWS: (usize, usize) = (96, 288);

/// Bytes in a block of B, which stays in the second-level cache along with A and the next block.
const BLOCK_BYTES: usize = 1 << 16;

/// Each task packs its rows of A, so tasks are few, and differ in rows where there are enough.
const TASKS_PER_THREAD: usize = 2;
const FEWEST_ROWS: usize = 48;

/// Sums that are finished together: enough to spread the cost of starting on each panel, and few
/// enough for the first-level cache.
const FINISHED_SUMS: usize = 3072;

/// Packs some rows of A into strips.
type Fill<'a> = dyn Fn(Tiles, Range<usize>, &mut [i32]) + Sync + 'a;

/// `rows` rows of A times `b`, as the columns of `out` from `first_col` on.
pub(super) struct Product<'a> {
    pub rows: usize,
    pub fill: &'a Fill<'a>,
    pub b: PackedRef<'a>,
    pub out: &'a Writer<'a>,
    pub first_col: usize,
}

impl Product<'_> {
    /// # Safety
    /// The output must have those rows and columns, and nobody else may use them.
    pub(super) unsafe fn compute(&self, pool: &ThreadPool) {
        let (m, k, n) = (self.rows, self.b.rows(), self.b.cols());
        if m == 0 || n == 0 {
            return;
        }
        let tiles = Tiles::choose(simd::level(), self.b);
        let max_rows = (TASK_BYTES / k.max(1)).clamp(TASK_ROWS.0, TASK_ROWS.1);
        let share = m.div_ceil(TASKS_PER_THREAD * pool.threads()).max(FEWEST_ROWS);
        let max_rows = if pool.threads() > 1 { max_rows.min(share) } else { max_rows };
        let grid = Grid::with_limit(pool.threads(), (m, k, n), max_rows, TASKS_PER_THREAD);
        pool.run(grid.tasks(), |task| {
            let (rows, cols) = grid.task(task);
            // SAFETY: the caller's promise, and the grid gives each output to one task.
            unsafe { self.compute_region(tiles, rows, cols) };
        });
    }

    /// # Safety
    /// As for [`Self::compute`].
    unsafe fn compute_region(&self, tiles: Tiles, rows: Range<usize>, cols: Range<usize>) {
        let (b, height) = (self.b, tiles.rows());
        let (strips, strip_len) = (rows.len().div_ceil(height), tiles.strip_len(b.rows()));
        let pair_bytes = 2 * size_of::<i32>() * panel_len(b.rows());
        let pairs = match strips {
            // A lone strip reads each weight once, so only its sums need to stay in cache.
            1 => FINISHED_SUMS / (2 * PANEL * rows.len()),
            _ => BLOCK_BYTES / pair_bytes,
        };
        let width = pairs.max(1) * 2 * PANEL;
        let widest = width.min(cols.len().next_multiple_of(PANEL));
        let band_strips = (FINISHED_SUMS / (height * widest)).max(1);
        let sums_len = band_strips * height * widest;
        with_scratch(sums_len + strips * strip_len, |scratch| {
            let (sums, packed_a) = bytemuck::cast_slice_mut(scratch).split_at_mut(sums_len);
            (self.fill)(tiles, rows.clone(), packed_a);
            for cols in blocks(cols, width) {
                let (panel_count, own) = (
                    cols.len().div_ceil(PANEL),
                    self.first_col + cols.start..self.first_col + cols.end,
                );
                let (panels, next) = (b.panels(cols.clone()), b.panels_after(&cols));
                let mut parts = packed_a.chunks(strip_len);
                let (first_row, words_per_row) = (rows.start, next.len() / rows.len());
                for band in blocks(rows.clone(), band_strips * height) {
                    if strips == 1 {
                        self.out.prefetch_residual(band.clone(), own.clone());
                    }
                    for (rows, a) in blocks(band.clone(), height).zip(&mut parts) {
                        let share = &next[(rows.start - first_row) * words_per_row..]
                            [..rows.len() * words_per_row];
                        let strip = Strip {
                            a,
                            rows: rows.len(),
                            panels,
                            panel_count,
                            next: (strips > 1).then_some(share),
                            depth: b.rows(),
                            has_own_terms: b.has_zero_points()
                                || a[..rows.len()].iter().any(|zero| *zero != a[0]),
                        };
                        tiles.run(
                            &strip,
                            &mut sums[(rows.start - band.start) * panel_count * PANEL..],
                        );
                    }
                    let sums = &mut sums[..band.len() * panel_count * PANEL];
                    // SAFETY: the caller's promise.
                    unsafe { self.out.write(band.start, own.clone(), sums) };
                }
            }
        });
    }
}
