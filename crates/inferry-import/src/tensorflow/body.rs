//! The nodes of a graph or function: what their inputs name, and an order in which they can run.

use std::collections::HashMap;

use inferry_ir::Origin;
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
        let mut order = Vec::new();
        let mut is_done = HashMap::<&str, bool>::new();
        // A stack of its own, because a chain of nodes can be longer than the thread's allows.
        let mut path: Vec<(&'m NodeDef, usize)> = Vec::new();
        let mut roots = roots.iter().copied();
        loop {
            let edge = match path.last_mut() {
                None => match roots.next() {
                    Some(root) => root,
                    None => return Ok(order),
                },
                // Control inputs come last in a node, and are followed first: they guard the rest.
                Some((node, visited)) => match next_input(node, visited) {
                    Some(edge) => edge,
                    None => {
                        is_done.insert(&node.name, true);
                        order.push(*node);
                        path.pop();
                        continue;
                    }
                },
            };
            if given(edge) {
                continue;
            }
            let name = edge.source;
            let node = self.get(name).ok_or_else(|| match path.last() {
                Some((reader, _)) => {
                    invalid!("{} reads {name:?}, which is no node", origin(reader))
                }
                None => invalid!("the graph has no node {name:?}"),
            })?;
            match is_done.get(name) {
                Some(true) => {}
                Some(false) => {
                    return Err(invalid!("{} depends on itself through a cycle", origin(node)));
                }
                None => {
                    is_done.insert(name, false);
                    path.push((node, 0));
                }
            }
        }
    }
}

/// Goes through a node's inputs twice: for the control edges, then for the data.
fn next_input<'m>(node: &'m NodeDef, visited: &mut usize) -> Option<Edge<'m>> {
    let count = node.input.len();
    let wanted = |step: &usize| node.input[step % count].starts_with('^') == (*step < count);
    let step = (*visited..2 * count).find(wanted)?;
    *visited = step + 1;
    Some(Edge::parse(&node.input[step % count]))
}

/// How messages name a node.
pub(super) fn origin(node: &NodeDef) -> Origin {
    Origin { framework: FRAMEWORK.into(), op: (*node.op).into(), name: (*node.name).into() }
}

/// The name of a node's output, as TensorFlow's users write it.
pub(super) fn tensor_name(node: &str, output: usize) -> String {
    if output == 0 { node.into() } else { format!("{node}:{output}") }
}
