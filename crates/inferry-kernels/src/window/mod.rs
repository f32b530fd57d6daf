//! Windows that slide over channels-last images of any number of axes.
//!
//! A *pixel* is a position in a batch of images, counted in row-major order; its channels follow
//! each other in memory. A *tap* is a position in a window, counted likewise.

mod fold;
mod run;

use std::ops::Range;

pub(crate) use fold::fold_channels;
pub(crate) use run::{BLOCK_WINDOWS, Run};

/// Along one axis, tap `k` of output `i` lies on input `i * stride + k * dilation - pad_before`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The size of the input.
    pub input: usize,
    /// The number of windows.
    pub output: usize,
    /// The taps in a window; at least 1.
    pub kernel: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps; at least 1.
    pub dilation: usize,
    /// Padding before the input.
    pub pad_before: usize,
    /// Padding after the input. Windows may reach beyond it.
    pub pad_after: usize,
}

impl Axis {
    /// Whether each position has a number. Kernels would take one that wraps for an input's.
    fn is_countable(&self) -> bool {
        let [input, output, kernel, stride, dilation] =
            [self.input, self.output, self.kernel, self.stride, self.dilation].map(|n| n as u128);
        let reach =
            (output.saturating_sub(1) * stride).saturating_add(kernel.saturating_sub(1) * dilation);
        let padded = self.pad_before as u128 + input + self.pad_after as u128;
        kernel > 0 && dilation > 0 && reach.max(padded) < usize::MAX as u128
    }

    /// The taps of a window that lie before `end`, which counts from the start of the padding.
    #[inline]
    fn taps_before(&self, output: usize, end: usize) -> usize {
        match end.saturating_sub(output * self.stride) {
            0 => 0,
            room if room > (self.kernel - 1) * self.dilation => self.kernel,
            room => room.div_ceil(self.dilation),
        }
    }

    /// The taps of a window that lie on the input, and the input under the first of them.
    #[inline]
    fn span(&self, output: usize) -> (Range<usize>, usize) {
        let first = self.taps_before(output, self.pad_before);
        let end = self.taps_before(output, self.pad_before + self.input);
        let start = (output * self.stride).saturating_add(first.saturating_mul(self.dilation));
        (first..end, start.saturating_sub(self.pad_before))
    }

    #[inline]
    fn padded_taps(&self, output: usize) -> f64 {
        self.taps_before(output, self.pad_before + self.input + self.pad_after) as f64
    }
}

/// The windows over a batch of images: one for each output pixel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Windows {
    /// The number of images.
    pub batch: usize,
    /// The spatial axes, outermost first; at least one.
    pub axes: Vec<Axis>,
}

impl Windows {
    /// The pixels of the whole input.
    pub fn input_pixels(&self) -> usize {
        self.batch.saturating_mul(self.product(|axis| axis.input))
    }

    /// The pixels of the whole output.
    pub fn output_pixels(&self) -> usize {
        self.batch.saturating_mul(self.product(|axis| axis.output))
    }

    /// The taps in a window.
    pub fn taps(&self) -> usize {
        self.product(|axis| axis.kernel)
    }

    /// Visits the windows in order, from that of output `pixel` on.
    pub fn cursor(&self, pixel: usize) -> Cursor<'_> {
        let (last, outer) = self.axes.split_last().expect("windows need a spatial axis");
        let (row, column) = (pixel / last.output.max(1), pixel % last.output.max(1));
        let (lines, taps, span) = Default::default();
        Cursor { outer, last, row, column, lines, padded_lines: 1.0, taps, span }
    }

    /// Whether each window is just the input pixel at its own position.
    pub(crate) fn are_pixels(&self) -> bool {
        self.axes.iter().all(|axis| {
            (axis.kernel, axis.stride, axis.pad_before, axis.output) == (1, 1, 0, axis.input)
        })
    }

    /// Panics unless the lengths are those of an input and an output with these channels.
    pub(crate) fn check(
        &self,
        (x, x_channels): (usize, usize),
        (out, out_channels): (usize, usize),
    ) {
        assert_eq!(Some(x), self.input_pixels().checked_mul(x_channels), "wrong input length");
        assert_eq!(
            Some(out),
            self.output_pixels().checked_mul(out_channels),
            "wrong output length"
        );
        assert!(out == 0 || self.axes.iter().all(Axis::is_countable), "{self:?} are out of range");
    }

    fn product(&self, size: fn(&Axis) -> usize) -> usize {
        self.axes.iter().map(size).fold(1, usize::saturating_mul)
    }
}

