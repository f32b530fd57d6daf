//! Adds the IR nodes that stand for one source node.

use std::collections::BTreeSet;
use std::sync::Arc;

use inferry_ir::{Attr, Attrs, Graph, Node, OpSet, Origin, ValueId};
use inferry_tensor::{Memory, Tensor};

use super::source::{Arguments, is_list};
use crate::Result;
use crate::error::unsupported;

/// Emits the IR nodes for an op that steps cannot express. As with a table's entry, an input or an
/// attribute that it does not read is an error unless the declaration ignores it.
pub type Expander = fn(&mut Expansion) -> Result<()>;

/// One source node on its way into a graph.
pub struct Expansion<'a> {
    pub(super) arguments: &'a Arguments<'a>,
    pub(super) graph: &'a mut Graph,
    pub(super) memory: &'a Memory,
    pub(super) ops: &'a OpSet,
    pub(super) origin: Arc<Origin>,
    /// The value of each of the source node's outputs, once it has one.
    pub(super) outputs: Vec<Option<ValueId>>,
    /// The source arguments that an expander has read.
    pub(super) read: BTreeSet<String>,
}

impl<'a> Expansion<'a> {
    /// A source attribute, or its default.
    pub fn attr(&mut self, name: &str) -> Option<&'a Attr> {
        self.read.insert(name.into());
        self.arguments.attr(name)
    }

    /// A source input, if the node has it.
    pub fn input(&mut self, name: &str) -> Option<ValueId> {
        self.inputs(name).first().copied().flatten()
    }

    /// The values of a variadic source input.
    pub fn inputs(&mut self, name: &str) -> &'a [Option<ValueId>] {
        self.read.insert(name.into());
        self.arguments.inputs(name).unwrap_or_default()
    }

    /// The values that nodes must define for a source output; `None` where one is not wanted.
    pub fn outputs(&mut self, name: &str) -> Vec<Option<ValueId>> {
        let positions = self.arguments.outputs(name).unwrap_or_default();
        let define = |position| {
            let name = self.arguments.wanted(position)?;
            Some(*self.outputs[position].get_or_insert_with(|| self.graph.add_value(name)))
        };
        positions.map(define).collect()
    }

    /// The graph so far, in which an input's fact shows whether it is a constant.
    pub fn graph(&self) -> &Graph {
        self.graph
    }

    /// Adds a value for a node to define, named after the source node and `role`.
    pub fn add_value(&mut self, role: &str) -> ValueId {
        self.graph.add_value(&format!("{}/{role}", self.origin.name))
    }

    /// Adds a constant.
    pub fn add_constant(&mut self, role: &str, tensor: Tensor) -> ValueId {
        self.graph.add_constant(&format!("{}/{role}", self.origin.name), tensor)
    }

    /// Checks a node against its op's signature, and adds it.
    pub fn emit(&mut self, mut node: Node) -> Result<()> {
        let signature = self.ops.get(&node.op);
        let signature = signature.ok_or_else(|| unsupported!("the IR has no op {:?}", node.op))?;
        signature.check(&node)?;
        if !signature.outputs.iter().any(is_list) {
            trim(&mut node.outputs);
        }
        if node.attrs.graphs().next().is_some() {
            let fixed = signature.inputs.iter().filter(|param| !is_list(param)).count();
            node.inputs.resize(node.inputs.len().max(fixed), None);
            node.inputs.extend(self.arguments.node.captures.iter().copied().map(Some));
        } else {
            trim(&mut node.inputs);
        }
        node.origin = Some(self.origin.clone());
        self.graph.nodes.push(node);
        Ok(())
    }

    /// Emits an op that has one result, and returns that.
    pub fn apply(&mut self, op: &str, inputs: &[ValueId], attrs: Attrs) -> Result<ValueId> {
        let result = self.add_value(op);
        self.emit(Node { attrs, ..Node::new(op, inputs.iter().copied(), [result]) })?;
        Ok(result)
    }
}

fn trim(values: &mut Vec<Option<ValueId>>) {
    values.truncate(values.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
}
