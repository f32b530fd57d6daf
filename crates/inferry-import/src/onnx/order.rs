//! What nodes read, and an order in which they can run.

use std::collections::{BTreeSet, HashMap, HashSet};

use inferry_ir::{Cycle, topological_order};
use inferry_proto::onnx::{GraphProto, NodeProto};

use super::sparse::sparse_name;
use super::survey::{describe, subgraphs};
use crate::Result;
use crate::error::invalid;

/// A node, and the names that its subgraphs read from outside themselves.
pub(super) struct Scheduled<'m> {
    pub(super) node: &'m NodeProto,
    pub(super) captures: Vec<&'m str>,
}

/// Puts each node after those that it reads from. Nodes already in order stay as they are.
pub(super) fn schedule(nodes: &[NodeProto]) -> Result<Vec<Scheduled<'_>>> {
    let mut producers = HashMap::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if let Some(first) = producers.insert(name.as_str(), index) {
                let (first, second) = (describe(&nodes[first]), describe(node));
                return Err(invalid!("{name:?} is defined twice: by {first} and by {second}"));
            }
        }
    }

    let mut captures: Vec<_> = nodes.iter().map(captured_names).collect();
    let reads = |index: usize| {
        nodes[index].input.iter().map(String::as_str).chain(captures[index].iter().copied())
    };
    let dependencies = |index| reads(index).filter_map(|name| producers.get(name).copied());
    let order = topological_order(0..nodes.len(), dependencies).map_err(
        |Cycle { reader, dependency }| {
            let name = reads(reader)
                .find(|name| producers.get(name) == Some(&dependency))
                .unwrap_or_default();
            let node = describe(&nodes[reader]);
            invalid!("the graph has a cycle: {node} reads {name:?}, which depends on it")
        },
    )?;
    let scheduled = |index: usize| Scheduled {
        node: &nodes[index],
        captures: std::mem::take(&mut captures[index]),
    };
    Ok(order.into_iter().map(scheduled).collect())
}

fn captured_names(node: &NodeProto) -> Vec<&str> {
    subgraphs(node).flat_map(free_names).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The names that a graph reads and does not define. The survey has bounded this recursion.
fn free_names(graph: &GraphProto) -> Vec<&str> {
    let defined: HashSet<&str> = (graph.input.iter().map(|input| input.name()))
        .chain(graph.initializer.iter().map(|tensor| tensor.name()))
        .chain(graph.sparse_initializer.iter().map(sparse_name))
        .chain(graph.node.iter().flat_map(|node| &node.output).map(String::as_str))
        .collect();
    (graph.node.iter().flat_map(|node| &node.input).map(String::as_str))
        .chain(graph.node.iter().flat_map(captured_names))
        .chain(graph.output.iter().map(|output| output.name()))
        .filter(|name| !name.is_empty() && !defined.contains(name))
        .collect()
}
