//! One page of keys and values, and the sums that rows of queries gather from it.

use super::paged::{PagedAttention, Task};
use super::weights::exponentiate;
use crate::math::tanh;
use crate::prefetch::prefetch;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, load, splat};

/// The tokens in a page.
pub const PAGE: usize = 64;

/// Values in a cache line, which is whole vectors of any instruction set.
const LINE: usize = 16;

/// Most rows whose sums are in registers together.
const TILE_ROWS: usize = 6;

/// How a page holds its tokens: for each head, the keys as feature x token and then the values as
/// token x feature. Both are then the right-hand sides of products as they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageLayout {
    /// The heads of keys and of values.
    pub heads: usize,
    /// The features of each.
    pub width: usize,
}

impl PageLayout {
    /// The floats in a page, or `usize::MAX` if that overflows. A new page must be zeros.
    pub fn page_len(self) -> usize {
        self.heads.saturating_mul(self.head_len())
    }

    /// Puts the key and the value of one head of the token at `position` into its page.
    pub fn store(self, page: &mut [f32], position: usize, head: usize, key: &[f32], value: &[f32]) {
        let (keys, values) = page[head * self.head_len()..].split_at_mut(PAGE * self.width);
        for (row, feature) in keys.as_chunks_mut::<PAGE>().0.iter_mut().zip(key) {
            row[position % PAGE] = *feature;
        }
        values[position % PAGE * self.padded_width()..][..self.width].copy_from_slice(value);
    }

    fn padded_width(self) -> usize {
        self.width.div_ceil(LINE).saturating_mul(LINE)
    }

    fn head_len(self) -> usize {
        self.width.saturating_add(self.padded_width()).saturating_mul(PAGE)
    }

    /// The keys and the values of one head.
    fn head(self, page: &[f32], head: usize) -> (&[f32], &[f32]) {
        page[head * self.head_len()..][..self.head_len()].split_at(PAGE * self.width)
    }
}

/// A softmax under way for some rows. Each has its weighted sum of values, and after that a line
/// with its largest score and the sum of its weights, which are relative to that score.
pub(super) struct Block<'a> {
    layout: PageLayout,
    rows: &'a mut [f32],
}

impl<'a> Block<'a> {
    pub(super) fn len(layout: PageLayout, rows: usize) -> usize {
        rows * (layout.padded_width() + LINE)
    }

    pub(super) fn new(layout: PageLayout, rows: &'a mut [f32]) -> Self {
        Block { layout, rows }
    }

    /// Starts afresh, with no keys.
    pub(super) fn clear(self) {
        for row in self.rows.chunks_exact_mut(Block::len(self.layout, 1)) {
            row.fill(0.0);
            // Unlike -inf, it can be subtracted from the score of a hidden key.
            row[self.layout.padded_width()] = f32::MIN;
        }
    }

    /// Takes in one of the task's pages. `next` is the page and the head that will be read after it.
    pub(super) fn attend(
        self,
        level: Level,
        (op, task, queries): (&PagedAttention, &Task, &[f32]),
        number: usize,
        next: (usize, usize),
    ) {
        let (layout, row_len) = (self.layout, Block::len(self.layout, 1));
        let (keys, values) = layout.head(task.sequence.page(number), task.key_head);
        let next = layout.head(task.sequence.page(next.0), next.1).0;
        let tiles = self.rows[..task.rows.len() * row_len].chunks_mut(TILE_ROWS * row_len);
        for (first_row, state) in task.rows.clone().step_by(TILE_ROWS).zip(tiles) {
            let first_key = number * PAGE;
            let tile = Tile { op, task, queries, first_row, first_key, keys, values, next };
            match state.len() / row_len {
                1 => tile.add::<1>(level, state),
                2 => tile.add::<2>(level, state),
                3 => tile.add::<3>(level, state),
                4 => tile.add::<4>(level, state),
                5 => tile.add::<5>(level, state),
                _ => tile.add::<TILE_ROWS>(level, state),
            }
        }
    }

