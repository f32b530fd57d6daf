//! Sums, maxima and minima along one axis.

use crate::ThreadPool;
use crate::binary::{maximum, minimum};
use crate::simd::prelude::*;
use crate::simd::{self, dispatch, fold_vectors, load, splat};
use crate::split::split_work;

/// How values are combined. Any NaN makes the result NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The sum; 0 for no values.
    Sum,
    /// The largest value; -inf for no values.
    Max,
    /// The smallest value; +inf for no values.
    Min,
}

impl Reduction {
    fn identity(self) -> f32 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }
}

/// Additions into one `f32` before it is emptied into a wider total, which bounds rounding error.
const CHAIN: usize = 64;
/// The columns reduced together: their partial results stay in the L1 cache.
const STRIP: usize = 512;

/// Reduces the middle axis of `x`, seen as `[outer, len, inner]`, into `out`, seen as `[outer, inner]`.
///
/// With `inner` = 1 this reduces rows; otherwise, the columns of `outer` matrices.
///
/// # Panics
/// If the lengths do not fit those shapes.
pub fn reduce(
    pool: &ThreadPool,
    reduction: Reduction,
    x: &[f32],
    len: usize,
    inner: usize,
    out: &mut [f32],
) {
    assert!(
        out.len().is_multiple_of(inner) && out.len().checked_mul(len) == Some(x.len()),
        "the lengths do not fit the shape"
    );
    if len == 0 {
        return out.fill(reduction.identity());
    }
    let level = simd::level();
    split_work(pool, out, 1, len, |offset, out| {
        if inner == 1 {
            let rows = x[offset * len..].chunks_exact(len);
            dispatch!(level, simd => for (out, row) in out.iter_mut().zip(rows) {
                *out = reduce_row(simd, reduction, row);
            });
        } else {
            dispatch!(level, simd => reduce_columns(simd, reduction, x, len, inner, offset, out));
        }
    });
}

/// Adds up what `step` accumulates over `values`. `step` must add nothing for `padding`.
#[inline(always)]
pub(crate) fn sum_blocks<S: Simd>(
    simd: S,
    values: &[f32],
    padding: f32,
    step: impl Fn(S::f32s, S::f32s) -> S::f32s + Copy,
) -> f64 {
    let mut total = 0.0;
    for block in values.chunks(CHAIN * 4 * S::f32s::LEN) {
        let [a, b, c, d] = fold_vectors(simd, block, 0.0, padding, step);
        total += f64::from(((a + b) + (c + d)).reduce_sum());
    }
    total
}

#[inline(always)]
fn reduce_row<S: Simd>(simd: S, reduction: Reduction, row: &[f32]) -> f32 {
    if reduction == Reduction::Sum {
        return sum_blocks(
            simd,
            row,
            0.0,
            #[inline(always)]
            |sum, x| sum + x,
        ) as f32;
    }
    // The minimum is the negated maximum of the negated values.
    let sign = if reduction == Reduction::Max { 1.0 } else { -1.0 };
    let maxima = fold_vectors(
        simd,
        row,
        f32::NEG_INFINITY,
        reduction.identity(),
        #[inline(always)]
        |max, x| {
            let x = x * sign;
            (x.simd_gt(max) | x.is_nan()).select(x, max)
        },
    );
    let mut max = splat(simd, f32::NEG_INFINITY);
    for partial in maxima {
        if partial.is_nan().to_bitmask() != 0 {
            return f32::NAN;
        }
        max = max.max(partial);
    }
    max.reduce_max() * sign
}

/// Computes `out`, the results from position `at` on.
#[inline(always)]
fn reduce_columns<S: Simd>(
    simd: S,
    reduction: Reduction,
    x: &[f32],
    len: usize,
    inner: usize,
    mut at: usize,
    mut out: &mut [f32],
) {
    while !out.is_empty() {
        let (matrix, column) = (at / inner, at % inner);
        let width = (inner - column).min(STRIP).min(out.len());
        let (strip, rest) = out.split_at_mut(width);
        let rows = &x[matrix * len * inner..][..len * inner];
        strip.fill(reduction.identity());
        match reduction {
            Reduction::Max => fold_rows(rows, inner, column, strip, maximum),
            Reduction::Min => fold_rows(rows, inner, column, strip, minimum),
            Reduction::Sum => {
                // Blocks of sqrt(len) rows make both levels of the sum equally short.
                for block in rows.chunks(len.isqrt().max(CHAIN).min(len) * inner) {
                    add_rows(simd, block, inner, column, strip);
                }
            }
        }
        (at, out) = (at + width, rest);
    }
}

/// Adds the sums of the columns from `column` on to `totals`. It sums in registers: short rows
/// would each wait for the store of the one before.
#[inline(always)]
fn add_rows<S: Simd>(simd: S, rows: &[f32], row_len: usize, column: usize, totals: &mut [f32]) {
    let (lanes, mut done) = (S::f32s::LEN, 0);
    macro_rules! add_columns {
        ($vectors:literal) => {
            while totals.len() - done >= $vectors * lanes {
                let mut sums = [splat(simd, 0.0); $vectors];
                for row in rows.chunks_exact(row_len) {
                    let row = &row[column + done..][..$vectors * lanes];
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum += load(simd, row, index * lanes);
                    }
                }
                for sum in sums {
                    (load(simd, totals, done) + sum).store_slice(&mut totals[done..][..lanes]);
                    done += lanes;
                }
            }
        };
    }
    add_columns!(8);
    add_columns!(2);
    add_columns!(1);
    let (rest, mut sums) = (&mut totals[done..], splat(simd, 0.0));
    if !rest.is_empty() {
        let sums = &mut sums.as_mut_slice()[..rest.len()];
        fold_rows(rows, row_len, column + done, sums, |a, b| a + b);
        fold_rows(sums, sums.len(), 0, rest, |a, b| a + b);
    }
}

#[inline(always)]
fn fold_rows(
    rows: &[f32],
    row_len: usize,
    column: usize,
    totals: &mut [f32],
    step: impl Fn(f32, f32) -> f32,
) {
    for row in rows.chunks_exact(row_len) {
        for (total, &value) in totals.iter_mut().zip(&row[column..]) {
            *total = step(*total, value);
        }
    }
}

/// The largest magnitude among `values`: NaN if one is NaN, and 0 if there are none.
#[inline(always)]
pub fn largest_magnitude(values: &[f32]) -> f32 {
    // Without the sign, bits order as magnitudes do, and put NaN above infinity.
    f32::from_bits(values.iter().fold(0, |max, value| value.abs().to_bits().max(max)))
}
