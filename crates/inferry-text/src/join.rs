//! Putting strings together.

use crate::buffer::{append_separator, append_string, reserve};
use crate::error::ensure;
use crate::rows::ranges;
use crate::{Memory, Result, RowSplit, Strings, checked_splits};

/// Joins the first strings of all the lists, then the second ones, and so on.
/// A list of one string takes part in every result.
pub fn join(lists: &[&Strings], separator: &[u8], memory: &Memory) -> Result<Strings> {
    let count = lists.iter().map(|list| list.len()).find(|len| *len != 1).unwrap_or(1);
    let mut bytes =
        count.saturating_mul(lists.len().saturating_sub(1).saturating_mul(separator.len()));
    for list in lists {
        let len = list.len();
        ensure!(len == count || len == 1, "cannot join lists of {count} and {len} strings");
        bytes = bytes.saturating_add(list.bytes().len().saturating_mul(if len == 1 {
            count
        } else {
            1
        }));
    }
    let mut joined = reserve(memory, count, bytes)?;
    for index in 0..count {
        joined.push_with(|bytes| {
            for (position, list) in lists.iter().enumerate() {
                if position > 0 {
                    append_separator(bytes, separator);
                }
                append_string(bytes, list, index.min(list.len() - 1));
            }
        });
    }
    Ok(joined)
}

/// Joins the strings of each row into one.
pub fn join_rows(
    strings: &Strings,
    splits: &[impl RowSplit],
    separator: &[u8],
    memory: &Memory,
) -> Result<Strings> {
    join_ranges(strings, &checked_splits(splits, strings.len())?, separator, memory)
}

fn join_ranges(
    strings: &Strings,
    splits: &[usize],
    separator: &[u8],
    memory: &Memory,
) -> Result<Strings> {
    let bytes = strings.len().saturating_mul(separator.len()).saturating_add(strings.bytes().len());
    let mut joined = reserve(memory, splits.len() - 1, bytes)?;
    for row in ranges(splits) {
        if separator.is_empty() {
            joined.push(&strings.bytes()[strings.offsets()[row.start]..strings.offsets()[row.end]]);
            continue;
        }
        joined.push_with(|bytes| {
            for index in row.clone() {
                if index > row.start {
                    append_separator(bytes, separator);
                }
                append_string(bytes, strings, index);
            }
        });
    }
    Ok(joined)
}
