//! What an index means.

use crate::error::invalid;
use crate::{Attributes, Result, args};

/// Whether a negative index counts from the end, or is out of range.
#[derive(Clone, Copy)]
pub(super) struct Indexing {
    negative: bool,
}

impl Indexing {
    /// Reads the attribute `negative_indices`.
    pub(super) fn of(attrs: Attributes) -> Indexing {
        Indexing { negative: attrs.get("negative_indices") }
    }

    /// The position that `index` names among `size`, if any.
    #[inline]
    pub(super) fn find(self, index: i64, size: usize) -> Option<usize> {
        args::from_either_end(index, size).filter(|_| self.negative || index >= 0)
    }

    /// The position that `index` must name among `size`.
    #[inline]
    pub(super) fn resolve(self, index: i64, size: usize) -> Result<usize> {
        self.find(index, size)
            .ok_or_else(|| invalid!("index {index} is out of range for a dimension of size {size}"))
    }
}
