//! Constant folding.

use inferry_ir::{Graph, Node, Value};
use inferry_ops::{Context, Outputs};

use crate::Engine;

/// A larger result stays an op, unless its inputs are about as large and go away in exchange.
const LARGEST_FOLD: usize = 64 << 20;

/// The outputs of a node whose inputs are all constants.
///
/// A node that fails is left for the run, which may never reach it, and reports it if it does.
pub(super) fn evaluate(node: &Node, graph: &Graph, engine: &Engine) -> Option<Outputs> {
    let constant = node.reads().all(|id| graph[id].fact.value().is_some());
    if !constant
        || !engine.registry.get(&node.op).ok()?.is_deterministic()
        || node.attrs.graphs().next().is_some()
    {
        return None;
    }
    let mut inputs: Vec<Option<Value>> =
        node.inputs.iter().map(|id| graph[(*id)?].fact.value().cloned()).collect();
    let input_bytes: usize = inputs.iter().flatten().map(Value::size_in_bytes).sum();
    let memory = engine
        .context
        .memory
        .with_largest_allocation(LARGEST_FOLD.max(input_bytes.saturating_mul(2)));
    let context = Context { memory, ..engine.context.clone() };
    let outputs = engine.registry.bind(node).ok()?.eval(&context, &mut inputs).ok()?;
    node.outputs.iter().skip(outputs.len()).all(Option::is_none).then_some(outputs)
}
