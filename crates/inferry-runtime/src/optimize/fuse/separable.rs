//! A depthwise convolution takes in the pointwise ones before and after it.
//!
//! These rules have their own sweep, as each convolution must have its whole epilogue by then.

use inferry_ir::Node;

use super::conv::{BIAS, PACKED, RESIDUAL};
use crate::optimize::editor::{Editor, Rewrite, Rule};
use crate::optimize::pattern;

pub(crate) const RULES: &[Rule] = &[absorb_expansion, absorb_projection];

/// The further inputs of a SeparableConv. Each is followed by its bias.
const EXPAND: usize = 3;
const PROJECT: usize = 5;

fn absorb_expansion(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let mut fused = from_depthwise(graph, node)?;
    let expand = graph.only_by(node.input(0)?, "PackedConv")?;
    let [filters, channels] =
        pointwise_sizes(graph, expand).filter(|_| expand.input(RESIDUAL).is_none())?;
    // With a mismatch, the separate nodes give the clearer error.
    (filters == graph.attrs(node).get::<i64>("group")).then_some(())?;
    fused.inputs[0] = expand.input(0);
    attach(&mut fused, expand, EXPAND, "expand");
    Some(Rewrite::Node(fused.with("expand_channels", channels)))
}

fn absorb_projection(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let ([filters, channels], input) = (pointwise_sizes(graph, node)?, node.input(0)?);
    let mut fused = match graph.only_by(input, "SeparableConv") {
        Some(open) => open.input(PROJECT).is_none().then(|| open.clone())?,
        None => from_depthwise(graph, graph.only_by(input, "PackedConv")?)?,
    };
    (channels == graph.attrs(&fused).get::<i64>("group")).then_some(())?;
    attach(&mut fused, node, PROJECT, "project");
    fused.inputs.push(node.input(RESIDUAL));
    Some(Rewrite::Node(fused.with("project_filters", filters)))
}

/// The shape of the weights of a PackedConv that has its channels last.
fn weight_shape<'g>(graph: &'g Editor, node: &'g Node) -> Option<&'g [i64]> {
    let attrs = graph.attrs(pattern::of(node, "PackedConv")?);
    attrs.get::<bool>("channels_last").then(|| attrs.get("weight_shape"))
}

/// A SeparableConv that does just what a depthwise convolution over two axes does.
fn from_depthwise(graph: &Editor, node: &Node) -> Option<Node> {
    let &[filters, 1, _, _] = weight_shape(graph, node)? else { return None };
    if filters < 2
        || filters != graph.attrs(node).get::<i64>("group")
        || node.input(RESIDUAL).is_some()
    {
        return None;
    }
    let mut fused =
        pattern::node("SeparableConv", [node.input(0), node.input(PACKED), node.input(BIAS)]);
    fused.attrs = node.attrs.clone();
    Some(fused)
}

/// The filters and channels of a convolution that maps each pixel of two axes by itself.
fn pointwise_sizes(graph: &Editor, node: &Node) -> Option<[i64; 2]> {
    let &[filters, channels, 1, 1] = weight_shape(graph, node)? else { return None };
    let attrs = graph.attrs(node);
    let is =
        |name, plain: &[i64]| attrs.get::<Option<&[i64]>>(name).is_none_or(|given| given == plain);
    let is_plain = attrs.get::<i64>("group") == 1
        && ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"].contains(&attrs.get("auto_pad"))
        && is("strides", &[1, 1])
        && is("dilations", &[1, 1])
        && is("pads", &[0; 4]);
    is_plain.then_some([filters, channels])
}

/// Gives `fused` the weights, bias and activation of `conv`, as its last inputs from `position` on.
fn attach(fused: &mut Node, conv: &Node, position: usize, prefix: &str) {
    fused.inputs.resize(position, None);
    fused.inputs.extend([conv.input(PACKED), conv.input(BIAS)]);
    for name in ["activation", "parameters"] {
        if let Some(value) = conv.attrs.get(name) {
            fused.attrs.set(&format!("{prefix}_{name}"), value.clone());
        }
    }
}