/// A tap that lies on the input.
#[derive(Clone, Copy, Debug)]
pub struct Tap {
    /// Its position in the window. It wraps if there are more taps than a `usize` counts.
    pub index: usize,
    /// Its input pixel, less the window's [`base`](Window::base).
    pub offset: usize,
}

/// The part of a window that lies on the input.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    /// What the taps' offsets count from.
    pub base: usize,
    /// The taps, in order.
    pub taps: &'a [Tap],
    /// How many taps lie on the input or on its padding.
    pub padded_taps: f64,
}

/// A position among [`Windows`]. Away from the edges, a step only moves the base of the same taps.
pub struct Cursor<'a> {
    outer: &'a [Axis],
    last: &'a Axis,
    row: usize,
    column: usize,
    /// The starts of the input lines under the current row of windows.
    lines: Vec<Tap>,
    padded_lines: f64,
    taps: Vec<Tap>,
    /// The part of the last axis that `taps` covers; none before a row is entered.
    span: Option<Range<usize>>,
}

impl Cursor<'_> {
    /// The next window, which must exist.
    #[inline]
    pub fn advance(&mut self) -> Window<'_> {
        if self.column == self.last.output {
            (self.row, self.column, self.span) = (self.row + 1, 0, None);
        }
        let (span, base) = self.last.span(self.column);
        if self.span.as_ref() != Some(&span) {
            self.list_taps(span);
        }
        let padded_taps = self.padded_lines * self.last.padded_taps(self.column);
        self.column += 1;
        Window { base, taps: &self.taps, padded_taps }
    }

    /// Like [`advance`](Self::advance), but also passes the windows after it that differ only in
    /// lying one stride further each. Gives their number with the first's, which is at most `most`.
    #[inline]
    pub(crate) fn advance_alike(&mut self, most: usize) -> (Window<'_>, usize) {
        let Window { base, padded_taps, .. } = self.advance();
        let Axis { input, output, kernel, stride, dilation, .. } = *self.last;
        let mut more = 0;
        if self.span == Some(0..kernel) {
            let room = input - (base + (kernel - 1) * dilation + 1);
            more = (room / stride).min(output - self.column).min(most - 1);
        }
        self.column += more;
        (Window { base, taps: &self.taps, padded_taps }, 1 + more)
    }

    fn list_taps(&mut self, span: Range<usize>) {
        if self.span.is_none() {
            self.list_lines();
        }
        extend(&self.lines, self.last, span.clone(), 0, &mut self.taps);
        self.span = Some(span);
    }

    fn list_lines(&mut self) {
        let mut rows: usize = self.outer.iter().map(|axis| axis.output).product();
        self.lines.clear();
        // With no pixels in a line, the other axes may be of any size, and nothing lies on them.
        self.lines
            .extend((self.last.input > 0).then_some(Tap { index: 0, offset: self.row / rows }));
        self.padded_lines = 1.0;
        for axis in self.outer {
            rows /= axis.output;
            let output = self.row / rows % axis.output;
            let (span, start) = axis.span(output);
            extend(&self.lines, axis, span, start, &mut self.taps);
            std::mem::swap(&mut self.lines, &mut self.taps);
            self.padded_lines *= axis.padded_taps(output);
        }
    }
}

/// Gives each of the `outer` taps one more axis, on which tap `span.start` lies on input `start`.
fn extend(outer: &[Tap], axis: &Axis, span: Range<usize>, start: usize, out: &mut Vec<Tap>) {
    out.clear();
    for tap in outer {
        out.extend(span.clone().enumerate().map(|(step, index)| Tap {
            index: tap.index.wrapping_mul(axis.kernel).wrapping_add(index),
            offset: tap.offset * axis.input + start + step * axis.dilation,
        }));
    }
}
