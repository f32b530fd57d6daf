//! Softmax and its logarithm over contiguous rows.
//!
//! A row that holds NaN or +inf, or nothing but -inf, comes out as NaN, as the formula gives.

use crate::reduce::sum_blocks;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch, fold_vectors, load, map_groups, map_vectors, splat};
use crate::split::{part, split_work};
use crate::{ThreadPool, math};

/// A row that is shorter would mostly wait for its own maximum, exponentials and sum in turn.
const SHORT_ROW: usize = 64;

/// Values in the short rows that take each of those steps together.
const SHORT_BLOCK: usize = 1024;

/// Which function of a row to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Softmax {
    /// e^x divided by the row's sum of e^x.
    Plain,
    /// The logarithm of that, computed without underflow.
    Log,
}

/// Writes the softmax of each run of `row_len` values in `x` to `out`.
///
/// # Panics
/// If the lengths differ, or are not a multiple of `row_len`.
pub fn softmax(pool: &ThreadPool, kind: Softmax, x: &[f32], row_len: usize, out: &mut [f32]) {
    assert_eq!(x.len(), out.len(), "input and output differ in length");
    rows(pool, kind, Some(x), row_len, out);
}

/// [`softmax`] with the result replacing the input.
pub fn softmax_in_place(pool: &ThreadPool, kind: Softmax, values: &mut [f32], row_len: usize) {
    rows(pool, kind, None, row_len, values);
}

fn rows(pool: &ThreadPool, kind: Softmax, source: Option<&[f32]>, row_len: usize, out: &mut [f32]) {
    assert!(out.len().is_multiple_of(row_len), "the last row is incomplete");
    let level = simd::level();
    split_work(pool, out, row_len, 6, |offset, out| {
        if kind == Softmax::Plain && row_len < SHORT_ROW {
            let block = SHORT_BLOCK / row_len * row_len;
            return dispatch!(level, simd => for (index, rows) in out.chunks_mut(block).enumerate() {
                short_rows(simd, part(source, offset + index * block, rows.len()), row_len, rows);
            });
        }
        dispatch!(level, simd => for (index, row) in out.chunks_exact_mut(row_len).enumerate() {
            let source = part(source, offset + index * row_len, row_len);
            match kind {
                Softmax::Plain => softmax_row(simd, source, row),
                Softmax::Log => log_softmax_row(simd, source, row),
            }
        });
    });
}

/// Writes the softmax of each row of `source` (or else of `rows`), one step for all at a time.
#[inline(always)]
fn short_rows<S: Simd>(simd: S, source: Option<&[f32]>, row_len: usize, rows: &mut [f32]) {
    if let Some(source) = source {
        rows.copy_from_slice(source);
    }
    let whole = row_len - row_len % S::f32s::LEN;
    for row in rows.chunks_exact_mut(row_len) {
        let mut most = splat(simd, f32::NEG_INFINITY);
        for at in (0..whole).step_by(S::f32s::LEN) {
            most = most.max(load(simd, row, at));
        }
        let max =
            row[whole..].iter().fold(most.reduce_max(), |max, &x| if x > max { x } else { max });
        row.iter_mut().for_each(|x| *x -= max);
    }
    let done = map_groups::<S, 4>(
        simd,
        None,
        rows,
        #[inline(always)]
        |xs| math::exp_non_positive_each(simd, xs),
    );
    map_vectors(
        simd,
        None,
        &mut rows[done..],
        0.0,
        #[inline(always)]
        |x| math::exp_non_positive(simd, x),
    );
    for row in rows.chunks_exact_mut(row_len) {
        let mut sums = splat(simd, 0.0);
        for at in (0..whole).step_by(S::f32s::LEN) {
            sums += load(simd, row, at);
        }
        let scale = row[whole..].iter().fold(sums.reduce_sum(), |sum, x| sum + x).recip();
        row.iter_mut().for_each(|x| *x *= scale);
    }
}

/// The largest value, or -inf for an empty row. Unspecified if the row holds NaN.
#[inline(always)]
pub(crate) fn row_max<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let lowest = f32::NEG_INFINITY;
    let [a, b, c, d] = fold_vectors(
        simd,
        row,
        lowest,
        lowest,
        #[inline(always)]
        |max, x| max.max(x),
    );
    a.max(b).max(c.max(d)).reduce_max()
}

/// Writes e^(x - `max`) for each x of `source` (or else of `row`) to `row`, and returns the sum.
#[inline(always)]
pub(crate) fn exp_row<S: Simd>(simd: S, source: Option<&[f32]>, row: &mut [f32], max: f32) -> f32 {
    // Summing in blocks keeps the error small over a row as long as a vocabulary.
    const BLOCK: usize = 1024;
    let mut total = 0.0;
    for (index, block) in row.chunks_mut(BLOCK).enumerate() {
        let source = part(source, index * BLOCK, block.len());
        let mut sum = splat(simd, 0.0);
        map_vectors(
            simd,
            source,
            block,
            f32::NEG_INFINITY,
            #[inline(always)]
            |x| {
                let power = math::exp_non_positive(simd, x - max);
                sum += power;
                power
            },
        );
        total += sum.reduce_sum();
    }
    total
}

/// Writes the softmax of `source` (or else of `row`) to `row`.
#[inline(always)]
pub(crate) fn softmax_row<S: Simd>(simd: S, source: Option<&[f32]>, row: &mut [f32]) {
    let max = row_max(simd, source.unwrap_or(row));
    let scale = exp_row(simd, source, row, max).recip();
    for value in row {
        *value *= scale;
    }
}

#[inline(always)]
fn log_softmax_row<S: Simd>(simd: S, source: Option<&[f32]>, row: &mut [f32]) {
    let values = source.unwrap_or(row);
    let max = row_max(simd, values);
    // The largest values' ones are counted apart, or they would swallow a tiny sum of the rest.
    let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
    let largest = sum_blocks(
        simd,
        values,
        f32::NEG_INFINITY,
        #[inline(always)]
        |count, x| count + (x - max).simd_eq(0.0).select(one, zero),
    );
    let rest = sum_blocks(
        simd,
        values,
        f32::NEG_INFINITY,
        #[inline(always)]
        |sum, x| sum + (x - max).simd_eq(0.0).select(zero, math::exp_non_positive(simd, x - max)),
    );
    let log_sum = (largest - 1.0 + rest).ln_1p() as f32;
    map_vectors(
        simd,
        source,
        row,
        0.0,
        #[inline(always)]
        |x| x - max - log_sum,
    );
}
