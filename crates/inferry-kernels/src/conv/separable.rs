//! A depthwise convolution and the pointwise ones around it, computed in bands of rows.
//!
//! The images between them are several times larger than the input and the output. Here they never
//! exist as a whole: each thread keeps a few lines of them, which stay in its second-level cache.

use std::ops::Range;

use super::{Convolution, sliding};
use crate::ThreadPool;
use crate::gemm::{Epilogue, MatRef, Region, Rhs, blocks};
use crate::scratch::with_scratch;
use crate::simd::{self, Level};
use crate::split::split_work;
use crate::window::Axis;

/// Output pixels in a band, if lines are shorter: enough to spread the cost of reading the weights.
const BAND_PIXELS: usize = 96;

/// Up to three convolutions, each of which reads the result of the one before.
#[derive(Clone, Copy, Debug)]
pub struct Separable<'a> {
    /// A pointwise convolution.
    pub expand: Option<Convolution<'a>>,
    /// A depthwise convolution over two axes.
    pub depthwise: Convolution<'a>,
    /// A pointwise convolution.
    pub project: Option<Convolution<'a>>,
}

impl Separable<'_> {
    /// Whether [`Self::convolve`] can compute these convolutions.
    pub fn is_supported(&self) -> bool {
        let Convolution { windows, shape, .. } = self.depthwise;
        let is_pointwise = |conv: &Convolution<'_>| {
            conv.shape.groups == 1 && conv.windows.are_pixels() && !conv.packed.is_empty()
        };
        shape.is_depthwise()
            && windows.axes.len() == 2
            && windows.output_pixels() > 0
            && windows.axes[0].dilation == 1
            && sliding::suits(simd::level(), &self.depthwise)
            && self.expand.iter().chain(&self.project).all(is_pointwise)
    }

    /// Whether it is also faster than one convolution after the other. Each band reads all the
    /// weights again, so they must be small beside the image. With several threads, bands also
    /// spare the image its way from one core's cache to another's.
    pub fn is_faster(&self, threads: usize) -> bool {
        if !self.is_supported() {
            return false;
        }
        let (Convolution { windows, shape, .. }, (down, _)) = (self.depthwise, self.axes());
        let weights: usize =
            self.expand.iter().chain(&self.project).map(|conv| conv.packed.len()).sum();
        let image = (windows.input_pixels() / windows.batch).saturating_mul(shape.groups);
        // Two threads both expand the lines where their rows meet, so each needs enough rows.
        let has_rows =
            windows.batch.saturating_mul(down.output) / threads.max(1) >= 2 * down.kernel;
        has_rows && weights < if threads > 1 { image.saturating_mul(2) } else { image / 4 }
    }

    /// The values of working memory that each thread takes, if [`Self::is_supported`].
    pub fn scratch_len(&self) -> usize {
        let (ring, band) = self.buffer_lens();
        ring.saturating_add(band)
    }

    /// Writes the result of the last convolution into `out`, whose old values are ignored.
    ///
    /// # Panics
    /// Unless [`Self::is_supported`], or if any sizes disagree.
    pub fn convolve(&self, pool: &ThreadPool, x: &[f32], out: &mut [f32]) {
        assert!(self.is_supported(), "these convolutions cannot be computed in bands");
        let (mut len, mut channels, mut work) = (x.len(), None, 0usize);
        for conv in self.expand.iter().chain([&self.depthwise]).chain(&self.project) {
            assert!(channels.is_none_or(|channels| channels == conv.shape.channels()));
            let out_len = conv.windows.output_pixels().saturating_mul(conv.shape.filters());
            conv.check(len, out_len);
            (len, channels) = (out_len, Some(conv.shape.filters()));
            work = work.saturating_add(out_len.saturating_mul(conv.shape.depth()));
        }
        assert_eq!(len, out.len(), "wrong output length");
        let line_len = len / self.depthwise.windows.batch / self.axes().0.output;
        let (level, (ring_len, _)) = (simd::level(), self.buffer_lens());
        split_work(pool, out, line_len, work.div_ceil(len), |offset, out| {
            with_scratch(self.scratch_len(), |scratch| {
                let rows = offset / line_len..(offset + out.len()) / line_len;
                self.convolve_rows(level, x, rows, scratch.split_at_mut(ring_len), out);
            });
        });
    }

    fn axes(&self) -> (&Axis, &Axis) {
        (&self.depthwise.windows.axes[0], &self.depthwise.windows.axes[1])
    }

    fn band_rows(&self) -> usize {
        let (down, across) = self.axes();
        BAND_PIXELS.div_ceil(across.output).min(down.output)
    }

    /// The lengths of the ring of expanded lines, and of a band of the depthwise result.
    fn buffer_lens(&self) -> (usize, usize) {
        let ((down, across), channels) = (self.axes(), self.depthwise.shape.groups);
        let lines = ((self.band_rows() - 1) * down.stride + down.kernel).min(down.input);
        (
            self.expand.map_or(0, |_| (lines * across.input).saturating_mul(channels)),
            self.project.map_or(0, |_| (self.band_rows() * across.output).saturating_mul(channels)),
        )
    }

    /// `rows` counts the output lines of all images, and `out` holds just those.
    fn convolve_rows(
        &self,
        level: Level,
        x: &[f32],
        rows: Range<usize>,
        (ring, band): (&mut [f32], &mut [f32]),
        mut out: &mut [f32],
    ) {
        let ((down, across), channels) = (self.axes(), self.depthwise.shape.groups);
        let (out_line_len, line_len) = (out.len() / rows.len(), across.input * channels);
        let mut expanded = 0;
        for image in rows.start / down.output..rows.end.div_ceil(down.output) {
            let top = image * down.output;
            let line_at = |padded: usize| {
                image * down.input + padded.saturating_sub(down.pad_before).min(down.input)
            };
            for own in blocks(
                rows.start.saturating_sub(top)..down.output.min(rows.end - top),
                self.band_rows(),
            ) {
                if let Some(expand) = &self.expand {
                    expanded = expanded.max(line_at(own.start * down.stride));
                    let end = line_at((own.end - 1) * down.stride + down.kernel);
                    while expanded < end {
                        let free = expanded % (ring.len() / line_len) * line_len;
                        let lines = (end - expanded).min((ring.len() - free) / line_len);
                        let first = expanded * across.input;
                        let x = &x[first * expand.shape.channels()..];
                        pointwise(level, expand, x, first, &mut ring[free..][..lines * line_len]);
                        expanded += lines;
                    }
                }
                let source = if self.expand.is_some() { &*ring } else { x };
                let first = (top + own.start) * across.output;
                let out =
                    out.split_off_mut(..own.len() * out_line_len).expect("a line for each row");
                if let Some(project) = &self.project {
                    let band = &mut band[..own.len() * across.output * channels];
                    sliding::convolve(level, &self.depthwise, source, first, band);
                    pointwise(level, project, band, first, out);
                } else {
                    sliding::convolve(level, &self.depthwise, source, first, out);
                }
            }
        }
    }
}

/// Fills `out` on this thread. Both it and `x` start at pixel `first` of their images.
fn pointwise(level: Level, conv: &Convolution<'_>, x: &[f32], first: usize, out: &mut [f32]) {
    let filters = conv.shape.filters();
    let residual = conv.epilogue.residual.map(|all| &all[first * filters..][..out.len()]);
    let region = Region {
        a: MatRef::row_major(x, out.len() / filters, conv.shape.channels()),
        b: Rhs::Packed(conv.shape.group_matrix(conv.packed, 0)),
        cols: 0..filters,
        epilogue: Epilogue { residual, ..conv.epilogue },
        out: out.as_mut_ptr(),
        out_stride: filters,
    };
    // SAFETY: the region's outputs lie in `out`, which is borrowed mutably.
    unsafe { region.compute(level) };
}
