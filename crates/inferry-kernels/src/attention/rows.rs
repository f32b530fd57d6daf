//! One query at a time, straight from the keys and values.
//!
//! This follows the formula step by step, so it also settles rows with NaN or infinities.

use super::weights::softmax;
use super::{Head, copy_row};
use crate::gemm::MatRef;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, load, splat};

/// Scores are padded to whole vectors of any instruction set.
const MAX_LANES: usize = 16;

/// Dot products that share each load of the vector.
const DOTS: usize = 4;

pub(super) fn scratch_len(keys: usize, features: usize) -> usize {
    keys.div_ceil(MAX_LANES).saturating_mul(2 * MAX_LANES).saturating_add(features)
}

/// Computes the output of `query`, given [`scratch_len`] values of `scratch`.
///
/// # Safety
/// That output must be writable and used by nobody else.
#[inline(never)]
pub(super) unsafe fn attend(level: Level, head: &Head<'_>, query: usize, scratch: &mut [f32]) {
    // SAFETY: the caller's promise.
    let out = unsafe { head.output(query) };
    let keys = head.k.rows();
    if keys == 0 {
        return out.fill(0.0);
    }
    let (scores, scratch) = scratch.split_at_mut(keys.next_multiple_of(MAX_LANES));
    let (bias, q) = scratch.split_at_mut(scores.len());
    copy_row(head.q, query, q);
    match head.bias {
        Some(matrix) => copy_row(matrix, query, bias),
        None => bias.fill(0.0),
    }
    // Padding becomes NaN only if the scale is not finite, when the true row is NaN too.
    let visible = head.band.visible(query, keys);
    bias[..visible.start].fill(f32::NEG_INFINITY);
    bias[visible.end..].fill(f32::NEG_INFINITY);
    scores[keys..].fill(0.0);
    multiply(level, &q[..head.q.cols()], head.k.transposed(), &mut scores[..keys]);
    dispatch!(level, simd => softmax(simd, scores, head.scale, bias, head.zero_nan_rows));
    multiply(level, &scores[..keys], head.v, out);
}

/// Writes the product of the row vector `x` and `matrix`.
fn multiply(level: Level, x: &[f32], matrix: MatRef<'_, f32>, out: &mut [f32]) {
    if x.is_empty() {
        return out.fill(0.0);
    }
    dispatch!(level, simd => {
        let mut done = 0;
        if matrix.col_stride() == 1 {
            done = add_rows::<_, 8>(simd, x, matrix, done, out);
            done = add_rows::<_, 4>(simd, x, matrix, done, out);
            done = add_rows::<_, 1>(simd, x, matrix, done, out);
        } else if matrix.row_stride() == 1 {
            return dot_columns(simd, x, matrix, out);
        }
        for (col, out) in out.iter_mut().enumerate().skip(done) {
            *out = x.iter().enumerate().map(|(row, x)| x * matrix.tail(row, col)[0]).sum();
        }
    });
}

/// Computes runs of `N` vectors from column `col` on, and returns the first column left over.
#[inline(always)]
fn add_rows<S: Simd, const N: usize>(
    simd: S,
    x: &[f32],
    matrix: MatRef<'_, f32>,
    mut col: usize,
    out: &mut [f32],
) -> usize {
    let lanes = S::f32s::LEN;
    for out in out[col..].chunks_exact_mut(N * lanes) {
        let mut sums = [splat(simd, 0.0); N];
        for (row, &factor) in x.iter().enumerate() {
            let values = &matrix.tail(row, col)[..N * lanes];
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, values, index * lanes).mul_add(factor, *sum);
            }
        }
        for (sum, out) in sums.iter().zip(out.chunks_exact_mut(lanes)) {
            sum.store_slice(out);
        }
        col += N * lanes;
    }
    col
}

/// The product with a matrix whose columns are contiguous.
#[inline(always)]
fn dot_columns<S: Simd>(simd: S, x: &[f32], matrix: MatRef<'_, f32>, out: &mut [f32]) {
    let (lanes, last) = (S::f32s::LEN, out.len() - 1);
    let whole = x.len() / lanes * lanes;
    for first in (0..out.len()).step_by(DOTS) {
        let mut columns = [x; DOTS];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = &matrix.tail(0, last.min(first + index))[..x.len()];
        }
        let mut sums = [splat(simd, 0.0); DOTS];
        let [a, b, c, d] = columns;
        let vectors = |values| <[f32]>::chunks_exact(values, lanes);
        let quads = vectors(a).zip(vectors(b)).zip(vectors(c)).zip(vectors(d));
        for (factors, (((a, b), c), d)) in vectors(x).zip(quads) {
            let factors = load(simd, factors, 0);
            for (sum, values) in sums.iter_mut().zip([a, b, c, d]) {
                *sum = load(simd, values, 0).mul_add(factors, *sum);
            }
        }
        let [a, b, c, d] = sums;
        let mut dots = [a.reduce_sum(), b.reduce_sum(), c.reduce_sum(), d.reduce_sum()];
        for at in whole..x.len() {
            for (dot, column) in dots.iter_mut().zip(columns) {
                *dot += x[at] * column[at];
            }
        }
        match out[first..].first_chunk_mut() {
            Some(out) => *out = dots,
            None => out[first..].copy_from_slice(&dots[..=last - first]),
        }
    }
}
