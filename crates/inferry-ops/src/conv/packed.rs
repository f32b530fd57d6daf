//! The convolution with weights that are packed once, which the optimiser makes of Conv.
//!
//! PackFilters and ScaleFilters have constant inputs, so folding runs them at load.

use inferry_ir::Fact;
use inferry_kernels::Activation;
use inferry_kernels::conv::{FilterShape, scale_filters};
use inferry_kernels::gemm::Epilogue;
use inferry_tensor::{DType, Shape, Tensor, ToSize, element_count};

use super::filters::{self, Filters};
use super::transformed;
use crate::error::{ensure, invalid};
use crate::sliding::{ATTRIBUTES, Sliding};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, epilogue};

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
    ops.add_prepared(
        &format!(
            r#"PackedConv(X, packed, B?, residual?, transformed?) -> (Y)
               {{weight_shape: ints, group: int, {ATTRIBUTES}, activation: string = "", parameters: floats?}}"#
        ),
        PackedConv::new,
    ).row_wise(&["X", "residual"]).takes_epilogue();
}

fn grouped(attrs: Attributes, weights: &[usize]) -> Result<FilterShape> {
    filters::filter_shape(weights, attrs.get::<i64>("group").max(0).to_size())
}

fn pack(call: &mut Call) -> Result<Tensor> {
    let weights = call.tensor(0)?;
    weights.expect(DType::F32)?;
    Ok(Filters::new(call, grouped(call.attrs(), weights.shape())?, weights)?.values)
}

/// The sizes of the filters that the attributes describe.
fn stated_shape(attrs: Attributes) -> Result<FilterShape> {
    let sizes: &[i64] = attrs.get("weight_shape");
    let weights: Option<Shape> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let weights = weights.ok_or_else(|| invalid!("weights cannot have shape {sizes:?}"))?;
    element_count(&weights)?;
    grouped(attrs, &weights)
}

/// The filters that the attributes describe, with `values` as their packed form.
pub(super) fn described(attrs: Attributes, values: Tensor) -> Result<Filters> {
    Filters::packed(stated_shape(attrs)?, values)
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

/// The attributes, read once: in a small model, reading them takes as long as some convolutions.
pub(super) struct PackedConv {
    pub shape: FilterShape,
    pub sliding: Sliding,
    pub activation: Option<Activation>,
}

impl PackedConv {
    pub(super) fn new(attrs: Attributes) -> Result<PackedConv> {
        let kernel = attrs.get::<&[i64]>("weight_shape").get(2..).unwrap_or_default();
        Ok(PackedConv {
            shape: stated_shape(attrs)?,
            sliding: Sliding::new(attrs, kernel, false)?,
            activation: epilogue::activation(attrs)?,
        })
    }

    /// What is known of a result with this many channels.
    pub(super) fn result(&self, site: &Site, channels: usize) -> Fact {
        Fact::partial(DType::F32, self.sliding.infer(site, |_| (channels as i64).into()))
    }
}

impl Op for PackedConv {
    fn infer(&self, site: &Site) -> Facts {
        self.result(site, self.shape.filters()).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (filters, sliding) =
            (Filters::packed(self.shape, call.tensor(1)?.clone())?, &self.sliding);
        let (x, channels, count) = (call.tensor(0)?, sliding.channels, filters.shape.filters());
        let input = sliding.axes(x.shape())?;
        filters.check_channels(input.channels)?;
        let windows = sliding.windows(&input)?;
        let residual = call.optional(3)?.map(|residual| {
            let sizes = windows.axes.iter().map(|axis| axis.output);
            let (own, shape) = (residual.shape(), channels.join(input.batch, sizes, count));
            ensure!(own == shape, "shapes {own:?} and {shape:?} cannot be added");
            channels.move_last(call, residual)
        });
        let residual = residual.transpose()?;
        let epilogue = Epilogue {
            bias: filters::bias(call, 2, count)?.map(Tensor::as_slice).transpose()?,
            residual: residual.as_ref().map(Tensor::as_slice).transpose()?,
            activation: self.activation,
            ..Epilogue::default()
        };
        let transformed = call.optional(4)?.map(|values| transformed::view(filters.shape, values));
        let x = channels.move_last(call, x)?;
        let y = filters.apply_f32(call, &windows, &x, epilogue, transformed.transpose()?)?;
        Ok(channels.move_back(call, &y)?.into())
    }
}
