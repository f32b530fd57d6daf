//! Activations, and their place in the epilogue of the product before them.

use inferry_ir::Node;

use super::quantized::Y_ZERO_POINT;
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, is_close, operands};

/// `x * sigmoid(x)`.
pub(super) fn swish(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let x = either_way(node, "Mul", |x, gate| {
        (graph.only_by(gate, "Sigmoid")?.input(0)? == x).then_some(x)
    })?;
    graph.is_f32(x).then(|| Rewrite::Node(pattern::node("Swish", [x])))
}

/// `x * HardSigmoid(x)`, or `x * Clip(x + 3, 0, 6) / 6` with its factors in any order.
pub(super) fn hard_swish(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let by_hard_sigmoid = |x, gate| {
        let gate = graph.only_by(gate, "HardSigmoid")?;
        let [alpha, beta] = ["alpha", "beta"].map(|name| graph.attrs(gate).get::<f32>(name));
        (gate.input(0)? == x && is_close(alpha, 1.0 / 6.0) && beta == 0.5).then_some(x)
    };
    let by_clip = |x, gate| {
        let [sum, min, max] = operands(graph.only_by(gate, "Clip")?)?;
        either_way(graph.only_by(sum, "Add")?, "Add", |shifted, shift| {
            let constants = [shift, min, max].map(|id| graph.scalar(id, x));
            (shifted == x && constants == [3.0, 0.0, 6.0].map(Some)).then_some(x)
        })
    };
    let x = either_way(node, "Mul", by_hard_sigmoid)
        .or_else(|| graph.scaled_product(node, 1.0 / 6.0, by_clip))?;
    graph.is_f32(x).then(|| Rewrite::Node(pattern::node("HardSwish", [x])))
}

/// Applies an activation while the product is in cache.
pub(super) fn absorb(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let input = node.input(0)?;
    let product = graph.sole_producer(input)?;
    (graph.op(product).has_epilogue() && is_open(product)).then_some(())?;
    let name = graph.op(node).as_activation(node)?;
    let mut fused = product.clone().with("activation", name);
    if name == "Clip" {
        let limit = |index, open: f32| {
            node.input(index)
                .map_or(Some(open), |id| graph.scalar(id, input))
                .filter(|limit| !limit.is_nan())
        };
        fused.attrs.set("parameters", vec![limit(1, f32::MIN)?, limit(2, f32::MAX)?]);
    } else if name == "LeakyRelu" {
        fused.attrs.set("parameters", vec![graph.attrs(node).get::<f32>("alpha")]);
    }
    Some(Rewrite::Node(fused))
}

/// Whether an op's epilogue can take more: it ends in neither an activation nor a quantisation.
pub(super) fn is_open(node: &Node) -> bool {
    node.attrs.get("activation").is_none() && node.input(Y_ZERO_POINT).is_none()
}
