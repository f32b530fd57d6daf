//! Convolutions with constant weights, and what follows them.

use inferry_ir::{Node, ValueId};
use inferry_tensor::Tensor;

use super::activation::is_open;
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, of, operands};

/// The inputs of a PackedConv.
pub(super) const PACKED: usize = 1;
pub(super) const BIAS: usize = 2;
pub(super) const RESIDUAL: usize = 3;
pub(super) const TRANSFORMED: usize = 4;

pub(super) fn pack(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "Conv")?);
    let (input, weights) = (node.input(0)?, node.input(1)?);
    let shape = graph.fact(weights).tensor_value().filter(|_| graph.is_f32(weights))?.shape();
    let shape: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
    let kernel = shape.get(2..)?;
    if attrs.get::<Option<&[i64]>>("kernel_shape").is_some_and(|stated| stated != kernel) {
        return None;
    }
    let group = match attrs.get::<i64>("group") {
        0 => {
            let axis = channel_axis(graph, node, shape.len());
            graph.shape(input)?.get(axis)?.value()?.checked_div(shape[1])?
        }
        group => group,
    };
    // The Conv stays, so that the error speaks of the op that the model has.
    if group <= 0 || shape[0] % group != 0 {
        return None;
    }
    let packed = graph.emit(pattern::node("PackFilters", [weights]).with("group", group))?;
    let mut conv = pattern::node("PackedConv", [Some(input), Some(packed), node.input(BIAS), None]);
    conv.attrs = node.attrs.clone();
    conv.attrs.remove("kernel_shape");
    Some(Rewrite::Node(conv.with("weight_shape", shape).with("group", group)))
}

/// `x * scale + shift`, with one value of each for each channel.
struct Affine {
    scale: Vec<f64>,
    shift: Vec<f64>,
}

/// Constant arithmetic on each channel goes into the filters and the bias.
pub(super) fn absorb_affine(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (conv, Affine { scale, shift }) =
        arithmetic(graph, node).or_else(|| batch_norm(graph, node))?;
    let old_bias = match conv.input(BIAS) {
        Some(bias) => vector(graph, bias, scale.len())?,
        None => vec![0.0; scale.len()],
    };
    let bias = old_bias.iter().zip(&scale).zip(shift);
    let bias: Vec<f32> = bias.map(|((bias, scale), shift)| (bias * scale + shift) as f32).collect();
    let factors: Vec<f32> = scale.iter().map(|&scale| scale as f32).collect();
    // An infinite factor does not distribute over a sum.
    if !factors.iter().all(|factor| factor.is_finite()) {
        return None;
    }
    let mut conv = conv.clone();
    if factors.iter().any(|factor| *factor != 1.0) {
        // Sums with whole weights are exact on counts, and would not be with scaled ones.
        let weights = graph.fact(conv.input(PACKED)?).tensor_value()?.as_slice::<f32>().ok()?;
        if weights.iter().all(|weight| weight.fract() == 0.0) {
            return None;
        }
        let inputs = [conv.input(PACKED)?, graph.constant(Tensor::vector(factors))];
        let mut scaled = pattern::node("ScaleFilters", inputs);
        for name in ["weight_shape", "group"] {
            scaled.attrs.set(name, conv.attrs.get(name)?.clone());
        }
        conv.inputs[PACKED] = Some(graph.emit(scaled)?);
        // An earlier sweep may have transformed the old filters.
        conv.inputs.truncate(TRANSFORMED);
    }
    conv.inputs.resize(conv.inputs.len().max(RESIDUAL + 1), None);
    conv.inputs[BIAS] = Some(graph.constant(Tensor::vector(bias)));
    Some(Rewrite::Node(conv))
}

/// A tensor of the convolution's shape that is added to it becomes the residual.
pub(super) fn absorb_residual(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (mut conv, addend) = either_way(node, "Add", |result, addend| {
        let conv = open_conv(graph, result).or_else(|| open(graph, result, "QuantizedConv"))?;
        graph.same_shape(result, addend).then(|| (conv.clone(), addend))
    })?;
    conv.inputs.resize(conv.inputs.len().max(RESIDUAL + 1), None);
    conv.inputs[RESIDUAL] = Some(addend);
    Some(Rewrite::Node(conv))
}

