//! ConvInteger and QLinearConv.
//!
//! With the attribute `packed_shape`, `w` is what PackIntegerFilters made of weights of that shape
//! and their zero points.

use inferry_ir::{Dim, Fact};
use inferry_kernels::conv::FilterShape;
use inferry_tensor::{DType, Shape, Tensor, element_count};

use super::filters::Filters;
use super::operand::{self, Operand};
use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::sliding::{ATTRIBUTES, Sliding};
use crate::{Call, Registry, Result, Site, conv};

pub(super) fn register(ops: &mut Registry) {
    let attributes =
        format!("{{group: int = 1, kernel_shape: ints?, {ATTRIBUTES}, packed_shape: ints?}}");
    ops.add(
        &format!("ConvInteger(x, w, x_zero_point?, w_zero_point?) -> (y) {attributes}"),
        |site| infer(site, 1, Some(DType::I32)),
        |call| Channels::of(call.attrs()).move_back(call, &convolve(call, 1, [2, 3])?),
    );
    ops.add(
        &format!(
            "QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale,
             y_zero_point, B?) -> (y) {attributes}"
        ),
        |site| infer(site, 3, site.dtype(7)),
        qlinear_conv,
    );
    ops.add(
        "PackIntegerFilters(w, w_zero_point?) -> (packed) {group: int = 1}",
        |_| Fact::partial(DType::I32, None),
        |call| Ok(pack(call, 0, 1)?.packed),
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
fn pack(call: &Call, weights: usize, zero_point: usize) -> Result<Filters> {
    let w = call.tensor(weights)?;
    let shape = filter_shape(call, w.shape())?;
    operand::check_count(call, zero_point, shape.filters())?;
    let zero_points = operand::zero_point(call, zero_point, w.dtype())?;
    Filters::pack(call, shape, Operand::new(&Channels::First.move_last(call, w)?, &zero_points)?)
}

/// The exact sums with channels last, given the positions of the weights and the two zero points.
fn convolve(call: &Call, weights: usize, [x_zero, w_zero]: [usize; 2]) -> Result<Tensor> {
    let (x, w) = (call.tensor(0)?, call.tensor(weights)?);
    let (filters, w_shape) = match call.attr::<Option<&[i64]>>("packed_shape") {
        None => (pack(call, weights, w_zero)?, Shape::from_slice(w.shape())),
        Some(sizes) => {
            let sizes: Shape = sizes.iter().map(|&size| size.max(0) as usize).collect();
            element_count(&sizes)?;
            (Filters::from_packed(filter_shape(call, &sizes)?, w)?, sizes)
        }
    };
    let sliding = Sliding::new(call.attrs(), &conv::kernel_of(call.attrs(), &w_shape)?, false)?;
    let input = sliding.axes(x.shape())?;
    let FilterShape { groups, group_channels, .. } = filters.shape;
    ensure!(
        Some(input.channels) == groups.checked_mul(group_channels),
        "the input has {} channels, but the weights expect {groups} x {group_channels}",
        input.channels
    );
    operand::check_count(call, x_zero, 1)?;
    let zero_point = operand::zero_point(call, x_zero, x.dtype())?;
    let (windows, x) = (sliding.windows(&input)?, sliding.channels.move_last(call, x)?);
    filters.apply(call, &windows, Operand::new(&x, &zero_point)?)
}

fn qlinear_conv(call: &mut Call) -> Result<Tensor> {
    let sums = convolve(call, 3, [2, 5])?;
    let filters = sums.shape()[sums.rank() - 1];
    operand::check_count(call, 4, filters)?;
    let (x_scale, y_scale) = (call.float(1)? as f32, call.float(6)? as f32);
    let (w_scale, bias) = (operand::scale(call, 4)?, conv::bias(call, 8, filters)?);
    let (w_scale, bias) = (w_scale.as_slice::<f32>()?, bias.map(Tensor::as_slice).transpose()?);
    let all_sums = sums.as_slice::<i32>()?;
    let steps = call.memory().build(sums.shape(), |out: &mut [f32]| {
        if out.is_empty() {
            return;
        }
        let term = |filter: usize| {
            let factor = x_scale * w_scale[filter % w_scale.len()] / y_scale;
            (bias.map_or(0, |bias: &[i32]| bias[filter]), factor)
        };
        let terms: Vec<(i32, f32)> = (0..filters).map(term).collect();
        for (out, sums) in out.chunks_mut(filters).zip(all_sums.chunks(filters)) {
            for ((out, sum), (bias, factor)) in out.iter_mut().zip(sums).zip(&terms) {
                *out = sum.wrapping_add(*bias) as f32 * factor;
            }
        }
    })?;
    Channels::of(call.attrs()).move_back(call, &operand::round_to_levels(call, &steps, 7)?)
}
