//! One sweep over a graph, from its inputs to its outputs.

use std::collections::HashMap;
use std::sync::Arc;

use inferry_ir::{Dim, Fact, Graph, Node, Origin, Value, ValueId};
use inferry_ops::{Attributes, Layout, OpDef};

use super::merge::Key;
use super::{Optimizer, fold};
use crate::Result;

/// Looks at a node and at the nodes before it, and may offer something better.
///
/// A rule keeps every result of a run that succeeds, up to rounding. It must make progress, because
/// the rules are tried again on its replacement.
pub(super) type Rule = fn(&mut Editor, &Node) -> Option<Rewrite>;

/// What takes the place of a node that has one wanted output, its first.
pub(super) enum Rewrite {
    /// The output is this value.
    Value(ValueId),
    /// This node computes the output. It gets the old node's outputs, and its origin if it has none.
    Node(Node),
}

/// A node that was folded, with the constants that it read.
pub(super) struct Recipe {
    pub(super) node: Node,
    pub(super) inputs: Vec<Option<Value>>,
}

#[derive(Clone, Default)]
struct Links {
    /// The position in `Editor::visited` of the node that defines the value.
    producer: Option<usize>,
    readers: usize,
    replacement: Option<ValueId>,
}

/// A graph in the middle of a sweep.
///
/// It counts each value's readers, and drops a node or a constant with its last one. So weights are
/// replaced one at a time, and a rule can tell whether it would duplicate work.
pub(super) struct Editor<'a> {
    graph: &'a mut Graph,
    optimizer: &'a Optimizer<'a>,
    /// The nodes still to visit, the next one last.
    pending: Vec<Node>,
    visited: Vec<Option<Node>>,
    links: Vec<Links>,
    /// For common-subexpression elimination: the outputs of the latest node with each key.
    seen: HashMap<Key, Vec<Option<ValueId>>>,
    /// The first value and axis to have each symbolic size.
    dim_sources: HashMap<Dim, (ValueId, usize)>,
    /// How the constants that this sweep has folded were made, where a pass asked to keep that.
    recipes: HashMap<ValueId, Recipe>,
    /// The origin of the node that the rules are looking at.
    origin: Option<Arc<Origin>>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(graph: &'a mut Graph, optimizer: &'a Optimizer<'a>) -> Editor<'a> {
        let mut links = vec![Links::default(); graph.values.len()];
        let reads = graph
            .nodes
            .iter()
            .flat_map(Node::reads)
            .chain(graph.outputs.iter().map(|output| output.value));
        reads.for_each(|id| links[id.index()].readers += 1);
        let (visited, seen, dim_sources, recipes) = Default::default();
        let pending = std::mem::take(&mut graph.nodes).into_iter().rev().collect();
        Editor {
            graph,
            optimizer,
            pending,
            visited,
            links,
            seen,
            dim_sources,
            recipes,
            origin: None,
        }
    }

    /// Tries `rules` on each node, trusting the facts that are there.
    pub(super) fn rewrite(self, rules: &[Rule]) -> Result<()> {
        self.expand_and_rewrite(|_, _| None, rules)
    }

    /// [`rewrite`](Self::rewrite), where `expand` may first put several nodes in the place of one.
    pub(super) fn expand_and_rewrite(
        self,
        expand: fn(&mut Editor, &Node) -> Option<Vec<Node>>,
        rules: &[Rule],
    ) -> Result<()> {
        self.sweep(|editor, node| {
            if let Some(nodes) = expand(editor, &node) {
                editor.splice(&node, nodes);
                return Ok(());
            }
            if let Some(node) = editor.apply(rules, node) {
                editor.keep(node);
            }
            Ok(())
        })
    }

    /// Swaps nodes, however many outputs they have, for others that give the same outputs.
    pub(super) fn substitute(self, rule: fn(&mut Editor, &Node) -> Option<Node>) -> Result<()> {
        self.sweep(|editor, mut node| {
            editor.origin.clone_from(&node.origin);
            if let Some(better) = rule(editor, &node) {
                better.reads().for_each(|id| editor.links[id.index()].readers += 1);
                node.reads().for_each(|id| editor.release(id));
                node = better;
            }
            editor.keep(node);
            Ok(())
        })
    }

    /// What is known of a value.
    pub(super) fn fact(&self, id: ValueId) -> &Fact {
        &self.graph[id].fact
    }

    /// How many nodes and graph outputs read a value.
    pub(super) fn readers(&self, id: ValueId) -> usize {
        self.links[id.index()].readers
    }

    /// The node whose first output is this value.
    pub(super) fn producer(&self, id: ValueId) -> Option<&Node> {
        self.visited[self.links[id.index()].producer?]
            .as_ref()
            .filter(|node| node.output(0) == Some(id))
    }

    /// The op of a node of this graph.
    pub(super) fn op(&self, node: &Node) -> &'a OpDef {
        self.optimizer.registry.get(&node.op).expect("the first sweep binds each node")
    }

    /// The attributes of a node of this graph, with its op's defaults behind them.
    pub(super) fn attrs<'n>(&self, node: &'n Node) -> Attributes<'n>
    where
        'a: 'n,
    {
        self.op(node).attributes(node)
    }

    /// The earliest value that has `dim` as the size of an axis, and that axis.
    pub(super) fn dim_source(&self, dim: &Dim) -> Option<(ValueId, usize)> {
        self.dim_sources.get(dim).copied().filter(|(id, _)| self.readers(*id) > 0)
    }

    /// How this constant was made, if [`fold_keeping_recipe`](Self::fold_keeping_recipe) made it.
    pub(super) fn recipe(&self, id: ValueId) -> Option<&Recipe> {
        self.recipes.get(&id)
    }

    /// Where a node of this graph wants its channels.
    pub(super) fn preferred_layout(&self, node: &Node) -> Layout {
        self.op(node).preferred_layout(node, self.graph)
    }

    /// The nodes that the sweep has yet to visit.
    pub(super) fn later_nodes(&self) -> &[Node] {
        &self.pending
    }

    /// The graph's values, without its nodes.
    pub(super) fn values(&mut self) -> &mut Graph {
        self.graph
    }

    /// Adds a value of which this is known.
    pub(super) fn value(&mut self, fact: Fact) -> ValueId {
        self.links.push(Links::default());
        let id = self.graph.add_value("");
        self.graph[id].fact = fact;
        id
    }

    /// Adds a constant.
    pub(super) fn constant(&mut self, value: impl Into<Value>) -> ValueId {
        self.value(Fact::constant(value))
    }

    /// Adds a node with one output before the one that the rules are looking at.
    ///
    /// If its inputs are constants it is folded, and the result is `None` where that fails: it
    /// would be a cost of each run that the model as imported does not have.
    pub(super) fn emit(&mut self, mut node: Node) -> Option<ValueId> {
        let output = self.value(Fact::default());
        node.outputs = vec![Some(output)];
        node.origin.clone_from(&self.origin);
        self.infer(&node).ok()?;
        node.reads().for_each(|id| self.links[id.index()].readers += 1);
        // The node that the rules are looking at still reads what this one takes over.
        if !self.merge(&node) && !self.fold(&node, 1) {
            if self.has_constant_inputs(&node) {
                node.reads().for_each(|id| self.release(id));
                return None;
            }
            self.keep(node);
        }
        Some(self.resolve(output))
    }

    /// Whether all that the node reads is constant.
    pub(super) fn has_constant_inputs(&self, node: &Node) -> bool {
        node.reads().all(|id| self.fact(id).value().is_some())
    }

    /// Hands each node to `visit`, which must keep it, replace it or drop it.
    pub(super) fn sweep(
        mut self,
        mut visit: impl FnMut(&mut Self, Node) -> Result<()>,
    ) -> Result<()> {
        while let Some(mut node) = self.pending.pop() {
            node.inputs.iter_mut().flatten().for_each(|id| *id = self.resolve(*id));
            visit(&mut self, node)?;
        }
        for index in 0..self.graph.outputs.len() {
            self.graph.outputs[index].value = self.resolve(self.graph.outputs[index].value);
        }
        self.graph.nodes = self.visited.into_iter().flatten().collect();
        Ok(())
    }

    /// Visits `nodes` next, in the place of `old`.
    pub(super) fn splice(&mut self, old: &Node, nodes: Vec<Node>) {
        self.links.resize(self.graph.values.len(), Links::default());
        nodes.iter().flat_map(Node::reads).for_each(|id| self.links[id.index()].readers += 1);
        old.reads().for_each(|id| self.release(id));
        self.pending.extend(nodes.into_iter().rev());
    }

    /// Gives the node's outputs their facts.
    pub(super) fn infer(&mut self, node: &Node) -> Result<()> {
        let op = self
            .optimizer
            .registry
            .bind(node)
            .map_err(|error| error.within(node).with_node(node.origin.as_ref()))?;
        let inputs: Vec<Option<&Fact>> =
            node.inputs.iter().map(|id| Some(self.fact((*id)?))).collect();
        for (fact, output) in op.infer(&inputs).into_iter().zip(&node.outputs) {
            if let Some(id) = *output {
                self.graph[id].fact = fact;
            }
        }
        Ok(())
    }

    /// Turns the node's outputs into constants and drops it, if that is possible. `leaving` is how
    /// many other readers of its inputs are about to go.
    pub(super) fn fold(&mut self, node: &Node, leaving: usize) -> bool {
        if !node.writes().all(|id| self.fact(id).value().is_some()) {
            if !self.has_constant_inputs(node) {
                return false;
            }
            let last_read = node.reads().filter(|&id| self.readers(id) <= 1 + leaving);
            let freed =
                last_read.filter_map(|id| self.fact(id).value()).map(Value::size_in_bytes).sum();
            let Some(values) = fold::evaluate(node, self.graph, freed, self.optimizer) else {
                return false;
            };
            for (value, output) in values.into_iter().zip(&node.outputs) {
                if let Some(id) = *output {
                    self.graph[id].fact = Fact::constant(value);
                }
            }
        }
        node.reads().for_each(|id| self.release(id));
        true
    }

    /// Folds the node, and keeps what it read for as long as its first output is read.
    pub(super) fn fold_keeping_recipe(&mut self, node: &Node) -> bool {
        let inputs = node.inputs.iter().map(|id| self.fact((*id)?).value().cloned()).collect();
        let is_folded = self.fold(node, 0);
        let recipe = Recipe { node: node.clone(), inputs };
        self.recipes.extend(node.output(0).filter(|_| is_folded).map(|id| (id, recipe)));
        is_folded
    }

    /// The node that is left when no rule has anything more to offer.
    pub(super) fn apply(&mut self, rules: &[Rule], mut node: Node) -> Option<Node> {
        let Some(output) = node.output(0).filter(|_| node.writes().count() == 1) else {
            return Some(node);
        };
        self.origin.clone_from(&node.origin);
        while let Some(rewrite) = rules.iter().find_map(|rule| rule(self, &node)) {
            match rewrite {
                Rewrite::Value(value) => {
                    self.replace(output, value);
                    node.reads().for_each(|id| self.release(id));
                    return None;
                }
                Rewrite::Node(mut better) => {
                    tracing::trace!(%node, from = &*node.op, to = &*better.op, "rewrote a node");
                    better.outputs = vec![Some(output)];
                    better.origin = better.origin.or(node.origin.take());
                    better.reads().for_each(|id| self.links[id.index()].readers += 1);
                    node.reads().for_each(|id| self.release(id));
                    node = better;
                }
            }
        }
        Some(node)
    }

    /// Drops the node if an earlier one computes the same.
    pub(super) fn merge(&mut self, node: &Node) -> bool {
        let deterministic =
            self.optimizer.registry.get(&node.op).is_ok_and(OpDef::is_deterministic);
        let Some(key) = Key::of(node, self.graph).filter(|_| deterministic) else { return false };
        // A constant that was too large to fold is made again, and not held between its readers.
        let constant = self.has_constant_inputs(node);
        let exists =
            |id: &ValueId| self.readers(*id) > 0 && (!constant || self.fact(*id).value().is_some());
        match self.seen.get(&key).filter(|outputs| outputs.iter().flatten().all(exists)).cloned() {
            Some(earlier) => {
                node.writes()
                    .zip(earlier.into_iter().flatten())
                    .for_each(|(old, new)| self.replace(old, new));
                node.reads().for_each(|id| self.release(id));
                true
            }
            None => {
                self.seen.insert(key, node.outputs.clone());
                false
            }
        }
    }

    /// Leaves the node in the graph.
    pub(super) fn keep(&mut self, node: Node) {
        for id in node.writes() {
            self.links[id.index()].producer = Some(self.visited.len());
            self.note_dims(id);
        }
        self.visited.push(Some(node));
    }

    /// Records the symbolic dimensions that first occur in this value's shape.
    pub(super) fn note_dims(&mut self, id: ValueId) {
        for (axis, dim) in self.graph[id].fact.shape().unwrap_or_default().iter().enumerate() {
            if dim.value().is_none() && self.dim_source(dim).is_none() {
                self.dim_sources.insert(dim.clone(), (id, axis));
            }
        }
    }

    fn resolve(&self, id: ValueId) -> ValueId {
        self.links[id.index()].replacement.unwrap_or(id)
    }

    fn replace(&mut self, old: ValueId, new: ValueId) {
        self.links[new.index()].readers += std::mem::take(&mut self.links[old.index()].readers);
        self.links[old.index()].replacement = Some(new);
    }

    /// Counts one reader less, and drops whatever that leaves unread.
    pub(super) fn release(&mut self, id: ValueId) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            self.links[id.index()].readers -= 1;
            if self.readers(id) > 0 {
                continue;
            }
            if self.fact(id).value().is_some() {
                self.graph[id].fact = self.fact(id).without_contents();
                self.recipes.remove(&id);
            }
            let Some(position) = self.links[id.index()].producer else { continue };
            let links = &self.links;
            let dead = self.visited[position]
                .take_if(|node| node.writes().all(|id| links[id.index()].readers == 0));
            pending.extend(dead.iter().flat_map(Node::reads));
        }
    }
}
