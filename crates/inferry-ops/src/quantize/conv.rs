//! ConvInteger, QLinearConv, and QuantizedConv, which the optimiser makes of a Conv of dequantised
//! tensors.
//!
//! With the attribute `packed_shape`, `w` is what PackIntegerFilters made of weights of that shape
//! and their zero points.

use inferry_ir::{Dim, Fact};
use inferry_kernels::conv::FilterShape;
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::int8::{self, Image, Rescale};
use inferry_kernels::window::Windows;
use inferry_tensor::{DType, Shape, Tensor, ToSize, element_count};

use super::operand::{self, QuantizedInput};
use super::outcome::{self, Outcome};
use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::sliding::{ATTRIBUTES, Sliding, output_shape};
use crate::{Call, Layout, Registry, Result, Site, conv};

pub(super) fn register(ops: &mut Registry) {
    let attributes =
        format!("{{group: int = 1, kernel_shape: ints?, {ATTRIBUTES}, packed_shape: ints?}}");
    ops.add(
        &format!("ConvInteger(x, w, x_zero_point?, w_zero_point?) -> (y) {attributes}"),
        |site| infer(site, 1, Some(DType::I32)),
        |call| Convolution::new(call, 1, 3)?.apply(call, 2, Outcome::Sums),
    )
    .layout(|_| Layout::ChannelsLast)
    .row_wise(&["x"]);
    ops.add(
        &format!(
            "QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale,
             y_zero_point, B?) -> (y) {attributes}"
        ),
        |site| infer(site, 3, site.dtype(7)),
        qlinear_conv,
    )
    .layout(|_| Layout::ChannelsLast)
    .row_wise(&["x"]);
    // Like QuantizedLinear, with a column for each filter.
    ops.add(
        &format!(
            "QuantizedConv(x, w, {}) -> (y)
             {{group: int = 1, kernel_shape: ints?, {ATTRIBUTES}, packed_shape: ints, {}}}",
            outcome::INPUTS,
            outcome::ATTRIBUTES
        ),
        |site| infer(site, 1, Outcome::dtype(site)),
        quantized_conv,
    )
    .layout(|site| if site.has(outcome::RESIDUAL) { Layout::Fixed } else { Layout::ChannelsLast })
    .row_wise(&["x", "residual"])
    .takes_epilogue();
    ops.add(
        "PackIntegerFilters(w, w_zero_point?) -> (packed) {group: int = 1}",
        |_| Fact::partial(DType::I32, None),
        |call| pack(call, 0, 1),
    );
    // Adds the form for Winograd's method, if that is faster for a result of the `expected` size.
    ops.add(
        "TransformIntegerFilters(packed) -> (transformed) {packed_shape: ints, group: int = 1, expected: ints}",
        |_| Fact::partial(DType::I32, None),
        transform,
    );
}

fn infer(site: &Site, weights: usize, dtype: Option<DType>) -> Fact {
    let unpacked = site.attr::<Option<&[i64]>>("packed_shape").map(|sizes| {
        Fact::partial(None, Some(sizes.iter().map(|&size| Dim::from(size.max(0))).collect()))
    });
    operand::infer(site, unpacked.as_ref().unwrap_or(site.input(weights)), dtype, conv::infer)
}

fn filter_shape(call: &Call, weights: &[usize]) -> Result<FilterShape> {
    let group: i64 = call.attr("group");
    let groups = group.try_into().map_err(|_| invalid!("there cannot be {group} groups"))?;
    conv::filter_shape(weights, groups)
}

/// Packs the weights and the zero points in these inputs.
fn pack(call: &Call, weights: usize, zero_point: usize) -> Result<Tensor> {
    let w = call.tensor(weights)?;
    let shape = filter_shape(call, w.shape())?;
    operand::check_count(call, zero_point, shape.filters())?;
    let zero_points = operand::zero_point(call, zero_point, w.dtype())?;
    let w = Channels::First.move_last(call, w)?;
    let rows = QuantizedInput::new(&w, &zero_points)?.matrix(shape.filters(), shape.depth());
    let len = int8::packed_filters_len(shape);
    Ok(call.memory().build([len], |out| int8::pack_filters(call.pool(), shape, rows, out))?)
}

/// The sizes in the attribute `packed_shape`, and their shape, which `packed` must fit.
fn packed_shape(call: &Call, packed: &Tensor) -> Result<(Shape, FilterShape)> {
    let sizes: Shape =
        call.attr::<&[i64]>("packed_shape").iter().map(|&size| size.max(0).to_size()).collect();
    element_count(&sizes)?;
    let shape = filter_shape(call, &sizes)?;
    let lens = [Some(int8::packed_filters_len(shape)), int8::transformed_filters_len(shape)];
    ensure!(
        lens.contains(&Some(packed.len())),
        "the weights are not packed filters of shape {sizes:?}"
    );
    Ok((sizes, shape))
}