    /// Takes in what the first `count` rows have gathered from other pages.
    pub(super) fn absorb(&mut self, other: &Block, count: usize) {
        let (width, row_len) = (self.layout.padded_width(), Block::len(self.layout, 1));
        let pairs = self.rows.chunks_exact_mut(row_len).zip(other.rows.chunks_exact(row_len));
        for (own, other) in pairs.take(count) {
            let max = own[width].max(other[width]);
            let (own_share, share) = ((own[width] - max).exp(), (other[width] - max).exp());
            for (sum, term) in own.iter_mut().zip(other) {
                *sum = *sum * own_share + term * share;
            }
            own[width] = max;
        }
    }

    /// Divides each row by the sum of its weights, into its place in `out`.
    pub(super) fn finish(&self, op: &PagedAttention, task: &Task, out: &mut [f32]) {
        let (width, row_len) = (self.layout.padded_width(), Block::len(self.layout, 1));
        for (row, state) in task.rows.clone().zip(self.rows.chunks_exact(row_len)) {
            let sink = op.sinks.map(|sinks| (sinks[op.place(task, row).1] - state[width]).exp());
            let factor = (state[width + 1] + sink.unwrap_or(0.0)).recip();
            let out = &mut out[op.offset(task, row)..][..self.layout.width];
            out.iter_mut().zip(state).for_each(|(out, sum)| *out = sum * factor);
        }
    }
}

/// A few rows of a task, and one head of a page.
struct Tile<'a> {
    op: &'a PagedAttention<'a>,
    task: &'a Task<'a>,
    queries: &'a [f32],
    first_row: usize,
    first_key: usize,
    keys: &'a [f32],
    values: &'a [f32],
    /// The keys of the page after it, to prefetch.
    next: &'a [f32],
}

impl Tile<'_> {
    #[inline(never)]
    fn add<const R: usize>(&self, level: Level, state: &mut [f32]) {
        dispatch!(level, simd => self.add_with::<_, R>(simd, state));
    }

    #[inline(always)]
    fn add_with<S: Simd, const R: usize>(&self, simd: S, state: &mut [f32]) {
        let (op, task, lanes) = (self.op, self.task, S::f32s::LEN);
        let (width, row_len) = (op.layout.padded_width(), Block::len(op.layout, 1));
        let in_page = |key: usize| key.saturating_sub(self.first_key).min(PAGE);
        let (mut visible, mut queries) = ([(0, 0); R], [&[][..]; R]);
        for r in 0..R {
            let keys = task.sequence.visible(op.place(task, self.first_row + r).0, op.window);
            visible[r] = (in_page(keys.start), in_page(keys.end));
            queries[r] = &self.queries[op.offset(task, self.first_row + r)..][..op.layout.width];
        }
        let (first, end) = (visible[0].0, visible[R - 1].1);
        if first >= end {
            return;
        }

        let mut scores = [[0.0; PAGE]; R];
        let keys = Operand { values: self.keys, stride: PAGE, ahead: self.values.as_ptr() };
        keys.add_product(simd, queries, scores.as_flattened_mut(), PAGE);
        for (r, scores) in scores.iter_mut().enumerate() {
            self.adjust(simd, self.first_row + r, visible[r], scores);
            let row = &mut state[r * row_len..][..row_len];
            // A NaN may be passed over here, since it reaches the sum anyway.
            let mut max = splat(simd, row[width]);
            for at in (0..PAGE).step_by(lanes) {
                max = load(simd, scores, at).max(max);
            }
            let max = max.reduce_max();
            if max > row[width] {
                let share = (row[width] - max).exp();
                row.iter_mut().for_each(|sum| *sum *= share);
                row[width] = max;
            }
            let [sum] = exponentiate(simd, scores, [splat(simd, max)]);
            row[width + 1] += sum.reduce_sum();
        }
        let mut weights = [&[][..]; R];
        for r in 0..R {
            weights[r] = &scores[r][first..end];
        }
        let values = &self.values[first * width..end * width];
        Operand { values, stride: width, ahead: self.next.as_ptr() }
            .add_product(simd, weights, state, row_len);
    }

    /// Scales and caps a row's scores, adds its bias, and hides all but the keys `first..end`.
    #[inline(always)]
    fn adjust<S: Simd>(
        &self,
        simd: S,
        row: usize,
        (first, end): (usize, usize),
        scores: &mut [f32; PAGE],
    ) {
        for chunk in scores.chunks_exact_mut(S::f32s::LEN) {
            let mut score = load(simd, chunk, 0) * self.op.scale;
            if let Some(cap) = self.op.softcap {
                score = tanh(simd, score / cap) * cap;
            }
            score.store_slice(chunk);
        }
        if let Some((bias, steps)) = self.task.sequence.bias.filter(|_| first < end) {
            let (query, head) = self.op.place(self.task, row);
            let bias = &bias[head * steps[0] + query * steps[1] + self.first_key..][first..end];
            scores[first..end].iter_mut().zip(bias).for_each(|(score, bias)| *score += bias);
        }
        if (first, end) != (0, PAGE) {
            scores[..first].fill(f32::NEG_INFINITY);
            scores[end..].fill(f32::NEG_INFINITY);
        }
    }
}

