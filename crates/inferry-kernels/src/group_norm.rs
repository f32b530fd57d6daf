//! Normalisation of groups of channels over a whole image, with the channels last.

use crate::ThreadPool;
use crate::simd::{self, dispatch};
use crate::split::split_work;

/// Pixels whose moments are summed in `f32`, in two passes while they are in cache.
const BLOCK_PIXELS: usize = 64;

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias`, with the moments of each group of channels.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm<'a> {
    /// The number of groups.
    pub groups: usize,
    /// One value for each channel.
    pub gain: &'a [f32],
    /// One value for each channel.
    pub bias: &'a [f32],
    /// Added to each variance.
    pub epsilon: f32,
}

impl GroupNorm<'_> {
    /// Normalises one image in place.
    ///
    /// # Panics
    /// Unless the channels make whole groups, and the image has whole pixels.
    pub fn apply(&self, pool: &ThreadPool, image: &mut [f32]) {
        let (level, channels) = (simd::level(), self.gain.len());
        assert!(channels == self.bias.len() && channels.is_multiple_of(self.groups), "bad groups");
        assert!(image.len().is_multiple_of(channels), "the last pixel is incomplete");
        if image.is_empty() {
            return;
        }
        let (means, factors) = self.statistics(&block_moments(pool, image, channels), image.len());
        split_work(pool, image, channels, 2, |_, image| {
            dispatch!(level, _simd => for pixel in image.chunks_exact_mut(channels) {
                let terms = means.iter().zip(&factors).zip(self.bias);
                for (x, ((mean, factor), bias)) in pixel.iter_mut().zip(terms) {
                    *x = (*x - mean) * factor + bias;
                }
            });
        });
    }

    /// Each channel's mean and factor, from the moments of the blocks of an image of `len` values.
    fn statistics(&self, moments: &[f32], len: usize) -> (Vec<f32>, Vec<f32>) {
        let channels = self.gain.len();
        let (pixels, width) = (len / channels, channels / self.groups);
        let (mut means, mut factors) = (Vec::new(), Vec::new());
        for (group, gains) in self.gain.chunks(width).enumerate() {
            let average = |term: &dyn Fn(f64, f64) -> f64| {
                let mut sum = 0.0;
                for (index, block) in moments.chunks_exact(2 * channels).enumerate() {
                    let count = BLOCK_PIXELS.min(pixels - index * BLOCK_PIXELS) as f64;
                    for at in group * width..(group + 1) * width {
                        sum += count * term(block[at].into(), block[channels + at].into());
                    }
                }
                sum / (pixels * width) as f64
            };
            let mean = average(&|mean, _| mean);
            let variance = average(&|own, variance| variance + (own - mean).powi(2));
            let inverse = (variance + f64::from(self.epsilon)).sqrt().recip();
            means.resize(means.len() + width, mean as f32);
            factors.extend(gains.iter().map(|&gain| (f64::from(gain) * inverse) as f32));
        }
        (means, factors)
    }
}

/// For each block of pixels, the channels' means and then their variances.
fn block_moments(pool: &ThreadPool, image: &[f32], channels: usize) -> Vec<f32> {
    let (level, block_len) = (simd::level(), BLOCK_PIXELS * channels);
    let mut moments = vec![0.0; image.len().div_ceil(block_len) * 2 * channels];
    split_work(pool, &mut moments, 2 * channels, BLOCK_PIXELS, |offset, moments| {
        let blocks = image.chunks(block_len).skip(offset / (2 * channels));
        dispatch!(level, _simd => for (out, block) in moments.chunks_mut(2 * channels).zip(blocks) {
            let ((means, variances), count) =
                (out.split_at_mut(channels), (block.len() / channels) as f32);
            // Summing differences from the first pixel keeps the digits of a large mean.
            let first = &block[..channels];
            for pixel in block.chunks_exact(channels) {
                for ((sum, x), first) in means.iter_mut().zip(pixel).zip(first) {
                    *sum += x - first;
                }
            }
            for (mean, first) in means.iter_mut().zip(first) {
                *mean = *mean / count + first;
            }
            for pixel in block.chunks_exact(channels) {
                for ((sum, x), mean) in variances.iter_mut().zip(pixel).zip(&*means) {
                    *sum += (x - mean) * (x - mean);
                }
            }
            for variance in variances {
                *variance /= count;
            }
        });
    });
    moments
}