/// The PackedConv that makes a value with one reader, if its epilogue ends at the bias.
fn open_conv<'g>(graph: &'g Editor, result: ValueId) -> Option<&'g Node> {
    open(graph, result, "PackedConv")
}

fn open<'g>(graph: &'g Editor, result: ValueId, op: &str) -> Option<&'g Node> {
    graph.only_by(result, op).filter(|conv| is_open(conv) && conv.input(RESIDUAL).is_none())
}

fn channel_axis(graph: &Editor, node: &Node, rank: usize) -> usize {
    if graph.attrs(node).get("channels_last") { rank.saturating_sub(1) } else { 1 }
}

/// The rank of a PackedConv's result, and its channels. They are no more than its packed weights.
fn result_sizes(graph: &Editor, conv: &Node) -> Option<(usize, usize)> {
    let weights: &[i64] = graph.attrs(conv).get("weight_shape");
    let filters = usize::try_from(*weights.first()?).ok()?;
    (filters <= graph.fact(conv.input(PACKED)?).tensor_value()?.len())
        .then_some((weights.len(), filters))
}

/// An Add, Sub or Mul of a convolution and a constant that varies only with the channel.
fn arithmetic<'g>(graph: &'g Editor, node: &Node) -> Option<(&'g Node, Affine)> {
    let with = |result, constant, meaning: fn(f64) -> (f64, f64)| {
        let conv = open_conv(graph, result)?;
        let (scale, shift) = per_channel(graph, constant, conv)?.into_iter().map(meaning).unzip();
        Some((conv, Affine { scale, shift }))
    };
    either_way(node, "Add", |result, term| with(result, term, |term| (1.0, term)))
        .or_else(|| {
            either_way(node, "Mul", |result, factor| with(result, factor, |factor| (factor, 0.0)))
        })
        .or_else(|| {
            let [result, term] = operands(of(node, "Sub")?)?;
            with(result, term, |term| (1.0, -term))
        })
}

/// A BatchNormalization of a convolution's channels, with constant statistics.
fn batch_norm<'g>(graph: &'g Editor, node: &Node) -> Option<(&'g Node, Affine)> {
    let [result, parameters @ ..] = operands::<5>(of(node, "BatchNormalization")?)?;
    let (conv, attrs) = (open_conv(graph, result)?, graph.attrs(node));
    let (rank, channels) = result_sizes(graph, conv)?;
    if attrs.get("training_mode")
        || !attrs.get::<bool>("spatial")
        || channel_axis(graph, node, rank) != channel_axis(graph, conv, rank)
    {
        return None;
    }
    let [gain, bias, mean, variance] = parameters.map(|id| vector(graph, id, channels));
    let (gain, bias, mean, variance) = (gain?, bias?, mean?, variance?);
    let epsilon = f64::from(attrs.get::<f32>("epsilon"));
    let of_channel = |at: usize| {
        let scale = gain[at] / (variance[at] + epsilon).sqrt();
        (scale, bias[at] - mean[at] * scale)
    };
    let (scale, shift) = (0..channels).map(of_channel).unzip();
    Some((conv, Affine { scale, shift }))
}

/// The values of a float32 constant of shape `[len]`.
fn vector(graph: &Editor, id: ValueId, len: usize) -> Option<Vec<f64>> {
    let tensor = graph.fact(id).tensor_value().filter(|tensor| tensor.shape() == [len])?;
    Some(tensor.as_slice::<f32>().ok()?.iter().map(|&value| value.into()).collect())
}

/// A float32 constant's value for each channel of a convolution, if it broadcasts along all else.
fn per_channel(graph: &Editor, id: ValueId, conv: &Node) -> Option<Vec<f64>> {
    let (tensor, (rank, channels)) = (graph.fact(id).tensor_value()?, result_sizes(graph, conv)?);
    let (first_axis, channel_axis) =
        (rank.checked_sub(tensor.rank())?, channel_axis(graph, conv, rank));
    let mut axes = tensor.shape().iter().zip(first_axis..);
    let fits = axes.all(|(&size, axis)| size == 1 || (axis, size) == (channel_axis, channels));
    let values = tensor.as_slice::<f32>().ok().filter(|_| fits)?;
    Some(values.iter().cycle().take(channels).map(|&value| value.into()).collect())
}
