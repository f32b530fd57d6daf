//! Rows of different lengths.

use std::fmt::Display;
use std::ops::Range;

use crate::error::ensure;
use crate::{Result, Strings, TextError};

/// Rows of different lengths, stored end to end: a ragged pair of values and splits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows<T = Strings> {
    /// The values of all rows.
    pub values: T,
    /// Row `i` is the values from `splits[i]` up to `splits[i + 1]`.
    pub splits: Vec<usize>,
}

impl Rows {
    /// The strings of one row. Panics if there is no such row.
    pub fn row(&self, index: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        (self.splits[index]..self.splits[index + 1]).map(|position| &self.values[position])
    }
}

impl<T> Rows<Vec<T>> {
    /// The values of one row. Panics if there is no such row.
    pub fn row(&self, index: usize) -> &[T] {
        &self.values[self.splits[index]..self.splits[index + 1]]
    }
}

/// An integer type that row splits can have, such as `i32`, `i64` or `usize`.
pub trait RowSplit: Copy + Display + TryInto<usize> {}

impl<T: Copy + Display + TryInto<usize>> RowSplit for T {}

/// Checks that `splits` start at 0, never decrease and end at `len`, and converts them.
pub fn checked_splits(splits: &[impl RowSplit], len: usize) -> Result<Vec<usize>> {
    let convert = |&split| {
        let position = TryInto::<usize>::try_into(split).ok().filter(|position| *position <= len);
        position.ok_or_else(|| {
            TextError::Argument(format!("the splits must lie from 0 to {len}, found {split}"))
        })
    };
    let splits: Vec<usize> = splits.iter().map(convert).collect::<Result<_>>()?;
    ensure!(!splits.is_empty(), "the splits are empty, but must start with 0");
    let (first, last) = (splits[0], splits[splits.len() - 1]);
    ensure!(first == 0, "the first split must be 0, found {first}");
    for Range { start, end } in ranges(&splits) {
        ensure!(start <= end, "the splits must not decrease, found {end} after {start}");
    }
    ensure!(last == len, "the last split must be the number of values, {len}, found {last}");
    Ok(splits)
}

/// The positions of each row's values.
pub(crate) fn ranges(splits: &[usize]) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    splits.windows(2).map(|pair| pair[0]..pair[1])
}
