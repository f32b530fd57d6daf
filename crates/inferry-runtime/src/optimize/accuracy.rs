//! Rewrites that change how accurate a result is, not how fast it comes.
//!
//! They apply with optimisation off too, so that the setting changes no answer beyond rounding.
//! Nothing has been inferred or checked when they run.

use inferry_ir::{Graph, Node, ValueId};

use super::editor::{Editor, Rewrite};
use super::pattern::{self, of, operands};
use crate::{Engine, Result};

pub(crate) fn improve(graph: &mut Graph, engine: &Engine) -> Result<()> {
    for subgraph in graph.nodes.iter_mut().flat_map(|node| node.attrs.graphs_mut()) {
        improve(subgraph, engine)?;
    }
    Editor::new(graph, engine).rewrite(&[log_softmax])
}

/// `d - log(sum(exp(d)))` for `d = x - max(x)`.
///
/// Spelled out, the sum rounds to 1 when one class is nearly certain, and its logarithm loses
/// every digit.
fn log_softmax(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [shifted, log] = operands(of(node, "Sub")?)?;
    let (powers, axis) =
        reduction(graph.made_by(graph.made_by(log, "Log")?.input(0)?, "ReduceSum")?, graph)?;
    let [x, max] = operands(graph.made_by(shifted, "Sub")?)?;
    let fits = graph.made_by(powers, "Exp")?.input(0)? == shifted
        && reduction(graph.made_by(max, "ReduceMax")?, graph)? == (x, axis);
    fits.then(|| Rewrite::Node(pattern::node("LogSoftmax", [x]).with("axis", axis)))
}

/// The input and the axis of a reduction that keeps its one axis.
fn reduction(node: &Node, graph: &Editor) -> Option<(ValueId, i64)> {
    let [input, axes] = operands(node)?;
    let [axis] = graph.fact(axes).ints()?[..] else { return None };
    node.attrs.get("keepdims").is_none_or(|keep| *keep == true.into()).then_some((input, axis))
}
