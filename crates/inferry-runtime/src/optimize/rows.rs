//! Proves that a graph computes each row of a batch from that row alone.
//!
//! Every op that is not listed here is taken to mix rows, so the proof can fail but not mislead.

use std::collections::HashSet;

use inferry_ir::{Dim, Graph, Node, ValueId};
use inferry_ops::{Attributes, Registry};

use super::fuse::ATTENTION_PERMS;
use super::pointwise::is_pointwise;

/// How a value depends on the batch.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    /// It is the same whatever rows the batch has, and however many.
    Shared,
    /// Its first dimension is the batch, and each row comes from the same row of the inputs.
    Rows,
    /// It holds sizes, which may include the batch's.
    Sizes,
    Mixed,
}
use Dependence::{Mixed, Rows, Shared, Sizes};

struct Analysis<'a> {
    graph: &'a Graph,
    values: Vec<Dependence>,
    /// The ways in which the batch's size is written.
    batch: HashSet<&'a Dim>,
    /// Dimensions that are known not to depend on it.
    steady: HashSet<&'a Dim>,
}

/// Whether the rows of each output are those that the inputs' rows give one by one. It is taken for
/// granted that all inputs have the same number of rows.
pub(crate) fn are_independent(graph: &Graph, registry: &Registry) -> bool {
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
        let dependence = op.map_or(Mixed, |op| analysis.of_node(node, &op.attributes(node)));
        node.writes().for_each(|id| analysis.set(id, dependence));
    }
    analysis.batch.is_disjoint(&analysis.steady)
        && graph.outputs.iter().all(|output| analysis.is(output.value, Rows))
}

impl<'a> Analysis<'a> {
    fn is(&self, id: ValueId, dependence: Dependence) -> bool {
        self.values[id.index()] == dependence
    }

    fn dims(&self, id: ValueId) -> Option<&'a [Dim]> {
        self.graph[id].fact.shape()
    }

    fn is_steady(&self, dim: &Dim) -> bool {
        dim.value().is_some() || self.steady.contains(dim)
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

    fn of_node(&self, node: &Node, attrs: &Attributes) -> Dependence {
        if node.attrs.graphs().next().is_some() || node.reads().any(|id| self.is(id, Mixed)) {
            Mixed
        } else if node.reads().all(|id| self.is(id, Shared)) {
            Shared
        } else if self.keeps_rows(node, attrs) == Some(true) {
            Rows
        } else {
            Mixed
        }
    }

    fn keeps_rows(&self, node: &Node, attrs: &Attributes) -> Option<bool> {
        let (first, output) = (node.input(0)?, self.dims(node.writes().next()?)?);
        let rank = self.dims(first)?.len() as i64;
        let is_inner = |axis: i64| axis != 0 && axis != -rank;
        let ints = |at| self.graph[node.input(at)?].fact.ints();
        let are_inner = |axes: Vec<i64>| !axes.is_empty() && axes.into_iter().all(is_inner);
        let holds = |at, dependence| node.input(at).is_none_or(|id| self.is(id, dependence));
        // The first input has the rows; the others are shared, but for those at `aligned`.
        let leads_with = |aligned: &[usize]| {
            self.is(first, Rows)
                && (1..node.inputs.len()).all(|at| match node.input(at) {
                    Some(id) if aligned.contains(&at) => self.broadcasts(id, output),
                    _ => holds(at, Shared),
                })
        };
        let leads = leads_with(&[]);
        let starts_with_batch = self.batch.contains(output.first()?);
        let unsteady = output[1..].iter().filter(|dim| !self.is_steady(dim)).count();

        Some(match &*node.op {
            _ if is_pointwise(node) => node.reads().all(|id| self.broadcasts(id, output)),
            "Identity" | "Binarizer" => leads,
            "Conv"
            | "ConvTranspose"
            | "AveragePool"
            | "LpPool"
            | "GlobalAveragePool"
            | "GlobalMaxPool"
            | "InstanceNormalization"
            | "GroupNormalization"
            | "LRN" => leads,
            // Its indices count through the whole batch.
            "MaxPool" => leads && node.output(1).is_none(),
            "BatchNormalization" => leads && attrs.get::<i64>("training_mode") == 0,
            "Linear" | "PackedConv" => rank > 1 && leads_with(&[3]),
            "SeparableConv" => leads_with(&[7]),
            "Gemm" => attrs.get::<i64>("transA") == 0 && leads_with(&[2]),
            "MatMul" if leads => rank > 1 && self.dims(node.input(1)?)?.len() <= 2,
            "MatMul" => {
                let has_rows = |id| self.is(id, Rows) && self.broadcasts(id, output);
                rank > 2 && output.len() as i64 == rank && node.reads().all(has_rows)
            }
            "FusedAttention" => {
                ATTENTION_PERMS.iter().all(|perm| attrs.get::<&[i64]>(perm).first() == Some(&0))
                    && (0..3).all(|at| holds(at, Rows))
                    && leads_with(&[1, 2, 3])
            }
            "TreeEnsemble"
            | "TreeEnsembleClassifier"
            | "TreeEnsembleRegressor"
            | "LinearClassifier"
            | "LinearRegressor"
            | "SVMClassifier"
            | "SVMRegressor"
            | "Scaler"
            | "Normalizer"
            | "Imputer" => leads && rank == 2,
            "Softmax" | "LogSoftmax" | "TopK" => leads && is_inner(attrs.get("axis")),
            "LayerNormalization" | "RMSNormalization" => {
                leads_with(&[1, 2]) && is_inner(attrs.get("axis"))
            }
            "ArgMax" | "ArgMin" => leads && node.input(1).is_none() && is_inner(attrs.get("axis")),
            "Split" => leads && node.input(2).is_none() && is_inner(attrs.get("axis")),
            "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceProd" | "ReduceL1"
            | "ReduceL2" | "ReduceSumSquare" | "ReduceLogSumExp" | "Squeeze" => {
                leads && are_inner(ints(1)?)
            }
            "Slice" => leads && are_inner(ints(3)?),
            "Transpose" => leads && attrs.get::<Option<&[i64]>>("perm")?.first() == Some(&0),
            "Concat" => node.reads().all(|id| self.is(id, Rows)) && is_inner(attrs.get("axis")),
            "Gather" if node.input(2).is_some() || attrs.get::<i64>("batch_dims") != 0 => false,
            "Gather" if leads => is_inner(attrs.get("axis")),
            "Gather" => holds(0, Shared) && holds(1, Rows) && !is_inner(attrs.get("axis")),
            // One dimension is fixed by the number of elements in a row.
            "Reshape" | "Flatten" | "Unsqueeze" => {
                holds(0, Rows) && starts_with_batch && unsteady <= 1 && !self.has_rows(node, 1)
            }
            "Expand" | "BroadcastTo" => {
                let fills = starts_with_batch && unsteady == 0 && !self.has_rows(node, 1);
                fills && self.broadcasts(first, output)
            }
            "ConstantOfShape" => starts_with_batch && unsteady == 0 && holds(0, Sizes),
            _ => false,
        })
    }

    fn has_rows(&self, node: &Node, input: usize) -> bool {
        node.input(input).is_some_and(|id| self.is(id, Rows))
    }

    /// Whether broadcasting to `target` gives each row its own part of the value, or all of it.
    fn broadcasts(&self, id: ValueId, target: &[Dim]) -> bool {
        self.dims(id).is_some_and(|dims| match self.values[id.index()] {
            Rows => dims.len() == target.len(),
            Shared => dims.len() < target.len() || dims[0].value() == Some(1),
            Sizes | Mixed => false,
        })
    }
}
