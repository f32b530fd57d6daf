//! Normalisation over the last axis, spelled out.

use inferry_ir::{Node, ValueId};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, operands};

/// `(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) * gain`.
pub(super) fn layer_norm(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (centered, epsilon, gain) = scaled_by_rms(graph, node)?;
    let [x, mean] = operands(graph.made_by(centered, "Sub")?)?;
    (row_mean_of(graph, mean)? == x).then_some(())?;
    Some(Rewrite::Node(
        pattern::node("LayerNormalization", [x, graph.flattened(gain)?]).with("epsilon", epsilon),
    ))
}

/// `x / sqrt(mean(x^2) + epsilon) * gain`.
pub(super) fn rms_norm(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (x, epsilon, gain) = scaled_by_rms(graph, node)?;
    Some(Rewrite::Node(
        pattern::node("RMSNormalization", [x, graph.flattened(gain)?]).with("epsilon", epsilon),
    ))
}

/// A constant that is added to a LayerNormalization without a bias.
pub(super) fn absorb_bias(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (mut norm, bias) = either_way(node, "Add", |normed, bias| {
        let norm = graph.only_by(normed, "LayerNormalization")?;
        let fits = norm.input(2).is_none()
            && graph.is_last_axis(normed, graph.attrs(norm).get("axis"))
            && is_row_of(graph, bias, normed);
        fits.then(|| (norm.clone(), bias))
    })?;
    norm.inputs.truncate(2);
    norm.inputs.push(Some(graph.flattened(bias)?));
    Some(Rewrite::Node(norm))
}

fn is_row_of(graph: &Editor, constant: ValueId, x: ValueId) -> bool {
    let len = graph.shape(x).and_then(|dims| dims.last()?.size());
    graph.is_f32(x) && len.is_some_and(|len| graph.is_row_constant(constant, x, len))
}

/// `x`, `epsilon` and `gain`, if the node is `x / sqrt(mean(x^2) + epsilon) * gain`.
fn scaled_by_rms(graph: &Editor, node: &Node) -> Option<(ValueId, f32, ValueId)> {
    either_way(node, "Mul", |normed, gain| {
        let (x, root) = quotient(graph, normed)?;
        let sum = graph.made_by(graph.made_by(root, "Sqrt")?.input(0)?, "Add")?;
        let (mean, epsilon) =
            either_way(sum, "Add", |mean, epsilon| Some((mean, graph.scalar(epsilon, mean)?)))?;
        (square_of(graph, row_mean_of(graph, mean)?)? == x && is_row_of(graph, gain, x))
            .then_some((x, epsilon, gain))
    })
}

/// `a` and `b`, if the value is `a / b` or `a * (1 / b)`.
fn quotient(graph: &Editor, id: ValueId) -> Option<(ValueId, ValueId)> {
    if let Some([a, b]) = graph.only_by(id, "Div").and_then(operands) {
        return Some((a, b));
    }
    either_way(graph.only_by(id, "Mul")?, "Mul", |a, inverse| {
        match graph.made_by(inverse, "Div").and_then(operands) {
            Some([one, b]) => (graph.scalar(one, b)? == 1.0).then_some((a, b)),
            None => Some((a, graph.made_by(inverse, "Reciprocal")?.input(0)?)),
        }
    })
}

fn square_of(graph: &Editor, id: ValueId) -> Option<ValueId> {
    let node = graph.producer(id)?;
    let [x, other] = operands(node)?;
    match &*node.op {
        "Mul" if other == x => Some(x),
        "Pow" if graph.scalar(other, x) == Some(2.0) => Some(x),
        _ => None,
    }
}

fn row_mean_of(graph: &Editor, id: ValueId) -> Option<ValueId> {
    let mean = graph.made_by(id, "ReduceMean")?;
    let [x, axes] = operands(mean)?;
    let [axis] = graph.fact(axes).ints()?[..] else { return None };
    (graph.attrs(mean).get("keepdims") && graph.is_last_axis(x, axis)).then_some(x)
}
