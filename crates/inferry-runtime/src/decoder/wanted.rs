//! Computes logits only for the tokens that ask for them, usually the last of each sequence.

use std::collections::HashMap;

use inferry_ir::{Fact, Graph, Node, ValueId};
use inferry_ops::{Reads, Registry};

/// Makes the first output hold only the `rows` that an input lists.
///
/// The choice moves up through each node that works row by row, as far as the last attention.
pub(super) fn pick(graph: &mut Graph, registry: &Registry, rows: ValueId) {
    let mut needs_all = vec![false; graph.values.len()];
    graph.outputs[1..].iter().for_each(|output| needs_all[output.value.index()] = true);
    let mut sliced = Vec::new();
    for node in graph.nodes.iter().rev() {
        let reads = row_reads(node, graph, registry)
            .filter(|_| !node.writes().any(|id| needs_all[id.index()]));
        for (index, id) in node.inputs.iter().enumerate() {
            if let Some(id) = id.filter(|_| !reads.as_ref().is_some_and(|reads| reads[index])) {
                needs_all[id.index()] = true;
            }
        }
        sliced.push(reads);
    }

    let mut picked = HashMap::new();
    let nodes = std::mem::take(&mut graph.nodes);
    for (mut node, reads) in nodes.into_iter().zip(sliced.into_iter().rev()) {
        if let Some(reads) = reads {
            for (id, _) in node.inputs.iter_mut().zip(reads).filter(|(_, is_sliced)| *is_sliced) {
                *id = id.map(|id| rows_of(graph, id, rows, &mut picked));
            }
            for id in node.writes() {
                graph[id].fact = Fact::default();
                picked.insert(id, id);
            }
        }
        graph.nodes.push(node);
    }
    graph.outputs[0].value = rows_of(graph, graph.outputs[0].value, rows, &mut picked);
}

/// For a node that works row by row: whether it reads one row of each input, or all of it.
fn row_reads(node: &Node, graph: &Graph, registry: &Registry) -> Option<Vec<bool>> {
    let reads = registry.get(&node.op).ok()?.slicing(node, graph, 0)?;
    let is_plain = reads.iter().all(|reads| matches!(reads, Reads::Slice(0) | Reads::Whole));
    let batch = &graph[graph.inputs[0]].fact.shape()?[0];
    let has_rows =
        |id: ValueId| graph[id].fact.shape().is_some_and(|dims| dims.first() == Some(batch));
    // An input that is read whole must be constant, or it could depend on the number of rows.
    let is_steady = |(id, reads): (&Option<ValueId>, &Reads)| {
        id.is_none_or(|id| {
            if *reads == Reads::Whole { graph[id].fact.value().is_some() } else { has_rows(id) }
        })
    };
    (is_plain && node.writes().all(has_rows) && node.inputs.iter().zip(&reads).all(is_steady))
        .then(|| reads.iter().map(|reads| *reads != Reads::Whole).collect())
}

/// The value that has only the wanted `rows` of another. Those that are known are in `picked`.
fn rows_of(
    graph: &mut Graph,
    id: ValueId,
    rows: ValueId,
    picked: &mut HashMap<ValueId, ValueId>,
) -> ValueId {
    *picked.entry(id).or_insert_with(|| {
        let output = graph.add_value("");
        graph.nodes.push(Node::new("Gather", [id, rows], [output]));
        output
    })
}
