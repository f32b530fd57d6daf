//! The packed form of a right-hand matrix.
//!
//! The columns are cut into panels of [`PANEL`], the last padded with zeros. Each panel is stored
//! row by row, one cache line a row, so that a product reads it as one stream. The layout is the
//! same for every instruction set.

use std::ops::Range;

use super::MatRef;
use crate::ThreadPool;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch, transpose};

/// Columns in a panel: one cache line, and two AVX2 vectors.
pub(crate) const PANEL: usize = 16;

/// Panels that one task packs at least: a kilobyte of each source row, which prefetchers follow.
const PANELS_PER_TASK: usize = 16;

/// Values that one task packs at least, to be worth a dispatch.
const VALUES_PER_TASK: usize = 1 << 15;

/// Rows copied into one panel before the next, so that reads and writes both come in runs.
const ROWS_PER_RUN: usize = 16;

/// The number of values in a packed `k` x `n` matrix, or `usize::MAX` if that overflows.
pub fn packed_len(k: usize, n: usize) -> usize {
    n.div_ceil(PANEL).saturating_mul(k).saturating_mul(PANEL)
}

/// A matrix that [`pack`] has written.
#[derive(Clone, Copy, Debug)]
pub struct PackedRef<'a> {
    data: &'a [f32],
    k: usize,
    n: usize,
}

impl<'a> PackedRef<'a> {
    /// Views `data` as a packed `k` x `n` matrix. Panics unless it holds [`packed_len`] values.
    pub fn new(data: &'a [f32], k: usize, n: usize) -> Self {
        assert_eq!(data.len(), packed_len(k, n), "wrong length for a packed {k} x {n} matrix");
        Self { data, k, n }
    }

    /// The first of the matrices in `stack`. A product with it prefetches the next.
    pub(crate) fn first_of(stack: &'a [f32], k: usize, n: usize) -> Self {
        assert!(stack.len() >= packed_len(k, n), "too short for a packed {k} x {n} matrix");
        Self { data: stack, k, n }
    }

    /// The number of rows, `k`.
    pub fn rows(&self) -> usize {
        self.k
    }

    /// The number of columns, `n`.
    pub fn cols(&self) -> usize {
        self.n
    }

    /// Fills `out` with the values of `row` from column `first` on. Panics if there are fewer.
    pub(super) fn copy_row(&self, row: usize, first: usize, mut out: &mut [f32]) {
        assert!(row < self.k && first + out.len() <= self.n, "the values lie outside the matrix");
        let mut col = first;
        while !out.is_empty() {
            let lane = col % PANEL;
            let (part, rest) = out.split_at_mut(out.len().min(PANEL - lane));
            part.copy_from_slice(&self.tail(row, col - lane)[lane..lane + part.len()]);
            (col, out) = (col + part.len(), rest);
        }
    }

    /// The values from `row` of the panel that starts at column `col` to the end of the data.
    pub(super) fn tail(&self, row: usize, col: usize) -> &'a [f32] {
        &self.data[col * self.k + row * PANEL..]
    }

    /// The lines from a block to the one that is multiplied after it, or as far as there are any.
    /// A prefetch beyond the data may find no page, and then walks the page tables every time.
    pub(super) fn lines_to_next(&self, rows: &Range<usize>, cols: &Range<usize>) -> usize {
        let lines = if rows.end < self.k {
            rows.len()
        } else {
            cols.len().div_ceil(PANEL) * self.k - rows.start
        };
        lines.min(self.tail(rows.end, (cols.end - 1) / PANEL * PANEL).len() / PANEL)
    }
}

/// Writes `b` into `out` in the form that [`gemm_packed`](super::gemm_packed) reads.
///
/// Products are fastest if `out` starts on a 64-byte boundary.
///
/// # Panics
/// Unless `out` holds [`packed_len`] values.
pub fn pack(pool: &ThreadPool, b: MatRef<'_, f32>, out: &mut [f32]) {
    let (k, n) = (b.rows(), b.cols());
    assert_eq!(out.len(), packed_len(k, n), "wrong length for a packed {k} x {n} matrix");
    if out.is_empty() {
        return;
    }
    let level = crate::simd::level();
    let panels = PANELS_PER_TASK.max(VALUES_PER_TASK / (k * PANEL));
    pool.for_each_chunk(out, panels * PANEL * k, |offset, chunk| {
        let first = offset / k;
        pack_serial(level, b.slice(0..k, first..n.min(first + panels * PANEL)), chunk);
    });
}

/// Packs `b` into the front of `out` on this thread.
pub(crate) fn pack_serial<'o>(
    level: Level,
    b: MatRef<'_, f32>,
    out: &'o mut [f32],
) -> PackedRef<'o> {
    let (k, n) = (b.rows(), b.cols());
    let out = &mut out[..packed_len(k, n)];
    if !out.is_empty() {
        out[n / PANEL * PANEL * k..].fill(0.0);
        let lines = out.as_chunks_mut().0;
        if b.col_stride() == 1 {
            copy_rows(b, lines);
        } else {
            dispatch!(level, simd => gather_columns(simd, b, lines));
        }
    }
    PackedRef::new(out, k, n)
}

fn copy_rows(b: MatRef<'_, f32>, lines: &mut [[f32; PANEL]]) {
    let (k, n) = (b.rows(), b.cols());
    for first in (0..k).step_by(ROWS_PER_RUN) {
        for (panel, col) in lines.chunks_exact_mut(k).zip((0..n).step_by(PANEL)) {
            for (line, row) in panel[first..].iter_mut().take(ROWS_PER_RUN).zip(first..) {
                let source = b.tail(row, col);
                if n - col >= PANEL {
                    line.copy_from_slice(&source[..PANEL]);
                } else {
                    line[..n - col].copy_from_slice(&source[..n - col]);
                }
            }
        }
    }
}

#[inline(always)]
fn gather_columns<S: Simd>(simd: S, b: MatRef<'_, f32>, lines: &mut [[f32; PANEL]]) {
    let (k, n) = (b.rows(), b.cols());
    for (panel, first) in lines.chunks_exact_mut(k).zip((0..n).step_by(PANEL)) {
        let width = PANEL.min(n - first);
        // The rows and columns that whole 4 x 4 transposes cover.
        let (quad_rows, quad_cols) =
            if b.row_stride() == 1 { (k / 4 * 4, width / 4 * 4) } else { (0, 0) };
        for col in (0..quad_cols).step_by(4) {
            let column = |offset| b.tail(0, first + col + offset)[..k].as_chunks::<4>().0;
            let columns = column(0).iter().zip(column(1)).zip(column(2)).zip(column(3));
            for (quad, (((c0, c1), c2), c3)) in panel.as_chunks_mut::<4>().0.iter_mut().zip(columns)
            {
                for (line, row) in quad.iter_mut().zip(transpose(simd, [c0, c1, c2, c3])) {
                    line[col..col + 4].copy_from_slice(&row);
                }
            }
        }
        for col in 0..width {
            let column = b.tail(0, first + col);
            let done = if col < quad_cols { quad_rows } else { 0 };
            for (line, row) in panel[done..].iter_mut().zip(done..) {
                line[col] = column[row * b.row_stride()];
            }
        }
    }
}
