//! A depthwise convolution with the pointwise ones around it, which the optimiser makes of PackedConv.

use inferry_kernels::Activation;
use inferry_kernels::conv::{Convolution, FilterShape, Separable};
use inferry_kernels::gemm::Epilogue;
use inferry_kernels::window::{Axis, Windows};
use inferry_tensor::{Tensor, ToSize, element_count};

use super::filters::{self, Filters};
use super::packed::PackedConv;
use crate::channels::Channels;
use crate::error::ensure;
use crate::sliding::{ATTRIBUTES, output_shape, pointwise_axis};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, epilogue};

const EXPAND: usize = 3;
const PROJECT: usize = 5;
const RESIDUAL: usize = 7;

pub(super) fn register(ops: &mut Registry) {
    // A PackedConv with its channels last, after a pointwise one that expands them and before one
    // that projects them to `project_filters`. The residual belongs to the projection.
    ops.add_prepared(
        &format!(
            r#"SeparableConv(X, packed, B?, expand?, expand_B?, project?, project_B?, residual?) -> (Y)
               {{weight_shape: ints, group: int, {ATTRIBUTES}, activation: string = "", parameters: floats?,
                expand_channels: int = 0, expand_activation: string = "", expand_parameters: floats?,
                project_filters: int?, project_activation: string = "", project_parameters: floats?}}"#
        ),
        SeparableConv::new,
    ).row_wise(&["X", "residual"]);
}

struct SeparableConv {
    depthwise: PackedConv,
    expand_channels: usize,
    expand_activation: Option<Activation>,
    project_filters: Option<usize>,
    project_activation: Option<Activation>,
}

impl SeparableConv {
    fn new(attrs: Attributes) -> Result<SeparableConv> {
        let (depthwise, count) = (PackedConv::new(attrs)?, |count: i64| count.max(0).to_size());
        ensure!(depthwise.sliding.channels == Channels::Last, "the channels must be last");
        let activation = |names| epilogue::named_activation(attrs, names);
        Ok(SeparableConv {
            depthwise,
            expand_channels: count(attrs.get("expand_channels")),
            expand_activation: activation(["expand_activation", "expand_parameters"])?,
            project_filters: attrs.get::<Option<i64>>("project_filters").map(count),
            project_activation: activation(["project_activation", "project_parameters"])?,
        })
    }
}

impl Op for SeparableConv {
    fn infer(&self, site: &Site) -> Facts {
        let channels = self.project_filters.unwrap_or(self.depthwise.shape.filters());
        self.depthwise.result(site, channels).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        convolve(self, call).map(Outputs::from)
    }
}

/// One of the convolutions.
struct Stage<'a> {
    filters: Filters,
    windows: Windows,
    epilogue: Epilogue<'a>,
    outputs: usize,
}

impl<'a> Stage<'a> {
    /// The filters are input `index` and their bias the next.
    fn new(
        call: &'a Call,
        index: usize,
        activation: Option<Activation>,
        filters: Filters,
        windows: Windows,
    ) -> Result<Self> {
        let bias = filters::bias(call, index + 1, filters.shape.filters())?;
        let epilogue = Epilogue {
            bias: bias.map(Tensor::as_slice).transpose()?,
            activation,
            ..Epilogue::default()
        };
        let outputs = element_count(&output_shape(&windows, filters.shape.filters()))?;
        Ok(Stage { filters, windows, epilogue, outputs })
    }

    /// A pointwise stage over images that have the `size` of each axis of `around`.
    fn pointwise(
        call: &'a Call,
        (index, activation): (usize, Option<Activation>),
        [group_channels, group_filters]: [usize; 2],
        around: &Windows,
        size: fn(&Axis) -> usize,
    ) -> Result<Option<Self>> {
        let Some(values) = call.optional(index)?.cloned() else { return Ok(None) };
        let shape = FilterShape { groups: 1, group_filters, taps: 1, group_channels };
        let filters = Filters::packed(shape, values)?;
        let axes = around.axes.iter().map(size).map(pointwise_axis);
        let windows = Windows { batch: around.batch, axes: axes.collect() };
        Stage::new(call, index, activation, filters, windows).map(Some)
    }

    fn convolution(&self) -> Result<Convolution<'_>> {
        let (shape, packed) = (self.filters.shape, self.filters.values.as_slice()?);
        Ok(Convolution { windows: &self.windows, shape, packed, epilogue: self.epilogue })
    }

    fn output_shape(&self) -> Vec<usize> {
        output_shape(&self.windows, self.filters.shape.filters())
    }
}

fn convolve(op: &SeparableConv, call: &Call) -> Result<Tensor> {
    let PackedConv { shape, ref sliding, activation } = op.depthwise;
    let (x, filters) = (call.tensor(0)?, Filters::packed(shape, call.tensor(1)?.clone())?);
    ensure!(
        op.project_filters.is_some() == call.has(PROJECT),
        "project and project_filters go together"
    );
    ensure!(call.has(PROJECT) || !call.has(RESIDUAL), "a residual needs a projection");
    let input = sliding.axes(x.shape())?;
    let windows = sliding.windows(&input)?;
    let (stage, sizes) = ((EXPAND, op.expand_activation), [op.expand_channels, shape.channels()]);
    let expand = Stage::pointwise(call, stage, sizes, &windows, |axis| axis.input)?;
    let stage = (PROJECT, op.project_activation);
    let sizes = [shape.filters(), op.project_filters.unwrap_or(0)];
    let mut project = Stage::pointwise(call, stage, sizes, &windows, |axis| axis.output)?;
    let depthwise = Stage::new(call, 1, activation, filters, windows)?;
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
        call.count_multiply_adds(stage.outputs.saturating_mul(stage.filters.shape.depth()));
    }
    let x = x.as_slice()?;
    Ok(call.memory().build(shape, |out| separable.convolve(call.pool(), x, out))?)
}
