//! The layout of packed weights, which is the same on every CPU.
//!
//! Columns come in panels of [`PANEL`]. A panel holds, in 32-bit words: each column's sum, each
//! column's zero point, a [`WeightLines`] for every [`STEP_DEPTH`] rows, and a word for each step that says
//! whether its [quads fit](fits). A last word after all panels says whether every pair fits.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::QuantizedMatrix;
use crate::ThreadPool;
use crate::gemm::PANEL;
use crate::split::split_work;

/// The rows of B in a step.
pub(super) const STEP_DEPTH: usize = 8;

/// Two lines, each with a word for every column that holds the `i8` weights of four rows.
pub(super) type WeightLines = [[i32; PANEL]; 2];

/// The work of packing a word, in the units of [`split_work`].
const WORD_COST: usize = 32;

/// The words in a panel of `rows` rows: a whole number of cache lines.
pub(super) fn panel_len(rows: usize) -> usize {
    let steps = rows.div_ceil(STEP_DEPTH);
    (2 + 2 * steps + steps.div_ceil(PANEL)).saturating_mul(PANEL)
}

/// The words that [`pack`] writes for a matrix of this size; `usize::MAX` if that overflows.
pub fn packed_len(rows: usize, cols: usize) -> usize {
    panel_len(rows).saturating_mul(cols.div_ceil(PANEL)).saturating_add(1)
}

/// A matrix as [`pack`] wrote it.
#[derive(Clone, Copy, Debug)]
pub struct PackedRef<'a> {
    words: &'a [i32],
    rows: usize,
    cols: usize,
}

impl<'a> PackedRef<'a> {
    /// Panics unless there are [`packed_len`] words.
    pub fn new(words: &'a [i32], rows: usize, cols: usize) -> Self {
        assert_eq!(words.len(), packed_len(rows, cols), "not a packed {rows} x {cols} matrix");
        Self { words, rows, cols }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Whether the weights in rows `2i` and `2i + 1` of any column [fit](fits).
    pub(super) fn pairs_fit(&self) -> bool {
        self.words.last() == Some(&1)
    }

    /// The panels that cover `cols`.
    pub(super) fn panels(&self, cols: Range<usize>) -> &'a [i32] {
        let len = panel_len(self.rows);
        &self.words[cols.start / PANEL * len..cols.end.div_ceil(PANEL) * len]
    }

    /// As many panels as `cols` has, or as are left, after those.
    pub(super) fn panels_after(&self, cols: &Range<usize>) -> &'a [i32] {
        let start = cols.end.next_multiple_of(PANEL);
        self.panels(start..self.cols.min(start + cols.len()))
    }
}

/// The parts of one panel.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    pub sums: &'a [i32; PANEL],
    pub zero_points: &'a [i32; PANEL],
    pub steps: &'a [WeightLines],
    /// Not zero for a step in which a pair in the first line and the pair under it always [`fits`].
    pub quads_fit: &'a [i32],
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub(super) fn new(words: &'a [i32], steps: usize) -> Self {
        let (lines, flags) = words.as_chunks().0.split_at(2 + 2 * steps);
        let quads_fit = &flags.as_flattened()[..steps];
        Self { sums: &lines[0], zero_points: &lines[1], steps: lines[2..].as_chunks().0, quads_fit }
    }
}

/// Whether the products of these weights with any `u8`s have a sum that fits in an `i16`.
#[inline(always)]
fn fits<const N: usize>(weights: [i8; N]) -> bool {
    let sum = |side: fn(i16, i16) -> i16| weights.iter().map(|&w| side(w.into(), 0)).sum::<i16>();
    (sum(i16::max) <= i16::MAX / 255) & (sum(i16::min) >= i16::MIN / 255)
}

/// Packs a right-hand matrix, with its zero points, into `out`.
///
/// # Panics
/// Unless `out` has [`packed_len`] words, and there is one zero point or one for each column.
pub fn pack(pool: &ThreadPool, b: QuantizedMatrix<'_>, out: &mut [i32]) {
    let (rows, cols) = (b.matrix.rows(), b.matrix.cols());
    assert_eq!(out.len(), packed_len(rows, cols), "wrong length for a {rows} x {cols} matrix");
    b.check(cols);
    let (panels, last) = out.split_at_mut(out.len() - 1);
    let (len, pairs_fit) = (panel_len(rows), AtomicBool::new(true));
    split_work(pool, panels, len, WORD_COST, |offset, panels| {
        let mut column = vec![0; rows.next_multiple_of(STEP_DEPTH)];
        for (panel, index) in panels.chunks_mut(len).zip(offset / len..) {
            if !pack_panel(b, index * PANEL..cols.min((index + 1) * PANEL), &mut column, panel) {
                pairs_fit.store(false, Ordering::Relaxed);
            }
        }
    });
    last[0] = pairs_fit.into_inner().into();
}

/// Returns whether every pair [`fits`]. `column` is working memory whose padding stays zero.
fn pack_panel(
    b: QuantizedMatrix<'_>,
    cols: Range<usize>,
    column: &mut [i8],
    panel: &mut [i32],
) -> bool {
    let (lines, flags) = panel.as_chunks_mut::<PANEL>().0.split_at_mut(2 + column.len() / 4);
    lines.fill([0; PANEL]);
    flags.fill([1; PANEL]);
    let mut pairs_fit = true;
    for (lane, col) in cols.enumerate() {
        lines[1][lane] = read_column(b, col, &mut column[..b.matrix.rows()]);
        lines[0][lane] = column.iter().fold(0, |sum: i32, &w| sum.wrapping_add(w.into()));
        pairs_fit &= column.as_chunks::<2>().0.iter().fold(true, |all, &pair| all & fits(pair));
        for (line, quad) in lines[2..].iter_mut().zip(column.as_chunks::<4>().0) {
            line[lane] = i32::from_le_bytes(quad.map(i8::cast_unsigned));
        }
        for (flag, w) in flags.as_flattened_mut().iter_mut().zip(column.as_chunks::<8>().0) {
            *flag &= i32::from(fits([w[0], w[1], w[4], w[5]]) & fits([w[2], w[3], w[6], w[7]]));
        }
    }
    pairs_fit
}

/// Shifts a column into the range of `i8`, and returns its zero point after the shift.
fn read_column(b: QuantizedMatrix<'_>, col: usize, out: &mut [i8]) -> i32 {
    let flip = if b.signed { 0 } else { 0x80 };
    for (row, out) in out.iter_mut().enumerate() {
        *out = (b.matrix.tail(row, col)[0] ^ flip) as i8;
    }
    // Weights gather around their zero point, so taking it off makes the most of them fit.
    let zero = (b.zero_point(col) ^ flip) as i8;
    if !out.iter().fold(true, |all, w| all & w.checked_sub(zero).is_some()) {
        return zero.into();
    }
    out.iter_mut().for_each(|w| *w -= zero);
    0
}
