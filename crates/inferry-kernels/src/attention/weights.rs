//! From a tile of dot products to attention weights.

use fearless_simd::prelude::*;

use crate::gemm::MatRef;
use crate::math::exp_non_positive;
use crate::simd::{Level, dispatch, splat};

/// Rows that go through each pass together, so that one row's reductions overlap the next's.
const GROUP_ROWS: usize = 6;

/// Weights this far below a row's largest become zero. They cannot change a sum of `f32`s of like
/// size, and their products would be denormal, which some CPUs take a hundred cycles over.
const NEGLIGIBLE: f32 = 1e-30;

/// `softmax(scale * scores + bias)` over the first `keys` values of each row.
pub(super) struct Softmax<'a> {
    pub keys: usize,
    pub scale: f32,
    pub bias: Option<MatRef<'a, f32>>,
    pub zero_nan_rows: bool,
}

impl Softmax<'_> {
    /// Works in place on rows as long as `bias_row`, a scratch buffer of whole vectors.
    ///
    /// Padding must hold a query's product with zeros. It is masked by a bias of -inf, and can be
    /// NaN only if the query or the scale is not finite, when the true row is NaN too.
    pub(super) fn apply(&self, level: Level, scores: &mut [f32], bias_row: &mut [f32]) {
        if self.keys == 0 {
            return;
        }
        bias_row[self.keys..].fill(f32::NEG_INFINITY);
        match self.bias {
            Some(bias) => copy_row(bias, 0, bias_row),
            None => bias_row[..self.keys].fill(0.0),
        }
        dispatch!(level, simd => self.apply_with(simd, scores, bias_row));
    }

    #[inline(always)]
    fn apply_with<S: Simd>(&self, simd: S, scores: &mut [f32], bias_row: &mut [f32]) {
        let row_len = bias_row.len();
        let varying_bias = self.bias.filter(|bias| bias.row_stride() != 0);
        let mut query = 0;
        for group in scores.chunks_mut(GROUP_ROWS * row_len) {
            let mut totals = [0.0; GROUP_ROWS];
            for (row, max) in group.chunks_mut(row_len).zip(&mut totals) {
                if let Some(bias) = varying_bias {
                    copy_row(bias, query, bias_row);
                }
                *max = add_bias(simd, row, self.scale, bias_row);
                query += 1;
            }
            for (row, total) in group.chunks_mut(row_len).zip(&mut totals) {
                *total = exponentiate(simd, row, *total);
            }
            for (row, sum) in group.chunks_mut(row_len).zip(totals) {
                if self.zero_nan_rows && sum.is_nan() {
                    row.fill(0.0);
                } else {
                    normalise(simd, row, sum);
                }
            }
        }
    }
}

fn copy_row(matrix: MatRef<'_, f32>, row: usize, out: &mut [f32]) {
    let (source, out) = (matrix.tail(row, 0), &mut out[..matrix.cols()]);
    match matrix.col_stride() {
        1 => out.copy_from_slice(&source[..out.len()]),
        stride => out.iter_mut().enumerate().for_each(|(col, to)| *to = source[col * stride]),
    }
}

/// Scales the row, adds `bias`, and returns the largest result. A NaN may be passed over here,
/// since it reaches the sum anyway.
#[inline(always)]
fn add_bias<S: Simd>(simd: S, row: &mut [f32], scale: f32, bias: &[f32]) -> f32 {
    let mut max = splat(simd, f32::NEG_INFINITY);
    for (chunk, bias) in row.chunks_exact_mut(S::f32s::LEN).zip(bias.chunks_exact(S::f32s::LEN)) {
        // Not fused: rounding the product first decides where a mask of `f32::MIN` overflows.
        let score = S::f32s::from_slice(simd, chunk) * scale + S::f32s::from_slice(simd, bias);
        score.store_slice(chunk);
        max = max.max(score);
    }
    max.reduce_max()
}

/// Replaces each score by `exp(score - max)`, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, row: &mut [f32], max: f32) -> f32 {
    let mut sum = splat(simd, 0.0);
    for chunk in row.chunks_exact_mut(S::f32s::LEN) {
        let power = exp_non_positive(simd, S::f32s::from_slice(simd, chunk) - max);
        power.store_slice(chunk);
        sum += power;
    }
    sum.reduce_sum()
}

#[inline(always)]
fn normalise<S: Simd>(simd: S, row: &mut [f32], sum: f32) {
    let factor = sum.recip();
    for chunk in row.chunks_exact_mut(S::f32s::LEN) {
        let power = S::f32s::from_slice(simd, chunk);
        (power.simd_lt(NEGLIGIBLE).select(splat(simd, 0.0), power) * factor).store_slice(chunk);
    }
}
