//! Runs of neighbouring windows, with a pointer to each pixel under them.
//!
//! Padding is one more pixel to point at, so kernels treat the edges of an image like its middle.

use super::{Axis, Tap, Windows};

/// Most windows in a run, which keeps its pointers in the first-level cache.
const RUN_WINDOWS: usize = 126;

/// Most windows that a kernel takes at once. A run has pointers for a whole last block.
pub(crate) const BLOCK_WINDOWS: usize = 7;

/// With a longer stride or window, most pointers would never be used.
const MAX_STRIDE: usize = 4;
const MAX_EXTENT: usize = 64;

/// Most taps in a window, which bounds the number of pointers.
const MAX_TAPS: usize = 512;

/// Windows that follow each other along the last axis.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    /// The output pixel of the first window.
    pub first: usize,
    pub windows: usize,
    pub axis: &'a Axis,
    lines: &'a [Tap],
    column: usize,
    pointers: &'a [*const f32],
    pointers_per_line: usize,
}

impl Run<'_> {
    /// For each line of input under the run: the index of its first tap in a window, and its
    /// pixels from that tap of `window` on. They cover [`BLOCK_WINDOWS`] windows or more.
    #[inline(always)]
    pub(crate) fn lines(
        &self,
        window: usize,
    ) -> impl Iterator<Item = (usize, *const *const f32)> + Clone {
        let (start, kernel) =
            (self.pointers.as_ptr().wrapping_add(window * self.axis.stride), self.axis.kernel);
        let step = self.pointers_per_line;
        (0..)
            .zip(self.lines)
            .map(move |(index, line)| (line.index * kernel, start.wrapping_add(index * step)))
    }

    /// Whether `count` windows from `window` on are clear of the padding along the last axis.
    #[inline(always)]
    pub(crate) fn are_inside(&self, window: usize, count: usize) -> bool {
        let Axis { input, kernel, stride, dilation, pad_before, .. } = *self.axis;
        let start = (self.column + window) * stride;
        start >= pad_before
            && start - pad_before + (count - 1) * stride + (kernel - 1) * dilation < input
    }
}

impl Windows {
    /// Whether [`Self::for_each_run`] may be called.
    pub(crate) fn form_runs(&self) -> bool {
        let is_compact = |last: &Axis| {
            last.stride <= MAX_STRIDE && last.dilation.saturating_mul(last.kernel) <= MAX_EXTENT
        };
        self.input_pixels() > 0
            && self.taps() <= MAX_TAPS
            && self.axes.last().is_some_and(is_compact)
    }

    /// Visits the output pixels in `out`, which start at pixel `first`, a run at a time.
    ///
    /// `padding` is one pixel, and each pointer is at as many values. If `x` holds fewer lines than
    /// the input has, it is a ring: line `i` is at `i` modulo their number.
    pub(crate) fn for_each_run(
        &self,
        (x, padding): (&[f32], &[f32]),
        (mut out, out_channels): (&mut [f32], usize),
        mut first: usize,
        visit: &mut dyn FnMut(&Run<'_>, &mut [f32]),
    ) {
        let (mut cursor, mut pointers) = (self.cursor(first), Vec::new());
        let (axis, channels) = (cursor.last, padding.len());
        let line_len = axis.input * channels;
        let ring_lines = x.len() / line_len.max(1);
        while !out.is_empty() {
            cursor.list_lines();
            let column = cursor.column;
            let windows = (axis.output - column).min(RUN_WINDOWS).min(out.len() / out_channels);
            let last_start = (windows + BLOCK_WINDOWS - 2) * axis.stride;
            let pointers_per_line = last_start + (axis.kernel - 1) * axis.dilation + 1;
            let start = column * axis.stride;
            let before = axis.pad_before.saturating_sub(start).min(pointers_per_line);
            let skipped = start.saturating_sub(axis.pad_before).min(axis.input);
            let inside = skipped..axis.input.min(skipped + pointers_per_line - before);
            pointers.resize(cursor.lines.len() * pointers_per_line, padding.as_ptr());
            for (line, slots) in cursor.lines.iter().zip(pointers.chunks_mut(pointers_per_line)) {
                let line = x[line.offset % ring_lines * line_len..].as_ptr();
                let (left, rest) = slots.split_at_mut(before);
                let (middle, right) = rest.split_at_mut(inside.len());
                // Stepping, because the baseline instruction sets multiply 64-bit lanes slowly.
                let mut pixel = line.wrapping_add(inside.start * channels);
                for slot in middle {
                    (*slot, pixel) = (pixel, pixel.wrapping_add(channels));
                }
                left.fill(padding.as_ptr());
                right.fill(padding.as_ptr());
            }
            let (lines, pointers) = (&cursor.lines, &pointers);
            visit(
                &Run { first, windows, axis, lines, column, pointers, pointers_per_line },
                out.split_off_mut(..windows * out_channels)
                    .expect("the run is no longer than `out`"),
            );
            first += windows;
            cursor.column += windows;
            if cursor.column == axis.output {
                (cursor.row, cursor.column) = (cursor.row + 1, 0);
            }
        }
    }
}
