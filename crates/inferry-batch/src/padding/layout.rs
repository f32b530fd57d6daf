//! Moves a sample's elements into a padded array, and out again.

use std::ops::Range;

use inferry_tensor::{Appender, Memory, Shape, Tensor, element_count};

use super::Pad;
use super::fill::Pattern;
use super::sink::Sink;
use crate::error::Result;
use crate::stack::{batch_shape, rows};

/// Stacks one array of samples that are known to agree, into the sink that `allocate` makes for the
/// batch's shape. `pads` are the array's own, with their sizes.
pub(super) fn pad_and_stack<S: Sink>(
    samples: &[Vec<Tensor>],
    array: usize,
    pads: &[(&Pad, usize)],
    memory: &Memory,
    allocate: impl FnOnce(&[usize]) -> Result<S>,
) -> Result<(S, Shape)> {
    let first = &samples[0][array];
    let mut padded = Shape::from_slice(first.shape());
    pads.iter().for_each(|&(pad, size)| padded[pad.dim] = size);
    let shape = batch_shape(samples.len(), &padded);
    let is_empty = element_count(&shape)? == 0;
    let mut gaps: Vec<_> = padded.iter().map(|_| None).collect();
    for &(pad, _) in pads {
        gaps[pad.dim] = Some((pad, Pattern::new(pad, first.dtype(), &shape, memory)?));
    }
    let mut writer = Writer { out: allocate(&shape)?, padded, gaps };
    if !is_empty {
        for (row, sample) in samples.iter().enumerate() {
            writer.write(&sample[array], 0, 0, row)?;
        }
    }
    Ok((writer.out, shape))
}

struct Writer<'a, S> {
    out: S,
    padded: Shape,
    /// For each dimension, how it is padded.
    gaps: Vec<Option<(&'a Pad, Pattern)>>,
}

impl<S: Sink> Writer<'_, S> {
    /// Writes the block of `sample` that starts at `start` and spans the dimensions from `from`.
    /// `row` is its index into the batch's dimensions before those.
    fn write(&mut self, sample: &Tensor, from: usize, start: usize, row: usize) -> Result<()> {
        let shape = sample.shape();
        // Skipping dimensions of size 1 bounds the depth, whatever the rank.
        let Some(dim) = (from..shape.len()).find(|&dim| (shape[dim], self.padded[dim]) != (1, 1))
        else {
            return self.out.append_repeated(sample, start..start + 1, 1);
        };
        let (length, size) = (shape[dim], self.padded[dim]);
        let place = self.gaps[dim].as_ref().map_or(0..size, |(pad, _)| pad.place(length, size));
        let step: usize = shape[dim + 1..].iter().product();
        self.write_gap(dim, row, place.start)?;
        if shape[dim + 1..] == self.padded[dim + 1..] {
            self.out.append_repeated(sample, start..start + length * step, 1)?;
        } else {
            for (own, at) in place.clone().enumerate() {
                self.write(sample, dim + 1, start + own * step, row * size + at)?;
            }
        }
        self.write_gap(dim, row, size - place.end)
    }

    fn write_gap(&mut self, dim: usize, row: usize, length: usize) -> Result<()> {
        let Some((_, pattern)) = &self.gaps[dim] else { return Ok(()) };
        pattern.write(&mut self.out, row, length * self.padded[dim + 1..].iter().product::<usize>())
    }
}

/// The part of `padded` within one range for each dimension. Whole rows are shared, not copied.
pub(super) fn crop(padded: &Tensor, window: &[Range<usize>], memory: &Memory) -> Result<Tensor> {
    let shape: Shape = window.iter().map(Range::len).collect();
    let full = padded.shape();
    let last = match (0..full.len()).rfind(|&dim| shape[dim] != full[dim]) {
        None => return Ok(padded.clone()),
        Some(0) => return rows(padded, window[0].clone()),
        Some(last) => last,
    };
    let mut out = Appender::new(memory, padded.dtype(), &shape)?;
    let strides = inferry_tensor::row_major_strides(full);
    let run = shape[last] * strides[last];
    let runs = if shape.contains(&0) { 0 } else { shape[..last].iter().product() };
    for mut index in 0..runs {
        let mut start = window[last].start * strides[last];
        for dim in (0..last).rev() {
            start += (window[dim].start + index % shape[dim]) * strides[dim];
            index /= shape[dim];
        }
        out.append(padded, start..start + run)?;
    }
    Ok(out.finish()?)
}
