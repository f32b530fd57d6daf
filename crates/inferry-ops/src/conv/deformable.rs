//! DeformConv: each tap is sampled at an offset of its own, and a matrix product does the rest.

use inferry_ir::Fact;
use inferry_tensor::{Tensor, ToSize};

use super::filters;
use super::placement::{ATTRIBUTES, Placement};
use crate::error::ensure;
use crate::image::taps::{Taps, linear};
use crate::matrix::{Matrices, multiply};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    let signature = format!(
        "DeformConv(X, W, offset, B?, mask?) -> (Y)
         {{group: int = 1, offset_group: int = 1, kernel_shape: ints?, {ATTRIBUTES}}}"
    );
    ops.add(&signature, infer, |call| {
        let dtype = Types::Floats.check_all(call)?;
        numeric::convert(
            call,
            with_float!(numeric::widened(dtype), T => convolve::<T>(call))?,
            dtype,
        )
    });
}

fn infer(site: &Site) -> Fact {
    site.shaped(site.shape(2).and_then(|offset| {
        let mut dims = offset.to_vec();
        *dims.get_mut(1)? = site.dim(1, 0);
        Some(dims)
    }))
}

fn convolve<T: Number + Into<f64>>(call: &Call) -> Result<Tensor> {
    let widen = |tensor: &Tensor| tensor.cast(T::DTYPE, call.memory());
    let (x, weights) = (widen(call.tensor(0)?)?, widen(call.tensor(1)?)?);
    filters::kernel_of(call.attrs(), weights.shape())?;
    let sizes = x.shape().get(2..).unwrap_or_default();
    let placement = Placement::new(call.attrs(), sizes, &weights.shape()[2..])?;
    let (taps, windows, rank) = (placement.taps, placement.windows, sizes.len());
    let (batch, channels, filters) = (x.shape()[0], x.shape()[1], weights.shape()[0]);
    let [groups, offset_groups] =
        ["group", "offset_group"].map(|name| call.attr::<i64>(name).max(0).to_size());
    filters::filter_shape(weights.shape(), groups)?;
    ensure!(
        weights.shape()[1].checked_mul(groups) == Some(channels)
            && (1..=channels).contains(&offset_groups)
            && channels.is_multiple_of(offset_groups),
        "{channels} channels do not fit weights of {:?}, {groups} groups and {offset_groups} offset groups",
        weights.shape()
    );
    let shape_with = |channels: usize| -> Vec<usize> {
        [batch, channels].into_iter().chain(placement.axes.iter().map(|axis| axis.output)).collect()
    };
    let per_tap = |index: usize, count: usize| -> Result<Tensor> {
        let (tensor, expected) =
            (call.tensor(index)?, shape_with(taps.saturating_mul(offset_groups * count)));
        ensure!(
            tensor.shape() == expected,
            "{} must be {expected:?}, found {:?}",
            call.name(index),
            tensor.shape()
        );
        Ok(widen(tensor)?)
    };
    let (offset, mask) = (per_tap(2, rank)?, call.has(4).then(|| per_tap(4, 1)).transpose()?);
    let bias = filters::bias(call, 3, filters)?.map(widen).transpose()?;
    let (pixels, offset) = (x.as_slice::<T>()?, offset.as_slice::<T>()?);
    let mask = mask.as_ref().map(Tensor::as_slice::<T>).transpose()?;
    let bias = bias.as_ref().map(Tensor::as_slice::<T>).transpose()?;

    let mut y = call.memory().uninit(T::DTYPE, shape_with(filters))?;
    let (depth, plane) = (weights.shape()[1] * taps, sizes.iter().product::<usize>());
    let weights = weights.reshape([groups, filters / groups, depth])?;
    for (image, out) in y.as_mut_slice::<T>()?.chunks_mut((filters * windows).max(1)).enumerate() {
        let mut columns = call.memory().uninit(T::DTYPE, [groups, depth, windows])?;
        let (samples, sharing) = (taps * windows, channels / offset_groups);
        let parts = columns.as_mut_slice::<T>()?.chunks_mut(sharing * samples);
        for (part, group) in parts.zip(image * offset_groups..) {
            let mut sampled = Taps::new(call.memory(), samples, 2, rank)?;
            for (tap, window) in (0..samples).map(|at| (at / windows, at % windows)) {
                let row = group * taps + tap;
                sampled.begin(mask.map_or(1.0, |mask| mask[row * windows + window].into()));
                for (axis, (size, at)) in placement.locate(tap, window).enumerate() {
                    let shift: f64 = offset[(row * rank + axis) * windows + window].into();
                    sampled.spread(size, &linear(at as f64 + shift));
                }
            }
            call.pool().for_each_chunk(part, samples, |start, part| {
                for (out, channel) in part.chunks_mut(samples).zip(start / samples..) {
                    sampled.read(&pixels[(group * sharing + channel) * plane..][..plane], out);
                }
            });
        }
        let columns = columns.finish();
        let [a, b] = [&weights, &columns].map(|tensor| Matrices { tensor, transposed: false });
        out.copy_from_slice(multiply(call, a, b)?.as_slice()?);
        for (out, &bias) in out.chunks_mut(windows).zip(bias.unwrap_or_default()) {
            out.iter_mut().for_each(|value| *value = value.add(bias));
        }
    }
    Ok(y.finish())
}
