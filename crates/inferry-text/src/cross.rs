//! Feature crosses: for each row, every way to pick one value from each column.

use crate::buffer::{append_separator, append_string, reserve};
use crate::error::ensure;
use crate::hash::combine;
use crate::rows::ranges;
use crate::{Memory, Result, Rows, checked_splits};

/// Each row's combinations, joined by `separator`. The last column varies fastest.
pub fn cross_strings(columns: &[Rows], separator: &[u8], memory: &Memory) -> Result<Rows> {
    let layout = Layout::new(columns.iter().map(|c| (&c.splits[..], c.values.len())), memory)?;
    let mut bytes = layout.len().saturating_mul(separator.len().saturating_mul(columns.len() - 1));
    for (row, count) in ranges(&layout.splits).map(|range| range.len()).enumerate() {
        for column in columns.iter().filter(|_| count > 0) {
            let once: usize = column.row(row).map(<[u8]>::len).sum();
            bytes = bytes.saturating_add(once.saturating_mul(count / column.row(row).len()));
        }
    }
    let mut values = reserve(memory, layout.len(), bytes)?;
    layout.for_each(|picks| {
        values.push_with(|bytes| {
            for (position, (column, &pick)) in columns.iter().zip(picks).enumerate() {
                if position > 0 {
                    append_separator(bytes, separator);
                }
                append_string(bytes, &column.values, pick);
            }
        });
    });
    Ok(Rows { values, splits: layout.splits })
}

/// One hash for each of a row's combinations of hashes, folded from `seed`, or without one from
/// the first column's. The last column varies fastest.
pub fn cross_hashes(
    columns: &[Rows<Vec<u64>>],
    seed: Option<u64>,
    memory: &Memory,
) -> Result<Rows<Vec<u64>>> {
    let layout = Layout::new(columns.iter().map(|c| (&c.splits[..], c.values.len())), memory)?;
    let mut values = Vec::with_capacity(layout.len());
    layout.for_each(|picks| {
        let hashes = columns.iter().zip(picks).map(|(column, &pick)| column.values[pick]);
        values.extend(seed.into_iter().chain(hashes).reduce(combine));
    });
    Ok(Rows { values, splits: layout.splits })
}

/// The rows of each column, and of their cross.
struct Layout {
    columns: Vec<Vec<usize>>,
    splits: Vec<usize>,
}

impl Layout {
    fn new<'a>(
        columns: impl Iterator<Item = (&'a [usize], usize)>,
        memory: &Memory,
    ) -> Result<Layout> {
        let columns: Vec<_> =
            columns.map(|(splits, len)| checked_splits(splits, len)).collect::<Result<_>>()?;
        ensure!(!columns.is_empty(), "a cross needs at least one column");
        let rows = columns[0].len() - 1;
        for other in columns.iter().map(|splits| splits.len() - 1) {
            ensure!(other == rows, "cannot cross columns of {rows} and {other} rows");
        }
        let mut splits = vec![0usize];
        for row in 0..rows {
            let lens = columns.iter().map(|splits| splits[row + 1] - splits[row]);
            splits.push(splits[row].saturating_add(lens.fold(1, usize::saturating_mul)));
        }
        memory.check(splits[rows], size_of::<u64>())?;
        Ok(Layout { columns, splits })
    }

    fn len(&self) -> usize {
        self.splits[self.splits.len() - 1]
    }

    /// Visits each combination as the position of a value in each column.
    fn for_each(&self, mut visit: impl FnMut(&[usize])) {
        let mut picks = Vec::new();
        for (row, combinations) in ranges(&self.splits).enumerate() {
            picks.clear();
            picks.extend(self.columns.iter().map(|splits| splits[row]));
            for _ in combinations {
                visit(&picks);
                for (pick, splits) in picks.iter_mut().zip(&self.columns).rev() {
                    *pick += 1;
                    if *pick < splits[row + 1] {
                        break;
                    }
                    *pick = splits[row];
                }
            }
        }
    }
}
