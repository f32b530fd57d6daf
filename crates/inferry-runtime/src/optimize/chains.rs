//! Elementwise nodes that can share one pass over memory.

use std::collections::HashMap;

use inferry_ir::{Dim, Graph, Node, ValueId};
use inferry_ops::{ChainLink, Levels, Registry};

use super::pattern::of;

/// The nodes of one future Chain. Only the last one's result is read outside the group.
struct Group {
    /// The last node's position, and its result.
    position: usize,
    result: ValueId,
    /// From the last to the first.
    links: Vec<ChainLink>,
    /// The position of the node whose arguments might not broadcast. There is at most one, so that
    /// the chain can bear its name in messages.
    fallible: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    Within(usize),
    Various,
}

/// Makes a Chain of each group of float32 elementwise nodes, in subgraphs too. It takes in the
/// conversions from and to 8-bit levels around it.
pub(super) fn group(graph: &mut Graph, registry: &Registry) {
    for subgraph in graph.nodes.iter_mut().flat_map(|node| node.attrs.graphs_mut()) {
        group(subgraph, registry);
    }
    let groups = find_groups(graph, registry);
    let (producers, quantizers) = (graph.producers(), sole_quantizers(graph));
    let mut chains = Vec::new();
    for mut group in groups {
        group.links.reverse();
        let origin = graph.nodes[group.fallible.unwrap_or(group.position)].origin.clone();
        let mut chain = Node { origin, ..ChainLink::join(&group.links) };
        let mut inputs = Vec::new();
        for input in chain.inputs.iter_mut().flatten() {
            let source = producers[input.index()].and_then(|node| of(node, "DequantizeLinear"));
            let bytes = source.and_then(|node| node.input(0).zip(Levels::of(node, graph)));
            *input = bytes.map_or(*input, |(id, _)| id);
            inputs.push(bytes.map(|(_, levels)| levels));
        }
        let (mut position, mut output) = (group.position, None);
        if let Some(&(at, levels)) = quantizers.get(&group.result) {
            (position, output) = (at, Some(levels));
            chain.outputs.clone_from(&graph.nodes[at].outputs);
        }
        if output.is_some() || inputs.iter().any(Option::is_some) {
            chains.push((position, Levels::around(chain, &inputs, output)));
        } else if group.links.len() > 1 {
            chains.push((position, chain));
        }
    }
    if !chains.is_empty() {
        chains.into_iter().for_each(|(position, chain)| graph.nodes[position] = chain);
        crate::prune::prune(graph);
    }
}

/// For each value that only a QuantizeLinear reads, that node's position and levels.
fn sole_quantizers(graph: &Graph) -> HashMap<ValueId, (usize, Levels)> {
    let mut readers = vec![0usize; graph.values.len()];
    let outputs = graph.outputs.iter().map(|output| output.value);
    graph.nodes.iter().flat_map(Node::reads).chain(outputs).for_each(|id| readers[id.index()] += 1);
    let quantizer = |(position, node)| {
        let reals = of(node, "QuantizeLinear")?.input(0).filter(|id| readers[id.index()] == 1)?;
        Some((reals, (position, Levels::of(node, graph)?)))
    };
    graph.nodes.iter().enumerate().filter_map(quantizer).collect()
}

/// Goes backwards, so that all of a value's readers have their groups before its producer is met.
fn find_groups(graph: &Graph, registry: &Registry) -> Vec<Group> {
    let mut readers = vec![Readers::None; graph.values.len()];
    graph.outputs.iter().for_each(|output| readers[output.value.index()] = Readers::Various);
    let mut groups: Vec<Group> = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let mut reader = Readers::Various;
        if let Some((link, result)) = link(node, graph, registry).zip(node.output(0)) {
            let fallible = (!always_broadcast(graph, link.arguments())).then_some(position);
            let admits = |group: &Group| {
                // A smaller result would be computed again for each place that it is broadcast to.
                graph[result].fact.shape() == graph[group.result].fact.shape()
                    && group.links.len() < ChainLink::MOST
                    && group.fallible.and(fallible).is_none()
            };
            let index = match readers[result.index()] {
                Readers::Within(index) if admits(&groups[index]) => index,
                _ => {
                    groups.push(Group { position, result, links: Vec::new(), fallible });
                    groups.len() - 1
                }
            };
            groups[index].links.push(link);
            groups[index].fallible = groups[index].fallible.or(fallible);
            reader = Readers::Within(index);
        }
        for id in node.reads() {
            let known = &mut readers[id.index()];
            *known =
                if [Readers::None, reader].contains(known) { reader } else { Readers::Various };
        }
    }
    groups
}

fn link(node: &Node, graph: &Graph, registry: &Registry) -> Option<ChainLink> {
    let link = ChainLink::of(node, graph, registry)?;
    let [x, slope] = link.arguments().map(|id| graph[id].fact.shape());
    let slope_fits = || {
        let (x, slope) = x.zip(slope)?;
        let fits = |(size, own): (&Dim, &Dim)| size == own || own.value() == Some(1);
        Some(slope.len() <= x.len() && x.iter().rev().zip(slope.iter().rev()).all(fits))
    };
    (&*node.op != "PRelu" || slope_fits()?).then_some(link)
}

fn always_broadcast(graph: &Graph, [a, b]: [ValueId; 2]) -> bool {
    let is_unit = |dim: &Dim| dim.value() == Some(1);
    a == b
        || match (graph[a].fact.shape(), graph[b].fact.shape()) {
            (Some(a), Some(b)) => {
                a.iter().rev().zip(b.iter().rev()).all(|(a, b)| a == b || is_unit(a) || is_unit(b))
            }
            (Some(dims), None) | (None, Some(dims)) => dims.iter().all(is_unit),
            (None, None) => false,
        }
}
