//! Which keys a bias hides from a tile of queries, and which it leaves as they are.

use std::ops::Range;

use crate::gemm::MatRef;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch};

/// A bias more than this below its row's largest masks a key. Exporters use -10,000 or less.
const MASK_GAP: f32 = 9000.0;

/// Scaled products within this bound cannot bridge [`MASK_GAP`], however their sums round.
pub(super) const MAX_SCORE: f32 = 3000.0;

/// Values that a search tests at once.
const RUN: usize = 16;

/// What a bias does to the keys of some queries.
#[derive(Clone)]
pub(super) struct Survey {
    /// The keys outside are masked for every query.
    pub live: Range<usize>,
    /// From the first live key up to this one, the bias is zero for every query.
    pub unbiased_end: usize,
}

impl Survey {
    pub(super) fn unbiased(keys: usize) -> Self {
        Self { live: 0..keys, unbiased_end: keys }
    }

    /// Surveys a `bias` that is not empty. NaN is never masked, and so reaches the result.
    pub(super) fn new(level: Level, bias: MatRef<'_, f32>) -> Self {
        let keys = bias.cols();
        if bias.col_stride() != 1 {
            return Self { live: 0..keys, unbiased_end: 0 };
        }
        let distinct = if bias.row_stride() == 0 { 1 } else { bias.rows() };
        let rows = (0..distinct).map(|row| &bias.tail(row, 0)[..keys]);
        dispatch!(level, simd => {
            let (mut start, mut end) = (keys, 0);
            for row in rows.clone() {
                let floor = largest(simd, row) - MASK_GAP;
                start = leading(&row[..start], |value| value < floor);
                end = keys - trailing(&row[end..], |value| value < floor);
            }
            let mut unbiased_end = end;
            for row in rows {
                unbiased_end = start + leading(&row[start..unbiased_end], |value| value == 0.0);
            }
            Self { live: start..end, unbiased_end }
        })
    }

    /// The same bias with no key left out.
    pub(super) fn with_all(&self, keys: usize) -> Self {
        let unbiased_end = if self.live.start == 0 { self.unbiased_end } else { 0 };
        Self { live: 0..keys, unbiased_end }
    }
}

/// The largest of `values`; unspecified if one is NaN.
#[inline(always)]
fn largest<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let vectors = values.chunks_exact(S::f32s::LEN);
    let rest = vectors.remainder().iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut max = S::f32s::splat(simd, rest);
    for vector in vectors {
        max = max.max(S::f32s::from_slice(simd, vector));
    }
    max.reduce_max()
}

/// Has no early exit, so that it compiles to vector code.
#[inline(always)]
fn all(run: &[f32; RUN], test: impl Fn(f32) -> bool) -> bool {
    run.iter().fold(true, |all, &value| all & test(value))
}

#[inline(always)]
fn leading(values: &[f32], test: impl Fn(f32) -> bool + Copy) -> usize {
    let whole = RUN * values.as_chunks().0.iter().take_while(|run| all(run, test)).count();
    whole + values[whole..].iter().take_while(|&&value| test(value)).count()
}

#[inline(always)]
fn trailing(values: &[f32], test: impl Fn(f32) -> bool + Copy) -> usize {
    let whole = RUN * values.as_rchunks().1.iter().rev().take_while(|run| all(run, test)).count();
    whole + values.iter().rev().skip(whole).take_while(|&&value| test(value)).count()
}

/// The largest magnitude in `matrix`, or NaN if it holds one.
pub(super) fn magnitude(level: Level, matrix: MatRef<'_, f32>) -> f32 {
    let matrix = if matrix.col_stride() == 1 { matrix } else { matrix.transposed() };
    dispatch!(level, simd => f32::from_bits(largest_bits(simd, matrix)))
}

/// Without the sign, bits order as magnitudes do, and put NaN above infinity.
#[inline(always)]
fn largest_bits<S: Simd>(simd: S, matrix: MatRef<'_, f32>) -> u32 {
    let (lanes, cols, step) = (S::f32s::LEN, matrix.cols(), matrix.col_stride());
    let whole = if step == 1 { cols / lanes * lanes } else { 0 };
    let (mut max, mut rest) = (S::u32s::splat(simd, 0), 0);
    for row in (0..matrix.rows()).map(|row| matrix.tail(row, 0)) {
        for vector in row[..whole].chunks_exact(lanes) {
            max = max.max(simd.to_bits(S::f32s::from_slice(simd, vector).abs()));
        }
        for col in whole..cols {
            rest = row[col * step].abs().to_bits().max(rest);
        }
    }
    max.reduce_max().max(rest)
}
