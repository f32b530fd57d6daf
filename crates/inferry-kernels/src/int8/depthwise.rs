//! Convolution of each channel of a byte image by itself.

use super::Image;
use super::output::Writer;
use crate::ThreadPool;
use crate::gemm::{PANEL, blocks, part, task_count};
use crate::simd::{self, dispatch};
use crate::window::Windows;

/// Sums that are finished together: enough to spread the cost of starting on them, and few enough
/// for the first-level cache.
const BLOCK_SUMS: usize = 2048;

/// `weights` are `[taps, channels]`, less their zero points.
pub(super) fn convolve(
    pool: &ThreadPool,
    windows: &Windows,
    weights: &[i32],
    x: Image<'_>,
    out: &Writer<'_>,
) {
    let (level, channels, pixels) = (simd::level(), out.cols, windows.output_pixels());
    let (width, flip) = (channels.next_multiple_of(PANEL), if x.signed { 0x80 } else { 0 });
    // Padding is read as a pixel of zero points, so the part of every sum that they make is the same.
    let (padding, mut starts) = (vec![x.zero_point; channels], vec![0i32; channels]);
    for tap in weights.chunks_exact(channels) {
        for (start, weight) in starts.iter_mut().zip(tap) {
            *start = start.wrapping_sub(weight * i32::from(x.zero_point ^ flip));
        }
    }
    let tasks = task_count(pool.threads(), pixels.saturating_mul(weights.len())).min(pixels);
    pool.run(tasks, |task| {
        let (own, block) = (part(pixels, 1, tasks, task), (BLOCK_SUMS / width).max(1));
        let (mut sums, mut cursor) = (vec![0; block * width], windows.cursor(own.start));
        let mut sources = vec![&padding[..]; windows.taps()];
        for pixels in blocks(own, block) {
            let sums = &mut sums[..pixels.len() * width];
            dispatch!(level, _simd => for sums in sums.chunks_exact_mut(width) {
                let window = cursor.advance();
                if window.taps.len() < sources.len() {
                    sources.fill(&padding);
                }
                for tap in window.taps {
                    sources[tap.index] = &x.values[(window.base + tap.offset) * channels..][..channels];
                }
                let pixel = Pixel { sources: &sources, weights, starts: &starts, flip };
                if x.signed { pixel.sum(sums) } else { Pixel { flip: 0, ..pixel }.sum(sums) }
            });
            // SAFETY: the output has a row for each window, and each is in one task's part.
            unsafe { out.write(pixels.start, 0..channels, sums) };
        }
    });
}

/// The terms of one output pixel. Each source has as many channels as there are `starts`.
#[derive(Clone, Copy)]
struct Pixel<'a> {
    sources: &'a [&'a [u8]],
    weights: &'a [i32],
    starts: &'a [i32],
    flip: u8,
}

impl Pixel<'_> {
    #[inline(always)]
    fn sum(self, sums: &mut [i32]) {
        let channels = self.starts.len();
        assert_eq!(self.weights.len(), self.sources.len() * channels);
        let done = self.sum_by::<{ 4 * PANEL }>(0, sums);
        let done = self.sum_by::<PANEL>(done, sums);
        let done = self.sum_by::<{ PANEL / 2 }>(done, sums);
        self.sum_by::<1>(done, sums);
    }

    /// Sums `N` channels at a time from `first` on, and gives the first that is left.
    #[inline(always)]
    fn sum_by<const N: usize>(self, mut first: usize, out: &mut [i32]) -> usize {
        let channels = self.starts.len();
        while let Some(&(mut sums)) = self.starts[first..].first_chunk::<N>() {
            for (tap, source) in self.sources.iter().enumerate() {
                // SAFETY: each source, and each tap of the weights, has all the channels.
                let (levels, weights) = unsafe {
                    let weights = self.weights.as_ptr().add(tap * channels + first);
                    (&*source.as_ptr().add(first).cast::<[u8; N]>(), &*weights.cast::<[i32; N]>())
                };
                for lane in 0..N {
                    // The cast changes no weight, and allows a cheaper multiplication.
                    let product =
                        i32::from(levels[lane] ^ self.flip) * i32::from(weights[lane] as i16);
                    sums[lane] = sums[lane].wrapping_add(product);
                }
            }
            out[first..][..N].copy_from_slice(&sums);
            first += N;
        }
        first
    }
}
