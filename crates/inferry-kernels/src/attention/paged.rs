//! Causal attention over keys and values that lie in pages, as a decoder keeps them.
//!
//! The queries of all heads that share a head of keys are the rows of one product, so each key is
//! read once for them. Pages are taken in turn with a running softmax, and no mask is built.

use std::ops::Range;

use super::page::{Block, PAGE, PageLayout};
use crate::ThreadPool;
use crate::gemm::{part, task_count};
use crate::scratch::with_scratch;

/// Most rows that go through the pages together. Their sums stay in the first-level cache.
const BLOCK_ROWS: usize = 48;

/// Reading a key and its value from memory takes as long as the arithmetic of this many rows.
const READING_ROWS: usize = 6;

/// What the sequences of one call have in common.
#[derive(Clone, Copy, Debug)]
pub struct PagedAttention<'a> {
    /// How the keys and values lie in a page.
    pub layout: PageLayout,
    /// How many heads of queries share each head of keys.
    pub group_size: usize,
    /// Multiplies the scores.
    pub scale: f32,
    /// If given, a score `s` becomes `softcap * tanh(s / softcap)`.
    pub softcap: Option<f32>,
    /// How many keys a query sees at most, its own included. At least 1.
    pub window: usize,
    /// For each head of queries, the score of one more key, whose value is zeros.
    pub sinks: Option<&'a [f32]>,
}

/// The keys of one sequence, and its new tokens.
#[derive(Clone, Copy, Debug)]
pub struct PagedSequence<'a> {
    /// The last pages of the sequence, as far back as its queries see.
    pub pages: &'a [&'a [f32]],
    /// How many keys it has had, the new tokens' included.
    pub keys: usize,
    /// The positions of its queries. One beyond the last key sees what that key's query does.
    pub queries: (usize, usize),
    /// Added to the scores, with its steps for a head and for a query. Keys are contiguous.
    pub bias: Option<(&'a [f32], [usize; 2])>,
}

impl PagedSequence<'_> {
    fn query_count(&self) -> usize {
        self.queries.1 - self.queries.0
    }

    /// The keys that its query of this index sees.
    pub(super) fn visible(&self, query: usize, window: usize) -> Range<usize> {
        let end = self.keys.min(self.queries.0 + query + 1);
        end.saturating_sub(window)..end
    }

    /// The page with this number, counted from the start of the sequence.
    pub(super) fn page(&self, number: usize) -> &[f32] {
        self.pages[number + self.pages.len() - self.keys.div_ceil(PAGE)]
    }
}

/// Some rows of one head of keys, with some of the pages that they see.
pub(super) struct Task<'a> {
    pub(super) sequence: &'a PagedSequence<'a>,
    /// Where the sequence's tokens start among all.
    pub(super) first_token: usize,
    pub(super) key_head: usize,
    /// A row is a query and a head of its group, and the head changes fastest.
    pub(super) rows: Range<usize>,
    pub(super) pages: Range<usize>,
}

impl PagedAttention<'_> {
    /// The index among its sequence's queries, and the head, of a task's row.
    pub(super) fn place(&self, task: &Task<'_>, row: usize) -> (usize, usize) {
        (row / self.group_size, task.key_head * self.group_size + row % self.group_size)
    }

    /// Where a task's row starts in the queries and in the output.
    pub(super) fn offset(&self, task: &Task<'_>, row: usize) -> usize {
        let ((query, head), heads) = (self.place(task, row), self.layout.heads * self.group_size);
        ((task.first_token + query) * heads + head) * self.layout.width
    }

    /// Writes the attention of each query to `out`. Both are token x head x feature, with the
    /// sequences' tokens one after the other.
    ///
    /// # Panics
    /// If sizes disagree, or a query sees a key that is in none of the pages.
    pub fn run(
        &self,
        pool: &ThreadPool,
        sequences: &[PagedSequence<'_>],
        queries: &[f32],
        out: &mut [f32],
    ) {
        let tokens: usize = sequences.iter().map(PagedSequence::query_count).sum();
        let len = tokens * self.layout.heads * self.group_size * self.layout.width;
        assert!(queries.len() == len && out.len() == len, "expected {len} values of queries");
        if len == 0 {
            return;
        }
        let (tasks, parts, is_shared) = self.tasks(pool.threads(), sequences);
        let most_rows = tasks.iter().map(|task| task.rows.len()).max().unwrap_or(0);
        let (block_len, level) = (Block::len(self.layout, most_rows), crate::simd::level());
        with_scratch(tasks.len() * block_len, |blocks| {
            let serial = ThreadPool::serial();
            let pool = if is_shared { pool } else { &serial };
            pool.for_each_chunk(blocks, block_len, |at, block| {
                Block::new(self.layout, block).attend(level, self, &tasks[at / block_len], queries);
            });
            for (tasks, blocks) in tasks.chunks(parts).zip(blocks.chunks_mut(parts * block_len)) {
                let mut blocks = blocks.chunks_mut(block_len).map(|it| Block::new(self.layout, it));
                let mut whole = blocks.next().expect("a run of tasks is not empty");
                blocks.for_each(|block| whole.absorb(&block, tasks[0].rows.len()));
                whole.finish(self, &tasks[0], out);
            }
        });
    }

    /// The tasks, how many in a row have the same rows, and whether they are worth several threads.
    fn tasks<'a>(
        &self,
        threads: usize,
        sequences: &'a [PagedSequence<'a>],
    ) -> (Vec<Task<'a>>, usize, bool) {
        let (mut whole, mut first_token, mut work) = (Vec::new(), 0, 0);
        for sequence in sequences {
            let row_count = sequence.query_count() * self.group_size;
            for key_head in 0..self.layout.heads {
                // The rows that see most come first, so that the threads end together.
                for first in (0..row_count).step_by(BLOCK_ROWS).rev() {
                    let rows = first..row_count.min(first + BLOCK_ROWS);
                    let visible = |row| sequence.visible(row / self.group_size, self.window);
                    let keys = visible(rows.start).start..visible(rows.end - 1).end;
                    work += keys.len() * rows.len().max(READING_ROWS) * 2 * self.layout.width;
                    let pages = keys.start / PAGE..keys.end.div_ceil(PAGE);
                    whole.push(Task { sequence, first_token, key_head, rows, pages });
                }
            }
            first_token += sequence.query_count();
        }
        let is_shared = task_count(threads, work) > 1;
        let is_even = whole.len().is_multiple_of(threads) || whole.len() >= 8 * threads;
        if is_even || !is_shared {
            return (whole, 1, is_shared);
        }
        let split = whole.iter().flat_map(|task| {
            (0..threads).map(move |index| {
                let own = part(task.pages.len(), 1, threads, index);
                let pages = task.pages.start + own.start..task.pages.start + own.end;
                Task { rows: task.rows.clone(), pages, ..*task }
            })
        });
        (split.collect(), threads, true)
    }
}
