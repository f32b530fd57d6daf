//! Dead-code removal.

use inferry_ir::{Fact, Graph};

/// Removes the nodes, node outputs and constants that no output depends on.
///
/// Returns, for each value, whether anything still reads it.
pub(crate) fn prune(graph: &mut Graph) -> Vec<bool> {
    let mut live = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|output| live[output.value.index()] = true);
    let mut nodes = std::mem::take(&mut graph.nodes);
    for node in nodes.iter_mut().rev() {
        for output in &mut node.outputs {
            *output = output.filter(|id| live[id.index()] && graph[*id].fact.value().is_none());
        }
        if node.writes().next().is_some() {
            node.reads().for_each(|id| live[id.index()] = true);
        }
    }
    nodes.retain(|node| node.writes().next().is_some());
    graph.nodes = nodes;
    for (info, _) in graph
        .values
        .iter_mut()
        .zip(&live)
        .filter(|(info, live)| !**live && info.fact.value().is_some())
    {
        info.fact = Fact::default();
    }
    live
}
