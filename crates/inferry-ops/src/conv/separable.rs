//! A depthwise convolution with the pointwise ones around it, which the optimiser makes of PackedConv.

use inferry_ir::Fact;
use inferry_kernels::conv::{Convolution, FilterShape, Separable};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};
use inferry_tensor::{DType, Tensor, element_count};

use super::filters::{self, Filters};
use super::packed;
use crate::channels::Channels;
use crate::error::ensure;
use crate::sliding::{ATTRIBUTES, output_shape};
use crate::{Call, Registry, Result, Site, epilogue};

const EXPAND: usize = 3;
const PROJECT: usize = 5;
const RESIDUAL: usize = 7;

pub(super) fn register(ops: &mut Registry) {
    // A PackedConv with its channels last, after a pointwise one that expands them and before one
    // that projects them to `project_filters`. The residual belongs to the projection.
    ops.add(
        &format!(
            r#"SeparableConv(X, packed, B?, expand?, expand_B?, project?, project_B?, residual?) -> (Y)
               {{weight_shape: ints, group: int, {ATTRIBUTES}, activation: string = "", limits: floats?,
                expand_channels: int = 0, expand_activation: string = "", expand_limits: floats?,
                project_filters: int?, project_activation: string = "", project_limits: floats?}}"#
        ),
        infer,
        convolve,
    );
}

fn infer(site: &Site) -> Fact {
    let projected = site.attr::<Option<i64>>("project_filters");
    let filters = |_| projected.unwrap_or_else(|| site.attr::<&[i64]>("weight_shape")[0]).into();
    let sliding = packed::sliding(site.attrs()).ok();
    Fact::partial(DType::F32, sliding.and_then(|sliding| sliding.infer(site, filters)))
}

/// One of the convolutions.
struct Stage<'a> {
    filters: Filters,
    windows: Windows,
    epilogue: Epilogue<'a>,
}

impl<'a> Stage<'a> {
    /// The filters are input `index` and their bias the next. `activation` names two attributes.
    fn new(
        call: &'a Call,
        index: usize,
        activation: [&str; 2],
        filters: Filters,
        windows: Windows,
    ) -> Result<Self> {
        let bias = filters::bias(call, index + 1, filters.shape.filters())?;
        let epilogue = Epilogue {
            bias: bias.map(Tensor::as_slice).transpose()?,
            activation: epilogue::named_activation(call.attrs(), activation)?,
            ..Epilogue::default()
        };
        element_count(&output_shape(&windows, filters.shape.filters()))?;
        Ok(Stage { filters, windows, epilogue })
    }

    /// A pointwise stage over images that have the `size` of each axis of `around`.
    fn pointwise(
        call: &'a Call,
        (index, activation): (usize, [&str; 2]),
        [group_channels, group_filters]: [usize; 2],
        around: &Windows,
        size: fn(&Axis) -> usize,
    ) -> Result<Option<Self>> {
        let Some(values) = call.optional(index)?.cloned() else { return Ok(None) };
        let shape = FilterShape { groups: 1, group_filters, taps: 1, group_channels };
        ensure!(
            values.len() == shape.packed_len(),
            "{} does not hold {group_filters} packed filters of {group_channels} channels",
            call.name(index)
        );
        let axes = around.axes.iter().map(size).map(|input| Axis {
            input,
            output: input,
            kernel: 1,
            stride: 1,
            dilation: 1,
            pad_before: 0,
            pad_after: 0,
        });
        let windows = Windows { batch: around.batch, axes: axes.collect() };
        Stage::new(call, index, activation, Filters { shape, values }, windows).map(Some)
    }

    fn convolution(&self) -> Result<Convolution<'_>> {
        let (shape, packed) = (self.filters.shape, self.filters.values.as_slice()?);
        Ok(Convolution { windows: &self.windows, shape, packed, epilogue: self.epilogue })
    }

    fn output_shape(&self) -> Vec<usize> {
        output_shape(&self.windows, self.filters.shape.filters())
    }
}

fn convolve(call: &mut Call) -> Result<Tensor> {
    let (attrs, x) = (call.attrs(), call.tensor(0)?);
    let (filters, sliding) =
        (packed::described(attrs, call.tensor(1)?.clone())?, packed::sliding(attrs)?);
    let projected = attrs.get::<Option<i64>>("project_filters");
    ensure!(sliding.channels == Channels::Last, "the channels must be last");
    ensure!(projected.is_some() == call.has(PROJECT), "project and project_filters go together");
    ensure!(call.has(PROJECT) || !call.has(RESIDUAL), "a residual needs a projection");
    let input = sliding.axes(x.shape())?;
    let (windows, count) = (sliding.windows(&input)?, |count: i64| count.max(0) as usize);
    let sizes = [count(attrs.get("expand_channels")), filters.shape.channels()];
    let expand = Stage::pointwise(
        call,
        (EXPAND, ["expand_activation", "expand_limits"]),
        sizes,
        &windows,
        |axis| axis.input,
    )?;
    let sizes = [filters.shape.filters(), projected.map_or(0, count)];
    let mut project = Stage::pointwise(
        call,
        (PROJECT, ["project_activation", "project_limits"]),
        sizes,
        &windows,
        |axis| axis.output,
    )?;
    let depthwise = Stage::new(call, 1, ["activation", "limits"], filters, windows)?;
    expand.as_ref().unwrap_or(&depthwise).filters.check_channels(input.channels)?;
    let shape = project.as_ref().unwrap_or(&depthwise).output_shape();
    if let Some((project, residual)) = project.as_mut().zip(call.optional(RESIDUAL)?) {
        let own = residual.shape();
        ensure!(own == shape, "shapes {own:?} and {shape:?} cannot be added");
        project.epilogue.residual = Some(residual.as_slice()?);
    }

    let mut stages = expand.iter().chain([&depthwise]).chain(&project);
    let separable = Separable {
        expand: expand.as_ref().map(Stage::convolution).transpose()?,
        depthwise: depthwise.convolution()?,
        project: project.as_ref().map(Stage::convolution).transpose()?,
    };
    if !separable.is_faster(call.pool().threads()) {
        return stages.try_fold(x.clone(), |x, stage| {
            stage.filters.apply_f32(call, &stage.windows, &x, stage.epilogue, None)
        });
    }
    call.memory().check(separable.scratch_len(), call.pool().threads() * size_of::<f32>())?;
    for stage in stages {
        let outputs = element_count(&stage.output_shape())?;
        call.count_multiply_adds(outputs.saturating_mul(stage.filters.shape.depth()));
    }
    let x = x.as_slice()?;
    Ok(call.memory().build(shape, |out| separable.convolve(call.pool(), x, out))?)
}
