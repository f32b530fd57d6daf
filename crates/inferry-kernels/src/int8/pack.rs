//! The layout of packed weights, which is the same on every CPU.
//!
//! Columns come in panels of [`PANEL`]. A panel holds, in 32-bit words: each column's sum, each
//! column's zero point, a [`WeightLines`] for every [`STEP_DEPTH`] rows, and each such step's
//! [reach](Panel::reaches). Three last words describe the whole matrix.

use std::ops::Range;

use super::QuantizedMatrix;
use crate::ThreadPool;
use crate::gemm::PANEL;
use crate::simd::{self, dispatch};
use crate::split::split_work;

/// The rows of B in a step.
pub(super) const STEP_DEPTH: usize = 8;

/// A packed strip of A has each row's part of this many steps in turn: two cache lines of levels,
/// so that packing copies whole vectors.
pub(super) const CHUNK_STEPS: usize = 16;

/// The [reach](Panel::reaches) of a step in which even two neighbouring products may overflow.
pub(super) const OVERFLOWS: i32 = -1;

/// The most that weights of one sign may add up to, if their products with any `u8`s are to fit in
/// an `i16`.
const HEADROOM: i16 = i16::MAX / 255;

/// The words after the panels.
const TRAILER: usize = 3;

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
    panel_len(rows).saturating_mul(cols.div_ceil(PANEL)).saturating_add(TRAILER)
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

    /// The shares of the steps that [overflow](OVERFLOWS), and that [reach](Panel::reaches) any.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn shares(&self) -> [f32; 2] {
        let trailer = &self.words[self.words.len() - TRAILER..];
        [trailer[0], trailer[1]].map(|word| f32::from_bits(word.cast_unsigned()))
    }

    /// Whether any column has kept a zero point, so that the sums of A's rows are needed.
    pub(super) fn has_zero_points(&self) -> bool {
        self.words[self.words.len() - 1] != 0
    }

    /// A column's weights, less their zero point.
    #[cfg(target_arch = "x86_64")]
    pub(super) fn column(&self, col: usize) -> impl Iterator<Item = i32> {
        let panel = Panel::new(self.panels(col..col + 1), self.rows.div_ceil(STEP_DEPTH));
        let bytes =
            panel.steps.as_flattened().iter().flat_map(move |line| line[col % PANEL].to_le_bytes());
        bytes
            .take(self.rows)
            .map(move |byte| i32::from(byte as i8) - panel.zero_points[col % PANEL])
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
    /// For each step, how many steps from it on can be summed in 16 bits, whatever A holds: one sum
    /// for the first two weights in each of a column's words, and one for the last two. They lie in
    /// one chunk. With 0, only each such pair fits by itself.
    pub reaches: &'a [i32],
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub(super) fn new(words: &'a [i32], steps: usize) -> Self {
        let (lines, flags) = words.as_chunks().0.split_at(2 + 2 * steps);
        let reaches = &flags.as_flattened()[..steps];
        Self { sums: &lines[0], zero_points: &lines[1], steps: lines[2..].as_chunks().0, reaches }
    }
}

/// Packs a right-hand matrix, with its zero points, into `out`.
///
/// # Panics
/// Unless `out` has [`packed_len`] words, and there is one zero point or one for each column.
pub fn pack(pool: &ThreadPool, b: QuantizedMatrix<'_>, out: &mut [i32]) {
    let (rows, cols) = (b.matrix.rows(), b.matrix.cols());
    assert_eq!(out.len(), packed_len(rows, cols), "wrong length for a {rows} x {cols} matrix");
    b.check(cols);
    let (panels, trailer) = out.split_at_mut(out.len() - TRAILER);
    let (len, steps, level) = (panel_len(rows), rows.div_ceil(STEP_DEPTH), simd::level());
    split_work(pool, panels, len, WORD_COST, |offset, panels| {
        let mut column = vec![0; steps * STEP_DEPTH];
        dispatch!(level, _simd => for (panel, index) in panels.chunks_mut(len).zip(offset / len..) {
            pack_panel(b, index * PANEL..cols.min((index + 1) * PANEL), &mut column, panel);
        });
    });
    let panels = || panels.chunks(len).map(|words| Panel::new(words, steps));
    let share = |is_of_kind: fn(&&i32) -> bool| {
        let count = panels().flat_map(|panel| panel.reaches).filter(is_of_kind).count();
        (count as f32 / (steps * panels().len()).max(1) as f32).to_bits().cast_signed()
    };
    trailer.copy_from_slice(&[
        share(|reach| **reach == OVERFLOWS),
        share(|reach| **reach > 0),
        panels().any(|panel| *panel.zero_points != [0; PANEL]).into(),
    ]);
}

/// `column` is working memory whose padding stays zero.
#[inline(always)]
fn pack_panel(b: QuantizedMatrix<'_>, cols: Range<usize>, column: &mut [i8], panel: &mut [i32]) {
    panel.fill(0);
    let (lines, reaches) = panel.as_chunks_mut::<PANEL>().0.split_at_mut(2 + column.len() / 4);
    for (lane, col) in cols.enumerate() {
        lines[1][lane] = read_column(b, col, &mut column[..b.matrix.rows()]);
        lines[0][lane] = column.iter().fold(0, |sum: i32, &w| sum.wrapping_add(w.into()));
        for (line, quad) in lines[2..].iter_mut().zip(column.as_chunks::<4>().0) {
            line[lane] = i32::from_le_bytes(quad.map(i8::cast_unsigned));
        }
    }
    let chunks = lines[2..].as_chunks().0.chunks(CHUNK_STEPS);
    for (steps, reaches) in chunks.zip(reaches.as_flattened_mut().chunks_mut(CHUNK_STEPS)) {
        find_reaches(steps, reaches);
    }
}

/// For each of a line's 16-bit sums, what its weights of either sign add up to.
#[derive(Clone, Copy)]
struct Load([[i16; 2 * PANEL]; 2]);

impl Load {
    const NONE: Load = Load([[0; 2 * PANEL]; 2]);

    #[inline(always)]
    fn with(mut self, line: &[i32; PANEL]) -> Load {
        let [positive, negative] = &mut self.0;
        for (lane, word) in line.iter().enumerate() {
            for byte in 0..4 {
                let weight = i16::from((word >> (8 * byte)) as i8);
                positive[byte / 2 * PANEL + lane] += weight.max(0);
                negative[byte / 2 * PANEL + lane] -= weight.min(0);
            }
        }
        self
    }

    #[inline(always)]
    fn fits(&self) -> bool {
        self.0.as_flattened().iter().fold(0, |most: i16, &sum| most.max(sum)) <= HEADROOM
    }
}

/// Cuts a chunk's steps into runs that each reach as far as they can.
#[inline(always)]
fn find_reaches(steps: &[WeightLines], reaches: &mut [i32]) {
    let mut start = 0;
    while start < steps.len() {
        let (mut load, mut end) = (Load::NONE, start);
        while let Some([first, second]) = steps.get(end) {
            load = load.with(first).with(second);
            if !load.fits() {
                break;
            }
            end += 1;
        }
        (start..end).for_each(|step| reaches[step] = (end - step) as i32);
        if end == start && !steps[start].iter().all(|line| Load::NONE.with(line).fits()) {
            reaches[start] = OVERFLOWS;
        }
        start = end.max(start + 1);
    }
}

/// Shifts a column into the range of `i8`, and returns its zero point after the shift.
#[inline(always)]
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
