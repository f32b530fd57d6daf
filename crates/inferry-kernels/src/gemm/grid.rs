//! How a product is shared among threads.

use std::ops::Range;

use super::block::TILE_COLS;
use super::pack::PANEL;
use super::tile::TILE_ROWS;

/// Multiply-adds below which a task is not worth another thread: a few microseconds.
const MIN_TASK_WORK: usize = 100_000;

/// Multiply-adds that make a task long enough to hide its start with cold caches.
const AMPLE_TASK_WORK: usize = 4_000_000;

/// Weights that a task streams at least: some ten microseconds of them.
const STREAMED_TASK_WEIGHTS: usize = 150_000;

/// More tasks than threads let the others make up for a thread that is held up.
const MAX_TASKS_PER_THREAD: usize = 12;

/// How many tasks to make of `work` multiply-adds: a multiple of `threads` if there is enough.
pub(crate) fn task_count(threads: usize, work: usize) -> usize {
    if threads == 1 || work / MIN_TASK_WORK < threads {
        return (work / MIN_TASK_WORK).clamp(1, threads);
    }
    threads * (work / threads / AMPLE_TASK_WORK).clamp(1, MAX_TASKS_PER_THREAD)
}

/// Part `index` of `0..len` cut into `parts` nearly equal runs of whole `unit`s.
pub(crate) fn part(len: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    let units = len.div_ceil(unit);
    let edge = |index: usize| len.min((units / parts * index + index.min(units % parts)) * unit);
    edge(index)..edge(index + 1)
}

/// A grid of tasks over the rows and columns of an output.
pub(crate) struct Grid {
    m: usize,
    n: usize,
    row_parts: usize,
    col_parts: usize,
    col_unit: usize,
}

impl Grid {
    /// Plans an `m` x `k` x `n` product with at most `max_rows` rows in a task. It prefers to cut
    /// columns, so that each weight is fetched by one thread. `m` and `n` must not be zero.
    pub(crate) fn new(threads: usize, sizes: (usize, usize, usize), max_rows: usize) -> Self {
        Self::with_limit(threads, sizes, max_rows, MAX_TASKS_PER_THREAD)
    }

    /// Like [`Self::new`], but aims at no more than `tasks_per_thread`.
    pub(crate) fn with_limit(
        threads: usize,
        (m, k, n): (usize, usize, usize),
        max_rows: usize,
        tasks_per_thread: usize,
    ) -> Self {
        // Fewer rows than a tile take as long as a tile, since they wait for memory.
        let work = m.max(TILE_ROWS).saturating_mul(k).saturating_mul(n);
        let tasks = task_count(threads, work).min(threads.saturating_mul(tasks_per_thread));
        let mut row_parts = m.div_ceil(max_rows);
        let mut col_parts = tasks.div_ceil(row_parts);
        if !(row_parts * col_parts).is_multiple_of(threads) && tasks >= threads {
            if row_parts > 1 && row_parts.next_multiple_of(threads) <= 2 * row_parts {
                row_parts = row_parts.next_multiple_of(threads);
            } else {
                col_parts = col_parts.next_multiple_of(threads);
            }
        }
        let panels = n.div_ceil(PANEL);
        if panels < col_parts {
            (row_parts, col_parts) = (row_parts.max(tasks.div_ceil(panels)), panels);
        }
        let whole_blocks = n.is_multiple_of(col_parts * TILE_COLS) || n / col_parts > 512;
        let col_unit = if whole_blocks { TILE_COLS } else { PANEL };
        Self { m, n, row_parts: row_parts.min(m.div_ceil(TILE_ROWS)), col_parts, col_unit }
    }

    /// Plans a product of a few rows with weights that stream from memory. Its threads run at uneven
    /// speeds and a task has nothing to warm up, so there are many, each of whole pairs of panels.
    pub(crate) fn streaming(threads: usize, (m, k, n): (usize, usize, usize)) -> Option<Self> {
        let col_unit = 2 * PANEL;
        let tasks = (k.saturating_mul(n) / STREAMED_TASK_WEIGHTS).min(n / col_unit);
        let col_parts = (tasks / threads).min(MAX_TASKS_PER_THREAD) * threads;
        (m <= TILE_ROWS && threads > 1 && col_parts > threads).then_some(Self {
            m,
            n,
            row_parts: 1,
            col_parts,
            col_unit,
        })
    }

    pub(crate) fn tasks(&self) -> usize {
        self.row_parts * self.col_parts
    }

    /// The rows and columns of a task.
    pub(crate) fn task(&self, index: usize) -> (Range<usize>, Range<usize>) {
        let rows = part(self.m, TILE_ROWS, self.row_parts, index / self.col_parts);
        (rows, part(self.n, self.col_unit, self.col_parts, index % self.col_parts))
    }
}
