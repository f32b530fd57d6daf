//! Weights in the form that is applied to channels-last images.

use inferry_kernels::conv::winograd::{self, Transformed};
use inferry_kernels::conv::{Convolution, FilterShape, convolve, pack_filters};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::Windows;
use inferry_tensor::{DType, Tensor};

use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::sliding::output_shape;
use crate::{Attributes, Call, Result};

/// The attribute `group`, for `channels` of which each filter sees `group_channels`.
pub(super) fn group_count(
    attrs: Attributes,
    channels: usize,
    group_channels: usize,
) -> Result<usize> {
    match attrs.get::<i64>("group") {
        0 => Ok(channels.checked_div(group_channels).unwrap_or(1).max(1)),
        group => group.try_into().map_err(|_| invalid!("there cannot be {group} groups")),
    }
}

/// The kernel's sizes in weights of this shape, which the attribute `kernel_shape` may repeat.
pub(crate) fn kernel_of(attrs: Attributes, weights: &[usize]) -> Result<Vec<i64>> {
    ensure!(weights.len() > 2, "the weights must have 3 or more axes, found shape {weights:?}");
    let kernel: Vec<i64> = weights[2..].iter().map(|&size| size as i64).collect();
    let stated = attrs.get::<Option<&[i64]>>("kernel_shape").unwrap_or(&kernel);
    ensure!(stated == kernel, "kernel_shape is {stated:?}, but the weights have shape {weights:?}");
    Ok(kernel)
}

/// The sizes of weights of this shape, in `groups` groups.
pub(crate) fn filter_shape(weights: &[usize], groups: usize) -> Result<FilterShape> {
    let &[filters, group_channels, _, ..] = weights else {
        return Err(invalid!("the weights must have 3 or more axes, found shape {weights:?}"));
    };
    ensure!(
        groups > 0 && filters.is_multiple_of(groups),
        "weights of shape {weights:?} do not part into {groups} groups"
    );
    let taps = weights[2..].iter().product();
    Ok(FilterShape { groups, group_filters: filters / groups, taps, group_channels })
}

/// The shape that the kernels get. Filters that see one of several channels each become depthwise,
/// over an input whose channels are repeated.
pub(super) fn as_packed(shape: FilterShape) -> FilterShape {
    if shape.groups > 1 && shape.group_channels == 1 && shape.group_filters > 1 {
        return FilterShape { groups: shape.filters(), group_filters: 1, ..shape };
    }
    shape
}

/// The optional input at `index`, which must have one value for each filter.
pub(crate) fn bias<'a>(call: &'a Call, index: usize, filters: usize) -> Result<Option<&'a Tensor>> {
    let bias = call.optional(index)?;
    let shape = bias.map_or(std::slice::from_ref(&filters), Tensor::shape);
    ensure!(shape == [filters], "the bias has shape {shape:?}, but there are {filters} filters");
    Ok(bias)
}

/// Filters that are ready to be applied.
pub(super) struct Filters {
    pub shape: FilterShape,
    /// Packed if they are `f32`, and `[filters, taps, channels]` if they are `f64`.
    pub values: Tensor,
}

impl Filters {
    /// Prepares `f32` or `f64` weights that are `[filters, channels, kernel...]`.
    pub(super) fn new(call: &Call, shape: FilterShape, weights: &Tensor) -> Result<Filters> {
        Filters::from_rows(call, shape, Channels::First.move_last(call, weights)?)
    }

    /// Prepares `f32` or `f64` weights that are `[filters, taps, channels]`.
    pub(super) fn from_rows(call: &Call, shape: FilterShape, rows: Tensor) -> Result<Filters> {
        if rows.dtype() == DType::F64 {
            return Ok(Filters { shape, values: rows });
        }
        let (packed, rows) = (as_packed(shape), rows.as_slice()?);
        let pack = |out: &mut [f32]| pack_filters(call.pool(), packed, rows, out);
        Ok(Filters { shape, values: call.memory().build([packed.packed_len()], pack)? })
    }

    /// Takes `values` for `f32` filters that are already packed.
    pub(super) fn packed(shape: FilterShape, values: Tensor) -> Result<Filters> {
        ensure!(
            values.len() == as_packed(shape).packed_len(),
            "{} values are not packed filters of {shape:?}",
            values.len()
        );
        Ok(Filters { shape, values })
    }

    /// Fails unless the filters are made for this many channels.
    pub(super) fn check_channels(&self, channels: usize) -> Result<()> {
        let FilterShape { groups, group_channels, .. } = self.shape;
        ensure!(
            channels == self.shape.channels(),
            "the input has {channels} channels, but the weights expect {groups} x {group_channels}"
        );
        Ok(())
    }

    /// Convolves a channels-last `x` of the filters' type. The caller has checked all sizes.
    pub(super) fn apply(
        &self,
        call: &Call,
        windows: &Windows,
        x: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        if x.dtype() == DType::F64 {
            return self.apply_f64(call, windows, x, bias.map(Tensor::as_slice).transpose()?);
        }
        let bias = bias.map(Tensor::as_slice).transpose()?;
        self.apply_f32(call, windows, x, Epilogue { bias, ..Epilogue::default() }, None)
    }

    /// [`apply`](Self::apply) with a whole epilogue, and perhaps the filters' second form.
    pub(super) fn apply_f32(
        &self,
        call: &Call,
        windows: &Windows,
        x: &Tensor,
        epilogue: Epilogue,
        transformed: Option<Transformed>,
    ) -> Result<Tensor> {
        let shape = as_packed(self.shape);
        let repeated;
        let x = if shape == self.shape {
            x.as_slice()?
        } else {
            let column = x.reshape([x.len(), 1])?;
            repeated =
                View::broadcast(&column, &[x.len(), self.shape.group_filters]).to_tensor(call)?;
            repeated.as_slice()?
        };
        let conv = Convolution { windows, shape, packed: self.values.as_slice()?, epilogue };
        let y = call.memory().build(
            output_shape(windows, shape.filters()),
            |out| match transformed {
                Some(transformed) => winograd::convolve(call.pool(), &conv, transformed, x, out),
                None => convolve(call.pool(), &conv, x, out),
            },
        )?;
        call.count_multiply_adds(y.len().saturating_mul(shape.depth()));
        Ok(y)
    }

    fn apply_f64(
        &self,
        call: &Call,
        windows: &Windows,
        x: &Tensor,
        bias: Option<&[f64]>,
    ) -> Result<Tensor> {
        let (x, weights, shape) =
            (x.as_slice::<f64>()?, self.values.as_slice::<f64>()?, self.shape);
        let width = shape.group_channels;
        Ok(call.memory().build(output_shape(windows, shape.filters()), |out: &mut [f64]| {
            let mut cursor = windows.cursor(0);
            for pixel in out.chunks_exact_mut(shape.filters().max(1)) {
                let window = (width > 0).then(|| cursor.advance());
                for (filter, sum) in pixel.iter_mut().enumerate() {
                    *sum = bias.map_or(0.0, |bias| bias[filter]);
                    let Some(window) = window else { continue };
                    let x = &x[(filter / shape.group_filters * width).min(x.len())..];
                    for tap in window.taps {
                        let x = &x[(window.base + tap.offset) * shape.channels()..][..width];
                        let weights = &weights[(filter * shape.taps + tap.index) * width..];
                        *sum += x.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f64>();
                    }
                }
            }
        })?)
    }
}
