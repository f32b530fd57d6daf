//! Convolution as a matrix product whose rows point into the image.

use std::ops::Range;

use super::Convolution;
use crate::ThreadPool;
use crate::gemm::{Grid, Indirect, Piece, TILE_ROWS};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;

/// Most output pixels in a task: enough to spread the cost of fetching each block of weights.
const TASK_PIXELS: usize = 144;

/// Most pixels in a task times the weights of a filter, which bounds a task's working memory.
const TASK_VALUES: usize = 1 << 20;

/// With fewer channels, changing pointers at each tap would take a good part of the time.
const FEW_CHANNELS: usize = 16;

/// How a window is cut into pieces that are each contiguous in the image.
struct Cut<'a> {
    conv: &'a Convolution<'a>,
    x: &'a [f32],
    /// The taps in a piece: one, or a whole line of the window.
    run: usize,
    /// A piece of padding.
    zeros: Vec<f32>,
}

pub(super) fn convolve(pool: &ThreadPool, conv: &Convolution<'_>, x: &[f32], out: &mut [f32]) {
    let (shape, level, cut) = (conv.shape, crate::simd::level(), Cut::new(conv, x));
    let most_pixels = (TASK_VALUES / shape.depth()).clamp(TILE_ROWS, TASK_PIXELS);
    let sizes = (conv.windows.output_pixels(), shape.depth() * shape.groups, shape.group_filters);
    let grid = Grid::new(pool.threads(), sizes, most_pixels);
    let (out, filters) = (SharedMut::new(out), shape.filters());
    pool.run(grid.tasks(), |task| {
        let (pixels, cols) = grid.task(task);
        let edges_len = if cut.run > 1 { pixels.len() * shape.depth() } else { 0 };
        with_scratch(edges_len, |edges| {
            let mut pieces = cut.point_at(pixels.clone(), edges);
            for group in 0..shape.groups {
                let first_col = group * shape.group_filters;
                let product = Indirect {
                    rows: pixels.len(),
                    pieces: &pieces,
                    piece_len: cut.run * shape.group_channels,
                    b: shape.group_matrix(conv.packed, group),
                    cols: cols.clone(),
                    epilogue: conv.epilogue,
                    out: out.ptr(),
                    out_stride: filters,
                    corner: (pixels.start, first_col),
                };
                // SAFETY: each pointer began at `run` whole pixels of `x`, the zeros or `edges`, and
                // has moved to this group's channels; `run` is 1 if there are several groups. The
                // caller checked the sizes of `out` and the epilogue, and the grid gives each
                // output to one task.
                unsafe { product.compute(level) };
                for pointer in pieces.as_flattened_mut() {
                    *pointer = pointer.wrapping_add(shape.group_channels);
                }
            }
        });
    });
}

impl<'a> Cut<'a> {
    fn new(conv: &'a Convolution<'a>, x: &'a [f32]) -> Self {
        let channels = conv.shape.channels();
        let narrow = conv.shape.groups == 1 && channels < FEW_CHANNELS;
        let line = conv.windows.axes.last().filter(|axis| narrow && axis.dilation == 1);
        let run = line.map_or(1, |axis| axis.kernel);
        Cut { conv, x, run, zeros: vec![0.0; run * channels] }
    }

    /// The pieces of the windows of `pixels`. Those that are partly padding are built in `edges`.
    fn point_at(&self, pixels: Range<usize>, mut edges: &mut [f32]) -> Vec<Piece> {
        let (run, channels) = (self.run, self.conv.shape.channels());
        let count = self.conv.shape.taps / run;
        let strips = pixels.len().div_ceil(TILE_ROWS);
        let mut pieces = vec![[self.zeros.as_ptr(); TILE_ROWS]; strips * count];
        let mut cursor = self.conv.windows.cursor(pixels.start);
        let step =
            self.conv.windows.axes.last().map_or(1, |axis| axis.stride).saturating_mul(channels);
        let mut next = 0;
        while next < pixels.len() {
            let (window, alike) = cursor.advance_alike(pixels.len() - next);
            let rows = next..next + alike;
            next = rows.end;
            let source =
                |offset, taps| &self.x[(window.base + offset) * channels..][..taps * channels];
            // Windows that come several at once have no padding along their lines.
            if alike > 1 || run == 1 {
                for tap in window.taps.iter().step_by(run) {
                    let span = (alike - 1) * step + run * channels;
                    let mut pointer =
                        self.x[(window.base + tap.offset) * channels..][..span].as_ptr();
                    let index = tap.index / run;
                    for row in rows.clone() {
                        pieces[row / TILE_ROWS * count + index][row % TILE_ROWS] = pointer;
                        pointer = pointer.wrapping_add(step);
                    }
                }
                continue;
            }
            let (row, strip) = (rows.start, &mut pieces[rows.start / TILE_ROWS * count..]);
            let Some(first) = window.taps.first() else { continue };
            let skipped = first.index % run;
            let line_end = first.index - skipped + run;
            let inside = window.taps.partition_point(|tap| tap.index < line_end);
            for tap in window.taps.iter().step_by(inside) {
                let mut line = source(tap.offset, inside);
                if inside < run {
                    let padded = edges.split_off_mut(..run * channels).expect("room for each line");
                    padded.fill(0.0);
                    padded[skipped * channels..][..line.len()].copy_from_slice(line);
                    line = padded;
                }
                strip[tap.index / run][row % TILE_ROWS] = line.as_ptr();
            }
        }
        pieces
    }
}
