//! Raises TensorFlow 1's dataflow control (Switch, Merge, Enter, Exit and NextIteration) to
//! functional If, Case and While nodes.
//!
//! [`flow`] finds the nodes that matter, [`guards`] finds the branches and loops that each one lies
//! in, and [`emit`] moves them into functions.

mod emit;
mod flow;
mod guards;
mod proto;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use inferry_proto::tensorflow::GraphDef;

use crate::Result;
use flow::Flow;
use guards::Guards;

/// Rewrites the part of `graph` that `roots` reach, which are names of nodes or of their outputs.
///
/// Values outside every branch and loop keep their names. The new functions name a node's output
/// as the main graph does, `node:1`, and like the new nodes they declare no types, which tracing
/// does not need.
pub(super) fn raise<'a>(
    graph: &mut GraphDef,
    roots: impl IntoIterator<Item = &'a str>,
) -> Result<()> {
    if !has_dataflow_control(graph) {
        return Ok(());
    }
    let flow = Flow::new(&graph.node, roots)?;
    let guards = Guards::new(&flow)?;
    if let Some(root) = flow.roots.iter().find(|root| !guards.of_edge(**root).is_empty()) {
        let fault = "is needed as a result, but lies inside a branch or a loop";
        return Err(flow.unstructured(root.node, fault));
    }
    let (nodes, functions) = emit::main_graph(&flow, &guards)?;
    let places: HashMap<&str, usize> =
        graph.node.iter().enumerate().map(|(place, node)| (&*node.name, place)).collect();
    let places: Vec<_> = nodes.iter().map(|node| places.get(&*node.name).copied()).collect();
    for (node, place) in nodes.into_iter().zip(places) {
        match place {
            Some(place) => graph.node[place] = node,
            None => graph.node.push(node),
        }
    }
    graph.library.get_or_insert_default().function.extend(functions);
    Ok(())
}

/// Removes the names of values that lie inside a branch or a loop. All must be in `graph`.
pub(super) fn retain_outermost(graph: &GraphDef, names: &mut Vec<String>) -> Result<()> {
    if has_dataflow_control(graph) {
        let flow = Flow::new(&graph.node, names.iter().map(String::as_str))?;
        let guards = Guards::new(&flow)?;
        let mut is_outermost = flow.roots.iter().map(|&root| guards.of_edge(root).is_empty());
        names.retain(|_| is_outermost.next() == Some(true));
    }
    Ok(())
}

fn has_dataflow_control(graph: &GraphDef) -> bool {
    graph.node.iter().any(|node| flow::is_dataflow_control(&node.op))
}
