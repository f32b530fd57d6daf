//! Sums of chosen rows of a table, as an embedding bag needs them.

use crate::ThreadPool;
use crate::simd::{self, dispatch};
use crate::split::split_work;

/// This many rows stay in the first-level cache while their columns are summed block by block.
/// Adding up partial sums also loses less to rounding than one long chain does.
const TILE_ROWS: usize = 32;

/// Makes row `i` of `out` the sum of the rows of `table` that `rows[splits[i]..splits[i + 1]]` name.
/// The rows of both are `width` long.
///
/// # Panics
/// If a split or a row is out of range.
pub fn sum_rows(
    pool: &ThreadPool,
    table: &[f32],
    width: usize,
    rows: &[i64],
    splits: &[usize],
    out: &mut [f32],
) {
    let level = simd::level();
    split_work(pool, out, width, rows.len() / splits.len().max(1) + 1, |offset, out| {
        out.fill(0.0);
        dispatch!(level, _simd => {
            for (bag, sum) in (offset / width..).zip(out.chunks_exact_mut(width)) {
                for tile in rows[splits[bag]..splits[bag + 1]].chunks(TILE_ROWS) {
                    add_tile(table, tile, sum);
                }
            }
        })
    });
}

#[inline(always)]
fn add_tile(table: &[f32], rows: &[i64], sum: &mut [f32]) {
    let (width, mut done) = (sum.len(), 0);
    while done < width {
        done = match (width - done).next_power_of_two().max(8).min(width) {
            64.. => add_block::<64>(table, rows, done, sum),
            32.. => add_block::<32>(table, rows, done, sum),
            16.. => add_block::<16>(table, rows, done, sum),
            8.. => add_block::<8>(table, rows, done, sum),
            4.. => add_block::<4>(table, rows, done, sum),
            _ => add_block::<1>(table, rows, done, sum),
        };
    }
}

/// Sums up to `N` columns after the first `done` in registers, and returns how many are done then.
/// A block that would pass the end of the row starts earlier, and drops the columns it repeats.
#[inline(always)]
fn add_block<const N: usize>(table: &[f32], rows: &[i64], done: usize, sum: &mut [f32]) -> usize {
    let (width, start) = (sum.len(), done.min(sum.len() - N));
    let mut totals = [0.0; N];
    for &row in rows {
        let block = &table[row as usize * width + start..][..N];
        for column in 0..N {
            totals[column] += block[column];
        }
    }
    // A copy, because indexing `totals` by a variable would keep it out of the registers.
    let spilled = totals;
    for (slot, total) in sum[done..].iter_mut().zip(&spilled[done - start..]) {
        *slot += total;
    }
    start + N
}
