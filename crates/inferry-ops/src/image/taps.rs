//! Samples between pixels, worked out once and then read from every channel.

use inferry_tensor::Memory;

use crate::Result;
use crate::numeric::Number;

/// The place of a pixel that lies outside the image, and so reads as zero.
const OUTSIDE: usize = usize::MAX;

/// The weighted pixels of each sample.
pub(crate) struct Taps {
    taps: Vec<(usize, f64)>,
    per_sample: usize,
    newest: usize,
}

impl Taps {
    /// Room for `samples` samples that read `width` pixels along each of `rank` axes.
    pub(crate) fn new(memory: &Memory, samples: usize, width: usize, rank: usize) -> Result<Taps> {
        let per_sample = width.saturating_pow(rank as u32);
        memory.check(samples.saturating_mul(per_sample), size_of::<(usize, f64)>())?;
        Ok(Taps { taps: Vec::with_capacity(samples * per_sample), per_sample, newest: 0 })
    }

    /// Starts a sample, which must then be [spread](Self::spread) along each axis in order.
    pub(crate) fn begin(&mut self, weight: f64) {
        self.newest = self.taps.len();
        self.taps.push((0, weight));
    }

    /// Spreads the newest sample over weighted whole positions along an axis of `size` pixels.
    pub(crate) fn spread(&mut self, size: usize, along: &[(f64, f64)]) {
        let count = self.taps.len() - self.newest;
        self.taps.resize(self.newest + count * along.len(), (OUTSIDE, 0.0));
        let taps = &mut self.taps[self.newest..];
        for old in (0..count).rev() {
            let (place, weight) = taps[old];
            for (new, &(position, share)) in taps[old * along.len()..].iter_mut().zip(along) {
                *new = if place != OUTSIDE && (0.0..size as f64).contains(&position) {
                    (place * size + position as usize, weight * share)
                } else {
                    (OUTSIDE, 0.0)
                };
            }
        }
    }

    /// Writes every sample of one channel.
    pub(crate) fn read<T: Number + Into<f64>>(&self, plane: &[T], out: &mut [T]) {
        for (out, taps) in out.iter_mut().zip(self.taps.chunks_exact(self.per_sample)) {
            let weighed = |&(place, weight): &(usize, f64)| {
                plane.get(place).map_or(0.0, |&pixel| pixel.into() * weight)
            };
            *out = T::from_f64(taps.iter().map(weighed).sum());
        }
    }
}

/// The two whole positions around `x`, with their weights in a linear interpolation.
pub(crate) fn linear(x: f64) -> [(f64, f64); 2] {
    let low = x.floor();
    [(low, 1.0 - (x - low)), (low + 1.0, x - low)]
}

/// The weight of a pixel at a distance of up to 2, in Keys's cubic convolution with coefficient `a`.
pub(super) fn cubic(a: f64, distance: f64) -> f64 {
    if distance < 1.0 {
        ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
    } else {
        a * (distance - 1.0) * (distance - 2.0).powi(2)
    }
}
