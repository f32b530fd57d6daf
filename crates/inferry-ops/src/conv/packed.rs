//! The convolution with weights that are packed once, which the optimiser makes of Conv.
//!
//! PackFilters and ScaleFilters have constant inputs, so folding runs them at load.

use inferry_ir::Fact;
use inferry_kernels::conv::{FilterShape, scale_filters};
use inferry_kernels::gemm::Epilogue;
use inferry_tensor::{DType, Shape, Tensor, element_count};

use super::filters::{self, Filters};
use super::transformed;
use crate::error::{ensure, invalid};
use crate::sliding::{ATTRIBUTES, Sliding};
use crate::{Attributes, Call, Registry, Result, Site, epilogue};

pub(super) fn register(ops: &mut Registry) {
    ops.add("PackFilters(W) -> (packed) {group: int}", Site::typed_like_input, pack);
    // Multiplies each filter by its own factor.
    ops.add(
        "ScaleFilters(packed, factors) -> (scaled) {weight_shape: ints, group: int}",
        Site::like_input,
        scale,
    );
    // activation(Conv(X, W, B) + residual), for a W of `weight_shape`. `transformed` is what
    // TransformFilters made of `packed`.
    ops.add(
        &format!(
            r#"PackedConv(X, packed, B?, residual?, transformed?) -> (Y)
               {{weight_shape: ints, group: int, {ATTRIBUTES}, activation: string = "", limits: floats?}}"#
        ),
        infer,
        convolve,
    );
}

fn grouped(attrs: Attributes, weights: &[usize]) -> Result<FilterShape> {
    filters::filter_shape(weights, attrs.get::<i64>("group").max(0) as usize)
}

fn pack(call: &mut Call) -> Result<Tensor> {
    let weights = call.tensor(0)?;
    weights.expect(DType::F32)?;
    Ok(Filters::new(call, grouped(call.attrs(), weights.shape())?, weights)?.values)
}

/// The filters that the attributes describe, with `values` as their packed form.
pub(super) fn described(attrs: Attributes, values: Tensor) -> Result<Filters> {
    let sizes: &[i64] = attrs.get("weight_shape");
    let weights: Option<Shape> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let weights = weights.ok_or_else(|| invalid!("weights cannot have shape {sizes:?}"))?;
    element_count(&weights)?;
    let shape = grouped(attrs, &weights)?;
    ensure!(
        values.len() == filters::as_packed(shape).packed_len(),
        "the weights are not packed filters of shape {weights:?}"
    );
    Ok(Filters { shape, values })
}

fn scale(call: &mut Call) -> Result<Tensor> {
    let Filters { shape, values } = described(call.attrs(), call.take(0)?)?;
    let factors = call.tensor(1)?.as_slice()?;
    ensure!(
        factors.len() == shape.filters(),
        "{} factors do not fit {} filters",
        factors.len(),
        shape.filters()
    );
    let mut scaled = call.memory().make_mut(values)?;
    scale_filters(filters::as_packed(shape), factors, scaled.as_mut_slice()?);
    Ok(scaled.finish())
}

pub(super) fn sliding(attrs: Attributes) -> Result<Sliding> {
    Sliding::new(attrs, attrs.get::<&[i64]>("weight_shape").get(2..).unwrap_or_default(), false)
}

fn infer(site: &Site) -> Fact {
    let filters = |_| site.attr::<&[i64]>("weight_shape")[0].into();
    Fact::partial(
        DType::F32,
        sliding(site.attrs()).ok().and_then(|sliding| sliding.infer(site, filters)),
    )
}

fn convolve(call: &mut Call) -> Result<Tensor> {
    let (filters, sliding) =
        (described(call.attrs(), call.tensor(1)?.clone())?, sliding(call.attrs())?);
    let (x, channels, count) = (call.tensor(0)?, sliding.channels, filters.shape.filters());
    let input = sliding.axes(x.shape())?;
    filters.check_channels(input.channels)?;
    let windows = sliding.windows(&input)?;
    let shape = channels.join(input.batch, windows.axes.iter().map(|axis| axis.output), count);
    let residual = call.optional(3)?.map(|residual| {
        let own = residual.shape();
        ensure!(own == shape, "shapes {own:?} and {shape:?} cannot be added");
        channels.move_last(call, residual)
    });
    let residual = residual.transpose()?;
    let epilogue = Epilogue {
        bias: filters::bias(call, 2, count)?.map(Tensor::as_slice).transpose()?,
        residual: residual.as_ref().map(Tensor::as_slice).transpose()?,
        activation: epilogue::activation(call.attrs())?,
        ..Epilogue::default()
    };
    let transformed = call.optional(4)?.map(|values| transformed::view(filters.shape, values));
    let x = channels.move_last(call, x)?;
    let y = filters.apply_f32(call, &windows, &x, epilogue, transformed.transpose()?)?;
    channels.move_back(call, &y)
}
