//! Resamples one axis of a tensor.

use std::ops::{AddAssign, Mul};

use inferry_tensor::{Appender, DType, Element, Shape, Tensor};

use super::sampling::{Axis, Sampling};
use crate::index::gather_runs;
use crate::{Call, Result, args};

/// Fewer elements than this do not pay for handing them to another thread.
const TASK_ELEMENTS: usize = 1 << 15;

/// The pixels and weights of every sample of an axis.
pub(super) struct Taps {
    taps: Vec<(usize, f64)>,
    /// Sample `i` has the taps from `bounds[i]` to `bounds[i + 1]`.
    bounds: Vec<usize>,
}

impl Taps {
    /// `push` adds the taps of one sample, of which there are at most `most`.
    pub(super) fn new(
        call: &Call,
        samples: usize,
        most: usize,
        mut push: impl FnMut(usize, &mut Vec<(usize, f64)>),
    ) -> Result<Taps> {
        call.memory().check(samples, most.max(1).saturating_mul(size_of::<(usize, f64)>()))?;
        let (mut taps, mut bounds) = (Vec::new(), vec![0]);
        for sample in 0..samples {
            push(sample, &mut taps);
            bounds.push(taps.len());
        }
        Ok(Taps { taps, bounds })
    }

    /// Resamples an axis of a float32 or float64 image. A sample without taps is `outside`.
    pub(super) fn apply(
        &self,
        call: &Call,
        image: &Tensor,
        axis: usize,
        outside: f64,
    ) -> Result<Tensor> {
        match image.dtype() {
            DType::F32 => blend(call, image, axis, self, outside, |weight| weight as f32),
            _ => blend(call, image, axis, self, outside, |weight| weight),
        }
    }
}

pub(super) fn along(
    call: &Call,
    image: &Tensor,
    axis: &Axis,
    sampling: &Sampling,
) -> Result<Tensor> {
    if sampling.keeps(axis) {
        return Ok(image.clone());
    }
    let mut shape = Shape::from_slice(image.shape());
    shape[axis.index] = axis.to;
    if shape.contains(&0) {
        return Ok(Appender::new(call.memory(), image.dtype(), shape)?.finish()?);
    }
    let taps_per_sample = 2 * sampling.reach(axis).0 as usize + 2;
    let taps = Taps::new(call, axis.to, taps_per_sample, |sample, taps| {
        sampling.taps(axis, sample, taps)
    })?;
    let (_, _, inner) = args::around_axis(image.shape(), axis.index);
    if sampling.is_nearest() && !sampling.crops() {
        let mut pixels = (0..)
            .step_by(axis.from)
            .flat_map(|row| taps.taps.iter().map(move |(pixel, _)| row + pixel));
        return gather_runs(call.memory(), image, &shape, inner, || {
            Ok(pixels.next().unwrap_or_default())
        });
    }
    taps.apply(call, image, axis.index, sampling.outside.into())
}

fn blend<T: Element + AddAssign + Mul<Output = T>>(
    call: &Call,
    image: &Tensor,
    axis: usize,
    Taps { taps, bounds }: &Taps,
    outside: f64,
    narrow: impl Fn(f64) -> T + Sync,
) -> Result<Tensor> {
    let ((_, from, inner), to) = (args::around_axis(image.shape(), axis), bounds.len() - 1);
    let (mut shape, pixels) = (Shape::from_slice(image.shape()), image.as_slice::<T>()?);
    shape[axis] = to;
    let blend_lines = |start: usize, out: &mut [T]| {
        let (mut row, mut sample) = (start / inner / to, start / inner % to);
        for out in out.chunks_exact_mut(inner) {
            let taps = &taps[bounds[sample]..bounds[sample + 1]];
            let empty = if taps.is_empty() { narrow(outside) } else { T::default() };
            if let [only] = out {
                *only = empty;
                taps.iter().for_each(|&(pixel, weight)| {
                    *only += pixels[row * from + pixel] * narrow(weight)
                });
            } else if let &[(first, near), (second, far)] = taps {
                let line = |pixel: usize| &pixels[(row * from + pixel) * inner..];
                let (near, far) = (narrow(near), narrow(far));
                for ((sum, &a), &b) in out.iter_mut().zip(line(first)).zip(line(second)) {
                    *sum = a * near;
                    *sum += b * far;
                }
            } else {
                out.fill(empty);
                for &(pixel, weight) in taps {
                    let (line, weight) = (&pixels[(row * from + pixel) * inner..], narrow(weight));
                    out.iter_mut().zip(line).for_each(|(sum, &value)| *sum += value * weight);
                }
            }
            (row, sample) = if sample + 1 == to { (row + 1, 0) } else { (row, sample + 1) };
        }
    };
    Ok(call.memory().build(shape, |out| {
        call.pool().for_each_chunk(out, TASK_ELEMENTS.next_multiple_of(inner), blend_lines)
    })?)
}

/// Interpolated values in the image's own type. Integers are rounded and saturate.
pub(super) fn narrow(call: &Call, image: Tensor, dtype: DType) -> Result<Tensor> {
    if image.dtype() == dtype || !dtype.is_integer() {
        return Ok(image.cast(dtype, call.memory())?);
    }
    let (least, most) = crate::numeric::finite_range::<f64>(dtype);
    let mut wide = call.memory().make_mut(image.cast(DType::F64, call.memory())?)?;
    wide.as_mut_slice::<f64>()?
        .iter_mut()
        .for_each(|value| *value = value.round_ties_even().clamp(least, most));
    Ok(wide.finish().cast(dtype, call.memory())?)
}
