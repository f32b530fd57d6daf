//! Optimises the graphs inside a node with what is known outside it.

use inferry_ir::{ErrorKind, Graph, Node, ValueId};

use super::Optimizer;
use crate::prune::prune;
use crate::{Error, Result};

/// Optimises the node's subgraphs, and removes the captures that none of them reads any more.
/// Returns the values that the node has stopped reading.
pub(super) fn optimize(
    node: &mut Node,
    outer: &Graph,
    optimizer: &Optimizer,
) -> Result<Vec<ValueId>> {
    visit(node, |graph, captured| {
        let inputs = graph.inputs.clone();
        let (parameters, inner) = inputs.split_at(inputs.len() - captured.len());
        // Declared shapes are often those of a loop's first turn only.
        parameters
            .iter()
            .for_each(|&id| graph[id].fact = graph[id].fact.value_type().without_shapes().into());
        for (&inner, outer_id) in inner.iter().zip(captured) {
            graph[inner].fact = outer_id.map(|id| outer[id].fact.clone()).unwrap_or_default();
        }
        optimizer.sweep_all(graph)
    })
}

/// Lets `edit` change each of the node's subgraphs, given the values that it captures. Then removes
/// the captures that none of them reads any more, and returns those values.
pub(crate) fn visit(
    node: &mut Node,
    mut edit: impl FnMut(&mut Graph, &[Option<ValueId>]) -> Result<()>,
) -> Result<Vec<ValueId>> {
    let Some(captures) = node.attrs.graphs().next().map(|graph| graph.captures) else {
        return Ok(Vec::new());
    };
    let fits = |graph: &Graph| {
        graph.captures == captures && captures <= graph.inputs.len().min(node.inputs.len())
    };
    if !node.attrs.graphs().all(fits) {
        return Err(Error::new(
            ErrorKind::InvalidModel,
            format!("{node}: its subgraphs capture other values than it passes"),
        ));
    }
    let captured = node.inputs.split_off(node.inputs.len() - captures);
    let mut needed = vec![false; captures];
    for graph in node.attrs.graphs_mut() {
        edit(graph, &captured)?;
        let read = prune(graph);
        for (needed, &id) in needed.iter_mut().zip(&graph.inputs[graph.inputs.len() - captures..]) {
            *needed |= read[id.index()] && graph[id].fact.value().is_none();
        }
    }
    for graph in node.attrs.graphs_mut() {
        let inner = graph.inputs.split_off(graph.inputs.len() - captures);
        graph.inputs.extend(
            inner.into_iter().zip(&needed).filter(|(_, needed)| **needed).map(|(id, _)| id),
        );
        graph.captures = needed.iter().filter(|needed| **needed).count();
    }
    let mut unread = Vec::new();
    for (id, needed) in captured.into_iter().zip(needed) {
        if needed { node.inputs.push(id) } else { unread.extend(id) }
    }
    Ok(unread)
}
