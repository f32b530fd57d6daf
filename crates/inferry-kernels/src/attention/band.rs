//! The keys that a query sees by its position alone, as in causal and sliding-window attention.

use std::ops::Range;

/// Hides the keys that lie too far before or after a query, as a bias of -inf would. It costs only
/// the keys that are seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    /// The first query's position among the keys, which may lie outside them.
    pub first_position: isize,
    /// How many keys before its own a query sees.
    pub before: usize,
    /// How many it sees after its own: 0 if the attention is causal.
    pub after: usize,
}

impl Band {
    /// Every query sees every key.
    pub const OPEN: Band = Band { first_position: 0, before: usize::MAX, after: usize::MAX };

    /// Which of this many `keys` a query sees.
    #[inline]
    pub fn visible(self, query: usize, keys: usize) -> Range<usize> {
        let position = self.first_position as i128 + query as i128;
        let within = |key: i128| key.clamp(0, keys as i128) as usize;
        within(position - self.before as i128)..within(position + self.after as i128 + 1)
    }

    /// The keys that any of `queries` sees, and those that all do. The second may be reversed.
    #[inline]
    pub(super) fn seen_by(self, queries: &Range<usize>, keys: usize) -> [Range<usize>; 2] {
        let (first, last) =
            (self.visible(queries.start, keys), self.visible(queries.end - 1, keys));
        [first.start..last.end, last.start..first.end]
    }
}
