//! Infers types and shapes without changing a node, for a graph that is only to be looked at.

use inferry_ir::{Graph, ValueId};
use inferry_ops::Registry;

pub(crate) fn annotate(graph: &mut Graph, registry: &Registry) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    for node in &mut nodes {
        node.attrs.graphs_mut().for_each(|inner| annotate(inner, registry));
        let Ok(op) = registry.bind(node) else { continue };
        let inputs: Vec<_> = node.inputs.iter().map(|id| id.map(|id| &graph[id].fact)).collect();
        for (id, fact) in node.outputs.iter().zip(op.infer(&inputs)) {
            id.iter().for_each(|&id| graph[id].fact = fact.clone());
        }
    }
    // A value whose contents are known would pass for a constant.
    let computed = nodes.iter().flat_map(|node| node.writes());
    computed.for_each(|id: ValueId| graph[id].fact = graph[id].fact.without_contents());
    graph.nodes = nodes;
}
