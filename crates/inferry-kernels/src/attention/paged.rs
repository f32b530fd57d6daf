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

/// From so many pages on, a task takes all the heads of its pages, which lie one after the other.
/// Memory serves such long runs faster than the short one of a single head.
const BUNDLED_PAGES: usize = 16;

/// Most parts of a sequence for each thread. Several let one thread make up for another.
const PARTS_PER_THREAD: usize = 4;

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

/// Tasks in the order of rows, parts of their pages, and members of a bundle.
struct Schedule<'a> {
    tasks: Vec<Task<'a>>,
    parts: usize,
    /// How many tasks in a row have the same pages, and go through them together.
    bundle: usize,
    /// Whether they are worth several threads.
    is_shared: bool,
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
        let Schedule { tasks, parts, bundle, is_shared } = self.schedule(pool.threads(), sequences);
        let most_rows = tasks.iter().map(|task| task.rows.len()).max().unwrap_or(0);
        let block_len = Block::len(self.layout, most_rows);
        with_scratch(tasks.len() * block_len, |blocks| {
            let serial = ThreadPool::serial();
            let pool = if is_shared { pool } else { &serial };
            pool.for_each_chunk(blocks, bundle * block_len, |at, blocks| {
                self.attend(&tasks[at / block_len..][..bundle], queries, blocks);
            });
            let count = parts * bundle;
            for (tasks, blocks) in tasks.chunks(count).zip(blocks.chunks_mut(count * block_len)) {
                for (member, task) in tasks[..bundle].iter().enumerate() {
                    let own = blocks.chunks_mut(block_len).skip(member).step_by(bundle);
                    let mut own = own.map(|it| Block::new(self.layout, it));
                    let mut whole = own.next().expect("a task has at least one part");
                    own.for_each(|block| whole.absorb(&block, task.rows.len()));
                    whole.finish(self, task, out);
                }
            }
        });
    }

    /// Runs a bundle of tasks, each of which has one of the `blocks`.
    fn attend(&self, bundle: &[Task<'_>], queries: &[f32], blocks: &mut [f32]) {
        let (level, pages, block_len) =
            (crate::simd::level(), &bundle[0].pages, blocks.len() / bundle.len());
        Block::new(self.layout, blocks).clear();
        for page in pages.clone() {
            for (member, block) in blocks.chunks_mut(block_len).enumerate() {
                let next = match bundle.get(member + 1) {
                    Some(next) => (page, next.key_head),
                    None => ((page + 1).min(pages.end - 1), bundle[0].key_head),
                };
                Block::new(self.layout, block).attend(
                    level,
                    (self, &bundle[member], queries),
                    page,
                    next,
                );
            }
        }
    }

    fn schedule<'a>(&self, threads: usize, sequences: &'a [PagedSequence<'a>]) -> Schedule<'a> {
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
        let pages = whole.iter().map(|task| task.pages.len()).max().unwrap_or(0);
        let has_one_block = |it: &PagedSequence| it.query_count() * self.group_size <= BLOCK_ROWS;
        let is_bundled = pages >= BUNDLED_PAGES && sequences.iter().all(has_one_block);
        let bundle = if is_bundled { self.layout.heads } else { 1 };
        let count = whole.len() / bundle;
        let parts = match is_shared && count < 8 * threads {
            true if is_bundled => threads * (pages / BUNDLED_PAGES).min(PARTS_PER_THREAD),
            true if !count.is_multiple_of(threads) => threads,
            _ => return Schedule { tasks: whole, parts: 1, bundle, is_shared },
        };
        let mut tasks = Vec::with_capacity(whole.len() * parts);
        for (members, index) in
            whole.chunks(bundle).flat_map(|it| (0..parts).map(move |at| (it, at)))
        {
            tasks.extend(members.iter().map(|task| {
                let own = part(task.pages.len(), 1, parts, index);
                let pages = task.pages.start + own.start..task.pages.start + own.end;
                Task { rows: task.rows.clone(), pages, ..*task }
            }));
        }
        Schedule { tasks, parts, bundle, is_shared }
    }
}
