//! ConvInteger and QLinearConv, as products of the pixels under each window with the filters.

use inferry_tensor::{DType, Tensor};

use super::operand::{self, Operand, Weights};
use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::sliding::{ATTRIBUTES, Sliding, output_shape};
use crate::{Call, Registry, Result, conv};

/// Bytes of patches gathered at a time, so that they are still in cache when they are multiplied.
const PATCH_BYTES: usize = 1 << 18;

pub(super) fn register(ops: &mut Registry) {
    let attributes = format!("{{group: int = 1, kernel_shape: ints?, {ATTRIBUTES}}}");
    ops.add(
        &format!("ConvInteger(x, w, x_zero_point?, w_zero_point?) -> (y) {attributes}"),
        |site| operand::infer(site, 1, Some(DType::I32), conv::infer),
        |call| Channels::of(call.attrs()).move_back(call, &convolve(call, 1, [2, 3])?),
    );
    ops.add(
        &format!(
            "QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale,
             y_zero_point, B?) -> (y) {attributes}"
        ),
        |site| operand::infer(site, 3, site.dtype(7), conv::infer),
        qlinear_conv,
    );
}

/// The exact sums with channels last, given the positions of the weights and the two zero points.
fn convolve(call: &Call, weights: usize, [x_zero, w_zero]: [usize; 2]) -> Result<Tensor> {
    let (x, w, memory) = (call.tensor(0)?, call.tensor(weights)?, call.memory());
    let sliding = Sliding::new(call.attrs(), &conv::kernel_of(call.attrs(), w.shape())?, false)?;
    let input = sliding.axes(x.shape())?;
    let group: i64 = call.attr("group");
    let groups = group.try_into().map_err(|_| invalid!("there cannot be {group} groups"))?;
    let shape = conv::filter_shape(w.shape(), groups)?;
    let (width, filters) = (shape.group_channels, shape.group_filters);
    ensure!(
        Some(input.channels) == groups.checked_mul(width),
        "the input has {} channels, but the weights expect {groups} x {width}",
        input.channels
    );
    operand::check_count(call, x_zero, 1)?;
    operand::check_count(call, w_zero, shape.filters())?;
    let x_zero = operand::zero_point(call, x_zero, x.dtype())?;
    let w_zero = operand::zero_point(call, w_zero, w.dtype())?;
    let windows = sliding.windows(&input)?;
    let (x, w) = (sliding.channels.move_last(call, x)?, Channels::First.move_last(call, w)?);
    let (x, w) = (Operand::new(&x, &x_zero)?, Operand::new(&w, &w_zero)?);

    let mut y = memory.zeroed(DType::I32, output_shape(&windows, shape.filters()))?;
    let out = y.as_mut_slice::<i32>()?;
    if out.is_empty() || x.values.is_empty() {
        return Ok(y.finish());
    }
    let depth = shape.depth();
    call.count_multiply_adds(out.len().saturating_mul(depth));
    let pixels = PATCH_BYTES.div_ceil(depth).min(windows.output_pixels());
    let mut patches = memory.uninit(DType::U8, [pixels, depth])?;
    let mut sums = memory.uninit(DType::I32, [pixels, filters])?;
    for group in 0..groups {
        let values = &w.values[group * filters * depth..][..filters * depth];
        let zero_points = match w.zero_points {
            one @ [_] => one,
            each => &each[group * filters..][..filters],
        };
        let matrix = Operand { values, zero_points, ..w };
        let weights = Weights::pack(call, matrix, [depth, filters], true)?;
        let mut cursor = windows.cursor(0);
        for out in out.chunks_mut(pixels * shape.filters()) {
            let count = out.len() / shape.filters();
            let patches = &mut patches.as_bytes_mut()[..count * depth];
            // Padding stands for the real number zero.
            patches.fill(x.zero_points[0]);
            for patch in patches.chunks_exact_mut(depth) {
                let window = cursor.advance();
                for tap in window.taps {
                    let at = (window.base + tap.offset) * input.channels + group * width;
                    patch[tap.index * width..][..width].copy_from_slice(&x.values[at..][..width]);
                }
            }
            let sums = &mut sums.as_mut_slice()?[..count * filters];
            weights.multiply(call, Operand { values: patches, ..x }, sums)?;
            for (pixel, sums) in out.chunks_mut(shape.filters()).zip(sums.chunks(filters)) {
                pixel[group * filters..][..filters].copy_from_slice(sums);
            }
        }
    }
    Ok(y.finish())
}

fn qlinear_conv(call: &mut Call) -> Result<Tensor> {
    let sums = convolve(call, 3, [2, 5])?;
    let filters = sums.shape()[sums.rank() - 1];
    operand::check_count(call, 4, filters)?;
    let (x_scale, y_scale) = (call.float(1)? as f32, call.float(6)? as f32);
    let w_scale = operand::scale(call, 4)?;
    let factors: Vec<f32> =
        w_scale.as_slice::<f32>()?.iter().map(|w_scale| x_scale * w_scale / y_scale).collect();
    let bias = conv::bias(call, 8, filters)?.map_or(Ok(&[0][..]), Tensor::as_slice::<i32>)?;
    let terms = sums.as_slice::<i32>()?.iter().zip(bias.iter().cycle()).zip(factors.iter().cycle());
    let steps = call.memory().build(sums.shape(), |out: &mut [f32]| {
        for (out, ((sum, bias), factor)) in out.iter_mut().zip(terms) {
            *out = sum.wrapping_add(*bias) as f32 * factor;
        }
    })?;
    Channels::of(call.attrs()).move_back(call, &operand::round_to_levels(call, &steps, 7)?)
}
