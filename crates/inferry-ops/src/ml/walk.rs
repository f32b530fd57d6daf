//! Walks down trees, several walks at a time and with no jump that depends on a feature.
//!
//! A single walk waits for each load, and the processor guesses half of its turns wrongly. Here a
//! turn is an addition, and independent walks fill each other's waits.

use std::array;
use std::ops::Range;

/// The walks taken together: as many as leave their positions in registers.
pub(super) const LANES: usize = 8;

/// The steps between checks for whether all walks have ended.
const STEPS_PER_CHECK: u32 = 3;

/// The trees that a block of rows passes through at a time. At depth 6 they fill half of an L1 cache.
const BLOCK_TREES: usize = 8;

/// The most keys in a block of rows, which take 128 KiB of the L2 cache.
const BLOCK_KEYS: usize = 1 << 14;

/// The most rows in a block: enough that fetching the trees costs little beside walking them.
const BLOCK_ROWS: usize = 512;

/// An integer that is ordered as the number it stands for. No number has the least or the greatest.
pub(super) type Key = u64;

/// The key of a number that is not NaN.
#[inline]
pub(super) fn key(number: f64) -> Key {
    // The addition turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// A feature as nodes read it. Where NaN goes is decided here, so that they need not ask.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Column {
    pub(super) feature: u32,
    /// The key of NaN: the least or the greatest.
    pub(super) missing: Key,
}

impl Column {
    #[inline]
    fn key_in(self, row: &[f64]) -> Key {
        let number = row[self.feature as usize];
        if number.is_nan() { self.missing } else { key(number) }
    }
}

/// Leads to the node after `next` if the column's key is above `cut`, and otherwise to `next`.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) cut: Key,
    pub(super) column: u32,
    pub(super) next: u32,
}

impl Node {
    /// A leaf leads to itself, so a walk that has ended can go on beside the others.
    pub(super) fn leaf(position: u32) -> Node {
        Node { cut: Key::MAX, column: 0, next: position }
    }
}

/// What a leaf gives to one target.
#[derive(Clone, Copy)]
pub(super) struct Vote {
    pub(super) target: usize,
    pub(super) weight: f64,
}

/// Trees in the form in which they are walked.
pub(super) struct Walker {
    pub(super) columns: Vec<Column>,
    /// The most steps from each tree's root to a leaf.
    pub(super) depths: Vec<u32>,
    /// The roots, and then pairs of siblings.
    pub(super) nodes: Vec<Node>,
    /// For each node, which of `votes` are its own.
    pub(super) node_votes: Vec<Range<u32>>,
    pub(super) votes: Vec<Vote>,
}

impl Walker {
    pub(super) fn trees(&self) -> usize {
        self.depths.len()
    }

    /// Joins the votes for each row into its scores. The rows have `width` features each, and
    /// their scores start `stride` apart.
    ///
    /// Votes are joined in the order of the trees, so a result does not depend on the other rows.
    pub(super) fn fold(
        &self,
        (rows, width): (&[f64], usize),
        (scores, stride): (&mut [f64], usize),
        join: impl Fn(f64, f64) -> f64 + Copy,
    ) {
        let row = |at: usize| &rows[at * width..][..width];
        let in_groups = scores.len() / stride / LANES * LANES;
        let (grouped, rest) = scores.split_at_mut(in_groups * stride);

        let groups = (BLOCK_KEYS / LANES / self.columns.len().max(1)).clamp(1, BLOCK_ROWS / LANES);
        let block = groups * LANES;
        let mut keys = Vec::new();
        for (scores, start) in grouped.chunks_mut(block * stride).zip((0..).step_by(block)) {
            keys.clear();
            for first in (start..start + scores.len() / stride).step_by(LANES) {
                let group: [_; LANES] = array::from_fn(|lane| row(first + lane));
                keys.extend(self.columns.iter().map(|column| group.map(|row| column.key_in(row))));
            }
            self.fold_block(&keys, scores, stride, join);
        }

        let mut keys = Vec::new();
        for (scores, at) in rest.chunks_exact_mut(stride).zip(in_groups..) {
            keys.clear();
            keys.extend(self.columns.iter().map(|column| column.key_in(row(at))));
            self.fold_row(&keys, scores, join);
        }
    }

    /// Takes groups of rows down one tree at a time, with a row in each lane.
    fn fold_block(
        &self,
        keys: &[[Key; LANES]],
        scores: &mut [f64],
        stride: usize,
        join: impl Fn(f64, f64) -> f64 + Copy,
    ) {
        let columns = self.columns.len();
        for (depths, first) in self.depths.chunks(BLOCK_TREES).zip((0..).step_by(BLOCK_TREES)) {
            for (group, scores) in scores.chunks_exact_mut(LANES * stride).enumerate() {
                let keys = &keys[group * columns..][..columns];
                for (&depth, root) in depths.iter().zip(first..) {
                    let leaves = self.walk([root; LANES], depth, |lane, column| keys[column][lane]);
                    for (lane, leaf) in leaves.into_iter().enumerate() {
                        self.vote(leaf, &mut scores[lane * stride..], join);
                    }
                }
            }
        }
    }

    /// Takes one row down the trees, with a tree in each lane.
    fn fold_row(&self, keys: &[Key], scores: &mut [f64], join: impl Fn(f64, f64) -> f64 + Copy) {
        for (depths, first) in self.depths.chunks(LANES).zip((0..).step_by(LANES)) {
            let roots = array::from_fn(|lane| first + lane.min(depths.len() - 1));
            let depth = depths.iter().copied().max().unwrap_or(0);
            for &leaf in &self.walk(roots, depth, |_, column| keys[column])[..depths.len()] {
                self.vote(leaf, scores, join);
            }
        }
    }

    /// The leaves that walks of at most `depth` steps reach. `key` is given a lane and a column.
    #[inline(always)]
    fn walk(
        &self,
        mut positions: [usize; LANES],
        depth: u32,
        key: impl Fn(usize, usize) -> Key,
    ) -> [usize; LANES] {
        let nodes = &self.nodes[..];
        let is_leaf = |at: usize| nodes[at].next as usize == at;
        for steps_left in (0..depth).rev() {
            for (lane, at) in positions.iter_mut().enumerate() {
                let Node { cut, column, next } = nodes[*at];
                *at = next as usize + usize::from(key(lane, column as usize) > cut);
            }
            // Near the bottom, a check would cost more than it could save.
            if steps_left > STEPS_PER_CHECK
                && steps_left % STEPS_PER_CHECK == 0
                && positions.iter().fold(true, |all, &at| all & is_leaf(at))
            {
                break;
            }
        }
        positions
    }

    #[inline(always)]
    fn vote(&self, leaf: usize, scores: &mut [f64], join: impl Fn(f64, f64) -> f64) {
        let Range { start, end } = self.node_votes[leaf];
        for &Vote { target, weight } in &self.votes[start as usize..end as usize] {
            scores[target] = join(scores[target], weight);
        }
    }
}
