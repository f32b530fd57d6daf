//! Proves that a graph computes each row of a batch from that row alone.
//!
//! An op that does not declare its rows independent is taken to mix them, so the proof can fail but
//! not mislead.

use std::collections::HashSet;

use inferry_ir::{Dim, Graph, Node, Output, ValueId};
use inferry_ops::{OpDef, Reads, Registry};

/// How a value depends on the batch.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    /// It does not depend on the batch, as a weight does not.
    Shared,
    /// Its first dimension is the batch, and each row comes from the same row of the inputs.
    Rows,
    /// It holds dimensions, as the result of Shape does. One may be the batch size.
    Sizes,
    Mixed,
}
use Dependence::{Mixed, Rows, Shared, Sizes};

struct Analysis<'a> {
    graph: &'a Graph,
    values: Vec<Dependence>,
    /// The symbolic dimensions that stand for the batch's size.
    batch: HashSet<&'a Dim>,
    /// Dimensions that are known not to depend on it.
    steady: HashSet<&'a Dim>,
}

/// Whether running a batch gives the same rows as running each of its rows alone. It assumes that all
/// inputs have the same number of rows.
pub(crate) fn are_independent(graph: &Graph, registry: &Registry) -> bool {
    keep_rows(graph, registry, &graph.outputs, false)
}

/// The same for the first output of a decoder's step, where a CachedAttention may join rows.
pub(crate) fn meet_only_in_caches(graph: &Graph, registry: &Registry) -> bool {
    keep_rows(graph, registry, &graph.outputs[..1], true)
}

fn keep_rows(graph: &Graph, registry: &Registry, outputs: &[Output], has_caches: bool) -> bool {
    let start = |id: ValueId| if graph[id].fact.value().is_some() { Shared } else { Mixed };
    let values = graph.value_ids().map(start).collect();
    let mut analysis = Analysis { graph, values, batch: HashSet::new(), steady: HashSet::new() };
    for &input in graph.parameters() {
        if graph[input].default.is_none() {
            analysis.set(input, Rows);
        }
    }
    for node in &graph.nodes {
        let op = registry.get(&node.op).ok().filter(|op| op.is_deterministic());
        let mut dependence = op.map_or(Mixed, |op| analysis.of_node(node, op));
        if has_caches && &*node.op == "CachedAttention" {
            let mut tensors = node.reads().filter(|&id| analysis.dims(id).is_some());
            let is_plain = tensors.all(|id| analysis.is(id, Rows) || analysis.is(id, Shared));
            let has_rows = node.inputs[..3].iter().flatten().all(|&id| analysis.is(id, Rows));
            dependence = if is_plain && has_rows { Rows } else { Mixed };
        }
        node.writes().for_each(|id| analysis.set(id, dependence));
    }
    analysis.batch.is_disjoint(&analysis.steady)
        && outputs.iter().all(|output| analysis.is(output.value, Rows))
}

impl<'a> Analysis<'a> {
    fn is(&self, id: ValueId, dependence: Dependence) -> bool {
        self.values[id.index()] == dependence
    }

    fn dims(&self, id: ValueId) -> Option<&'a [Dim]> {
        self.graph[id].fact.shape()
    }

    fn is_steady(&self, dim: &Dim) -> bool {
        dim.follows_from(&|part| self.steady.contains(part))
    }

    fn set(&mut self, id: ValueId, dependence: Dependence) {
        self.values[id.index()] = match (dependence, self.dims(id)) {
            (Rows, Some([batch, rest @ ..])) if batch.value().is_none() => {
                self.batch.insert(batch);
                self.steady.extend(rest);
                Rows
            }
            (Shared, _) => Shared,
            _ => match self.graph[id].fact.elements() {
                Some(sizes) if sizes.iter().all(|size| self.is_steady(size)) => Shared,
                Some(_) => Sizes,
                None => Mixed,
            },
        };
    }

    fn of_node(&self, node: &Node, op: &OpDef) -> Dependence {
        if node.attrs.graphs().next().is_some() || node.reads().any(|id| self.is(id, Mixed)) {
            Mixed
        } else if node.reads().all(|id| self.is(id, Shared)) {
            Shared
        } else if self.keeps_rows(node, op) == Some(true) {
            Rows
        } else {
            Mixed
        }
    }

    fn keeps_rows(&self, node: &Node, op: &OpDef) -> Option<bool> {
        let (batch, rest) = self.dims(node.writes().next()?)?.split_first()?;
        let allows = |(input, reads): (&Option<ValueId>, Reads)| {
            input.is_none_or(|id| match reads {
                Reads::Slice(0) => self.is(id, Rows),
                Reads::Whole => self.is(id, Shared),
                Reads::Sizes => {
                    !self.is(id, Rows)
                        && self.batch.contains(batch)
                        && rest.iter().all(|dim| self.is_steady(dim))
                }
                _ => false,
            })
        };
        Some(node.inputs.iter().zip(op.slicing(node, self.graph, 0)?).all(allows))
    }
}
