//! Layer and root-mean-square normalisation of contiguous rows.

use crate::ThreadPool;
use crate::reduce::sum_blocks;
use crate::simd::prelude::*;
use crate::simd::{self, dispatch, load};
use crate::split::{part, split_work};

/// A normalisation of rows as long as its gain: (x - mean) / sqrt(variance + epsilon) * gain + bias.
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    gain: &'a [f32],
    bias: Option<&'a [f32]>,
    epsilon: f32,
    centred: bool,
}

impl<'a> Norm<'a> {
    /// Layer normalisation.
    ///
    /// # Panics
    /// If `bias` differs from `gain` in length.
    pub fn layer(gain: &'a [f32], bias: Option<&'a [f32]>, epsilon: f32) -> Self {
        assert!(bias.is_none_or(|bias| bias.len() == gain.len()), "gain and bias differ in length");
        Self { gain, bias, epsilon, centred: true }
    }

    /// Root-mean-square normalisation, which takes the mean to be zero. Panics as [`Norm::layer`] does.
    pub fn rms(gain: &'a [f32], bias: Option<&'a [f32]>, epsilon: f32) -> Self {
        Self { centred: false, ..Self::layer(gain, bias, epsilon) }
    }

    /// Writes the normalised rows of `x` to `out`.
    ///
    /// # Panics
    /// If the lengths differ, or are not a multiple of the gain's.
    pub fn apply(&self, pool: &ThreadPool, x: &[f32], out: &mut [f32]) {
        assert_eq!(x.len(), out.len(), "input and output differ in length");
        self.rows(pool, Some(x), out);
    }

    /// [`Norm::apply`] with the result replacing the input.
    pub fn apply_in_place(&self, pool: &ThreadPool, values: &mut [f32]) {
        self.rows(pool, None, values);
    }

    fn rows(&self, pool: &ThreadPool, source: Option<&[f32]>, out: &mut [f32]) {
        let len = self.gain.len();
        assert!(out.len().is_multiple_of(len), "the last row is incomplete");
        let level = simd::level();
        split_work(pool, out, len, 3, |offset, out| {
            dispatch!(level, simd => for (index, row) in out.chunks_exact_mut(len).enumerate() {
                self.row(simd, part(source, offset + index * len, len), row);
            });
        });
    }

    /// The mean, and the factor that gives unit variance. The variance takes a second pass, since
    /// the one-pass formula cancels when the mean is large.
    #[inline(always)]
    fn moments<S: Simd>(&self, simd: S, row: &[f32]) -> (f32, f32) {
        let share = (row.len() as f64).recip();
        let mut mean = 0.0;
        if self.centred {
            mean = (sum_blocks(
                simd,
                row,
                0.0,
                #[inline(always)]
                |sum, x| sum + x,
            ) * share) as f32;
        }
        let squares = sum_blocks(
            simd,
            row,
            mean,
            #[inline(always)]
            |sum, x| (x - mean).mul_add(x - mean, sum),
        );
        (mean, ((squares * share) as f32 + self.epsilon).sqrt().recip())
    }

    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, source: Option<&[f32]>, row: &mut [f32]) {
        let (mean, scale) = self.moments(simd, source.unwrap_or(row));
        let (len, lanes) = (row.len(), S::f32s::LEN);
        let (source, bias, gain) =
            (part(source, 0, len), part(self.bias, 0, len), &self.gain[..len]);
        // Neither loop fuses its multiplication, so that both round alike.
        let mut at = 0;
        while at + lanes <= len {
            let mut y =
                (load(simd, source.unwrap_or(row), at) - mean) * scale * load(simd, gain, at);
            if let Some(bias) = bias {
                y += load(simd, bias, at);
            }
            y.store_slice(&mut row[at..at + lanes]);
            at += lanes;
        }
        for at in at..len {
            let y = (source.unwrap_or(row)[at] - mean) * scale * gain[at];
            row[at] = bias.map_or(y, |bias| y + bias[at]);
        }
    }
}
