//! GELU, spelled out: `x / 2 * (1 + f(x))`, with its factors in any order.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use inferry_ir::{Node, ValueId};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, either_way, is_close, operands};

/// The weight of the cube in the tanh approximation.
pub(in crate::optimize) const CUBE_WEIGHT: f32 = 0.044715;

pub(super) fn gelu(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (x, approximate) =
        graph.scaled_product(node, 0.5, |x, gate| Some((x, approximation(graph, x, gate)?)))?;
    Some(Rewrite::Node(pattern::node("Gelu", [x]).with("approximate", approximate)))
}

/// Gelu's `approximate` attribute, if `gate` is `1 + f(x)` or `erfc(-x / sqrt 2)`.
fn approximation(graph: &Editor, x: ValueId, gate: ValueId) -> Option<&'static str> {
    if let Some(erfc) = graph.only_by(gate, "Erfc") {
        let (argument, negated) = (erfc.input(0)?, |id| graph.only_by(id, "Neg")?.input(0));
        let found = times(graph, argument, -FRAC_1_SQRT_2)
            .or_else(|| negated(times(graph, argument, FRAC_1_SQRT_2)?))
            .or_else(|| times(graph, negated(argument)?, FRAC_1_SQRT_2));
        return (found? == x).then_some("none");
    }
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
