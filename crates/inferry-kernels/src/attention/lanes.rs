//! Products and transposes of arrays whose rows, called lines, are a vector or two long.

use crate::gemm::MatRef;
use crate::simd::prelude::*;
use crate::simd::{QUAD, load, splat, transpose};

/// Most lines computed at once: with AVX2, 12 sums, a line and a factor fill the registers.
const MOST_LINES: usize = 6;

/// Runs of values that start `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    pub data: &'a [f32],
    pub count: usize,
    pub stride: usize,
}

/// Writes to `out`, or if `add` adds to it, the product of a matrix and `lines` of `N` vectors.
/// `out` holds whole [`QUAD`]s of lines, `row` gives the matrix's row for each, and a row's values
/// are `step` apart.
#[inline(always)]
pub(super) fn multiply<'a, S: Simd, const N: usize>(
    simd: S,
    (row, step): (impl Fn(usize) -> &'a [f32], usize),
    lines: Lines<'_>,
    add: bool,
    out: &mut [f32],
) {
    let width = N * S::f32s::LEN;
    // Groups come in pairs, so as to leave whole quads.
    let grouped = out.len() / width / (2 * MOST_LINES) * (2 * MOST_LINES);
    let (groups, quads) = out.split_at_mut(grouped * width);
    for (group, out) in groups.chunks_exact_mut(MOST_LINES * width).enumerate() {
        let rows = gather::<MOST_LINES>(&row, group * MOST_LINES);
        store(simd, product::<S, N, _>(simd, rows, step, lines), add, out);
    }
    for (quad, out) in quads.chunks_exact_mut(QUAD * width).enumerate() {
        let rows = gather::<QUAD>(&row, grouped + quad * QUAD);
        store(simd, product::<S, N, _>(simd, rows, step, lines), add, out);
    }
}

#[inline(always)]
fn gather<'a, const R: usize>(row: &impl Fn(usize) -> &'a [f32], first: usize) -> [&'a [f32]; R] {
    let mut rows: [&[f32]; R] = [&[]; R];
    for (index, to) in rows.iter_mut().enumerate() {
        *to = row(first + index);
    }
    rows
}

#[inline(always)]
fn product<S: Simd, const N: usize, const R: usize>(
    simd: S,
    rows: [&[f32]; R],
    step: usize,
    Lines { data, count, stride }: Lines<'_>,
) -> [[S::f32s; N]; R] {
    let (width, last) = (N * S::f32s::LEN, count.saturating_sub(1));
    assert!(last.saturating_mul(stride).saturating_add(width) <= data.len());
    assert!(rows.iter().all(|row| last.saturating_mul(step) < row.len()));
    let mut sums = [[splat(simd, 0.0); N]; R];
    macro_rules! add_line {
        ($sums:ident, $index:expr) => {
            // SAFETY: the index is at most `last`, whose line is inside `data`.
            let line = unsafe { data.get_unchecked($index * stride..$index * stride + width) };
            let line = load_line::<S, N>(simd, line);
            for (sums, row) in $sums.iter_mut().zip(rows) {
                // SAFETY: the index is at most `last`, whose factor is inside every row.
                let factor = splat(simd, unsafe { *row.get_unchecked($index * step) });
                for (sum, vector) in sums.iter_mut().zip(line) {
                    *sum = factor.mul_add(vector, *sum);
                }
            }
        };
    }
    let pairs = if N == 1 { count / 2 } else { 0 };
    if N == 1 {
        // One sum for each row is too few to hide the latency of a multiply-add.
        let mut odd = sums;
        for pair in 0..pairs {
            add_line!(sums, 2 * pair);
            add_line!(odd, 2 * pair + 1);
        }
        for (sums, odd) in sums.iter_mut().zip(odd) {
            sums[0] += odd[0];
        }
    }
    for index in 2 * pairs..count {
        add_line!(sums, index);
    }
    sums
}

#[inline(always)]
fn store<S: Simd, const N: usize, const R: usize>(
    simd: S,
    sums: [[S::f32s; N]; R],
    add: bool,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    for (r, sums) in sums.into_iter().enumerate() {
        for (n, sum) in sums.into_iter().enumerate() {
            let to = &mut out[(r * N + n) * lanes..][..lanes];
            if add { sum + load(simd, to, 0) } else { sum }.store_slice(to);
        }
    }
}

#[inline(always)]
fn load_line<S: Simd, const N: usize>(simd: S, line: &[f32]) -> [S::f32s; N] {
    let mut vectors = [splat(simd, 0.0); N];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, line, index * S::f32s::LEN);
    }
    vectors
}

/// Writes each column of `matrix` as a line of `width` lanes. Spare lanes repeat the last row.
/// `width` must be whole [`QUAD`]s.
#[inline(always)]
pub(super) fn from_rows<S: Simd>(
    simd: S,
    matrix: MatRef<'_, f32>,
    width: usize,
    lines: &mut [f32],
) {
    let (cols, step) = (matrix.cols(), matrix.col_stride());
    let lines = &mut lines[..cols * width];
    let whole = if step == 1 { cols / QUAD * QUAD } else { 0 };
    for lane in (0..width).step_by(QUAD) {
        let rows = quad_of_rows(matrix, lane);
        let quads = |row: usize| rows[row][..whole].as_chunks::<QUAD>().0;
        let quads = quads(0).iter().zip(quads(1)).zip(quads(2)).zip(quads(3));
        for (lines, (((a, b), c), d)) in lines.chunks_exact_mut(QUAD * width).zip(quads) {
            for (index, column) in transpose(simd, [a, b, c, d]).into_iter().enumerate() {
                lines[index * width + lane..][..QUAD].copy_from_slice(&column);
            }
        }
        for col in whole..cols {
            for (to, row) in lines[col * width + lane..][..QUAD].iter_mut().zip(rows) {
                *to = row[col * step];
            }
        }
    }
}

/// The starts of [`QUAD`] rows from `first` on; the last row stands in for any beyond it.
#[inline(always)]
fn quad_of_rows(matrix: MatRef<'_, f32>, first: usize) -> [&[f32]; QUAD] {
    let row = |index: usize| matrix.tail((first + index).min(matrix.rows() - 1), 0);
    [row(0), row(1), row(2), row(3)]
}