fn transform(call: &mut Call) -> Result<Tensor> {
    let (packed, windows) = (call.tensor(0)?, conv::expected_windows(call)?);
    let filters = (packed_shape(call, packed)?.1, packed.as_slice()?);
    match int8::transformed_filters_len(filters.0) {
        Some(len) if len > packed.len() && int8::gains_from_transform(filters, &windows) => {
            Ok(call
                .memory()
                .build([len], |out| int8::transform_filters(call.pool(), filters, out))?)
        }
        _ => Ok(packed.clone()),
    }
}

/// A convolution whose sizes have been checked.
struct Convolution {
    shape: FilterShape,
    packed: Tensor,
    windows: Windows,
}

impl Convolution {
    /// Reads the first input, and the weights and their zero points at these positions.
    fn new(call: &Call, weights: usize, zero_point: usize) -> Result<Convolution> {
        let w = call.tensor(weights)?;
        let (packed, (sizes, shape)) = match call.attr::<Option<&[i64]>>("packed_shape") {
            None => (
                pack(call, weights, zero_point)?,
                (w.shape().into(), filter_shape(call, w.shape())?),
            ),
            Some(_) => (w.clone(), packed_shape(call, w)?),
        };
        let sliding = Sliding::new(call.attrs(), &conv::kernel_of(call.attrs(), &sizes)?, false)?;
        let input = sliding.axes(call.tensor(0)?.shape())?;
        let FilterShape { groups, group_channels, .. } = shape;
        ensure!(
            Some(input.channels) == groups.checked_mul(group_channels),
            "the input has {} channels, but the weights expect {groups} x {group_channels}",
            input.channels
        );
        Ok(Convolution { shape, packed, windows: sliding.windows(&input)? })
    }

    /// With the channels last.
    fn output_shape(&self) -> Vec<usize> {
        output_shape(&self.windows, self.shape.filters())
    }

    /// Convolves the first input, whose zero point is the input at `zero_point`.
    fn apply(&self, call: &Call, zero_point: usize, outcome: Outcome) -> Result<Tensor> {
        let layout = Channels::of(call.attrs());
        let x = layout.move_last(call, call.tensor(0)?)?;
        operand::check_count(call, zero_point, 1)?;
        let zero_point = operand::zero_point(call, zero_point, x.dtype())?;
        let QuantizedInput { values, zero_points, signed } = QuantizedInput::new(&x, &zero_point)?;
        let image = Image { values, zero_point: zero_points[0], signed };
        let filters = (self.shape, self.packed.as_slice()?);
        let y = outcome.build(call, &self.output_shape(), |out| {
            int8::convolve(call.pool(), &self.windows, filters, image, out);
        })?;
        call.count_multiply_adds(y.len().saturating_mul(self.shape.depth()));
        layout.move_back(call, &y)
    }
}

fn qlinear_conv(call: &mut Call) -> Result<Tensor> {
    let convolution = Convolution::new(call, 3, 5)?;
    let filters = convolution.shape.filters();
    operand::check_count(call, 4, filters)?;
    let (x_scale, y_scale) = (call.float(1)? as f32, call.float(6)? as f32);
    let w_scales = operand::scale(call, 4)?;
    let factor = |w_scale: &f32| x_scale * w_scale / y_scale;
    let scales: Vec<f32> = w_scales.as_slice()?.iter().map(factor).collect();
    let offsets = conv::bias(call, 8, filters)?.map(Tensor::as_slice).transpose()?;
    let rescale = Rescale { offsets, scales: &scales, epilogue: Epilogue::default() };
    convolution.apply(call, 2, Outcome::levels(call, rescale, 1.0, 7)?)
}

fn quantized_conv(call: &mut Call) -> Result<Tensor> {
    let (convolution, layout) = (Convolution::new(call, 1, 0)?, Channels::of(call.attrs()));
    let shape = convolution.output_shape();
    let residual = call.optional(outcome::RESIDUAL)?.map(|residual| {
        ensure!(residual.rank() == shape.len(), "the residual has shape {:?}", residual.shape());
        layout.move_last(call, residual)
    });
    let residual = residual.transpose()?;
    let outcome = Outcome::from_inputs(call, &shape, residual.as_ref())?;
    convolution.apply(call, outcome::ZERO_POINT, outcome)
}