/// The right-hand side of a product: rows of `stride` values, which are whole lines.
#[derive(Clone, Copy)]
struct Operand<'a> {
    values: &'a [f32],
    stride: usize,
    /// What will be read next, of about the same size.
    ahead: *const f32,
}

impl Operand<'_> {
    /// Adds the product of `rows` and this to `out`, whose rows lie `out_stride` apart.
    #[inline(always)]
    fn add_product<S: Simd, const R: usize>(
        self,
        simd: S,
        rows: [&[f32]; R],
        out: &mut [f32],
        out_stride: usize,
    ) {
        let (lanes, mut col) = (S::f32s::LEN, 0);
        // Only AVX-512 has the registers for 24 sums.
        while (lanes == LINE || R <= 2) && col + 4 * lanes <= self.stride {
            self.add_columns::<S, R, 4>(simd, rows, col, out, out_stride);
            col += 4 * lanes;
        }
        while col + 2 * lanes <= self.stride {
            self.add_columns::<S, R, 2>(simd, rows, col, out, out_stride);
            col += 2 * lanes;
        }
        if col < self.stride {
            self.add_columns::<S, R, 1>(simd, rows, col, out, out_stride);
        }
    }

    #[inline(always)]
    fn add_columns<S: Simd, const R: usize, const N: usize>(
        self,
        simd: S,
        rows: [&[f32]; R],
        col: usize,
        out: &mut [f32],
        out_stride: usize,
    ) {
        let (lanes, depth) = (S::f32s::LEN, rows[0].len());
        assert!(rows.iter().all(|row| row.len() == depth));
        assert!(depth * self.stride <= self.values.len() && col + N * lanes <= self.stride);
        // Whole rows are read in the order of addresses, which the hardware fetches best by itself.
        let prefetches = N * lanes < self.stride;
        let mut sums = [[splat(simd, 0.0); N]; R];
        for index in 0..depth {
            let mut line = [splat(simd, 0.0); N];
            for (n, vector) in line.iter_mut().enumerate() {
                let at = index * self.stride + col + n * lanes;
                // SAFETY: the assertions above put this vector within the values.
                *vector = unsafe { S::f32s::read(simd, self.values.as_ptr().add(at)) };
                if prefetches && (n * lanes).is_multiple_of(LINE) {
                    // In the order of addresses, whichever columns these are.
                    prefetch(self.ahead.wrapping_add(col * depth + (index * N + n) * lanes));
                }
            }
            for r in 0..R {
                // SAFETY: every row has `depth` values.
                let factor = splat(simd, unsafe { *rows[r].get_unchecked(index) });
                for n in 0..N {
                    sums[r][n] = line[n].mul_add(factor, sums[r][n]);
                }
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            let out = &mut out[r * out_stride + col..][..N * lanes];
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(lanes)) {
                (*sum + load(simd, out, 0)).store_slice(out);
            }
        }
    }
}
