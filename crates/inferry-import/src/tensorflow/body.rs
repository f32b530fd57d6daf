//! The nodes of a graph or function: what their inputs name, and an order in which they can run.

use std::collections::HashMap;

use inferry_ir::{Origin, topological_order};
use inferry_proto::tensorflow::NodeDef;

use super::FRAMEWORK;
use crate::Result;
use crate::error::invalid;

/// What an input's text names.
#[derive(Clone, Copy)]
pub(super) struct Edge<'m> {
    /// A node, or a function's argument.
    pub(super) source: &'m str,
    /// In a function: the output parameter within which `index` counts.
    pub(super) output: Option<&'m str>,
    pub(super) index: usize,
    /// Whether it only makes the source run first.
    pub(super) is_control: bool,
}

impl<'m> Edge<'m> {
    pub(super) fn parse(text: &'m str) -> Edge<'m> {
        let (is_control, text) = text.strip_prefix('^').map_or((false, text), |rest| (true, rest));
        let numbered = text.rsplit_once(':').and_then(|(rest, at)| Some((rest, at.parse().ok()?)));
        let (rest, index) = numbered.unwrap_or((text, 0));
        let (source, output) = rest.split_once(':').map_or((rest, None), |(a, b)| (a, Some(b)));
        Edge { source, output, index, is_control }
    }

    /// The edge that makes a node run, whichever of its outputs `text` names.
    pub(super) fn control(text: &'m str) -> Edge<'m> {
        Edge { is_control: true, ..Edge::parse(text) }
    }
}

/// Nodes by name.
pub(super) struct Body<'m>(HashMap<&'m str, &'m NodeDef>);

impl<'m> Body<'m> {
    pub(super) fn new(nodes: &'m [NodeDef]) -> Result<Body<'m>> {
        let mut names = HashMap::with_capacity(nodes.len());
        match nodes.iter().find(|node| names.insert(node.name.as_str(), *node).is_some()) {
            Some(node) => Err(invalid!("two nodes have the name {:?}", node.name)),
            None => Ok(Body(names)),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&'m NodeDef> {
        self.0.get(name).copied()
    }

    /// The nodes that `roots` reach, each after its inputs. Edges that are `given` end the search.
    pub(super) fn order(
        &self,
        roots: &[Edge<'m>],
        given: impl Fn(Edge) -> bool,
    ) -> Result<Vec<&'m NodeDef>> {
        let sources = |edges: Vec<Edge<'m>>| {
            edges.into_iter().filter(|edge| !given(*edge)).map(|edge| edge.source)
        };
        let inputs = |name| sources(self.get(name).map(input_edges).unwrap_or_default());
        let names = topological_order(sources(roots.to_vec()), inputs).map_err(|cycle| {
            invalid!("{} depends on itself through a cycle", origin(self.0[cycle.dependency]))
        })?;
        let missing = |name| match names
            .iter()
            .find(|reader| inputs(reader).any(|read| read == name))
        {
            Some(reader) => invalid!("{} reads {name:?}, which is no node", origin(self.0[reader])),
            None => invalid!("the graph has no node {name:?}"),
        };
        names.iter().map(|&name| self.get(name).ok_or_else(|| missing(name))).collect()
    }
}

/// Control inputs come last in a node, and are followed first: they guard the rest.
fn input_edges(node: &NodeDef) -> Vec<Edge<'_>> {
    let mut edges = Vec::from_iter(node.input.iter().map(|text| Edge::parse(text)));
    edges.sort_by_key(|edge| !edge.is_control);
    edges
}

/// How messages name a node.
pub(super) fn origin(node: &NodeDef) -> Origin {
    Origin { framework: FRAMEWORK.into(), op: (*node.op).into(), name: (*node.name).into() }
}

/// The name of a node's output, as TensorFlow's users write it.
pub(super) fn tensor_name(node: &str, output: usize) -> String {
    if output == 0 { node.into() } else { format!("{node}:{output}") }
}
