//! GELU, spelled out: `x / 2 * (1 + f(x))`, with its factors in any order.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use inferry_ir::{Node, ValueId};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, is_close, operands};

/// The weight of the cube in the tanh approximation.
const CUBE_WEIGHT: f32 = 0.044715;

pub(super) fn gelu(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let halved = |scaling: Option<(ValueId, f32)>| {
        scaling.filter(|(_, factor)| *factor == 0.5).map(|(id, _)| id)
    };
    let gated = |x, gate| Some((x, approximation(graph, x, gate)?));
    let (x, approximate) = match halved(graph.scaling(node)) {
        Some(product) => either_way(graph.only_by(product, "Mul")?, "Mul", gated),
        None => either_way(node, "Mul", |half, whole| {
            let half = halved(graph.scaled(half))?;
            gated(half, whole).or_else(|| gated(whole, half))
        }),
    }?;
    Some(Rewrite::Node(pattern::node("Gelu", [x]).with("approximate", approximate)))
}

/// Gelu's `approximate` attribute, if `gate` is `1 + f(x)`.
fn approximation(graph: &Editor, x: ValueId, gate: ValueId) -> Option<&'static str> {
    let curve = either_way(graph.only_by(gate, "Add")?, "Add", |curve, one| {
        (graph.scalar(one, curve)? == 1.0).then_some(curve)
    })?;
    if let Some(erf) = graph.only_by(curve, "Erf") {
        return (times(graph, erf.input(0)?, FRAC_1_SQRT_2)? == x).then_some("none");
    }
    let sum =
        times(graph, graph.only_by(curve, "Tanh")?.input(0)?, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?;
    either_way(graph.only_by(sum, "Add")?, "Add", |linear, cubic| {
        let [base, exponent] = operands(graph.only_by(times(graph, cubic, CUBE_WEIGHT)?, "Pow")?)?;
        (linear == x && base == x && graph.scalar(exponent, x)? == 3.0).then_some("tanh")
    })
}

/// The value that `id` is `factor` times.
fn times(graph: &Editor, id: ValueId, factor: f32) -> Option<ValueId> {
    graph.scaled(id).filter(|(_, found)| is_close(*found, factor)).map(|(x, _)| x)
}
