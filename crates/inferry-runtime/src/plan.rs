//! The immutable form of a graph that runs share.

use std::sync::Arc;

use inferry_ir::{Attr, ErrorKind, Graph, Node, Origin, Value, ValueId};
use inferry_ops::{BoundOp, Registry};
use smallvec::SmallVec;

use crate::{Error, Result};

/// Steps in order, over slots that each run fills for itself.
///
/// A value is moved out of its slot by its last reader. That frees its buffer for the next
/// result while it is still in cache, and lets the reader write over it.
pub(crate) struct Plan {
    /// The slot for each input; `None` if nothing reads it.
    pub(crate) inputs: Vec<Option<usize>>,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Argument>,
    pub(crate) slot_count: usize,
}

pub(crate) struct Step {
    pub(crate) op: BoundOp,
    pub(crate) op_name: Arc<str>,
    pub(crate) origin: Option<Arc<Origin>>,
    /// Those that are constants are `Absent` here, and at the same position in `constants`.
    pub(crate) inputs: Vec<Argument>,
    pub(crate) constants: Vec<Option<Value>>,
    pub(crate) outputs: SmallVec<[Option<usize>; 1]>,
    /// The plans of each attribute that holds graphs.
    pub(crate) subgraphs: Vec<(String, Vec<Plan>)>,
}

pub(crate) enum Argument {
    Absent,
    Constant(Box<Value>),
    Share(usize),
    Move(usize),
}

impl Plan {
    pub(crate) fn new(graph: &Graph, registry: &Registry) -> Result<Plan> {
        let mut slots = Slots::new(graph);
        let inputs = graph.inputs.iter().map(|&id| slots.write(id)).collect();
        let steps = graph
            .nodes
            .iter()
            .map(|node| Step::new(node, &mut slots, registry))
            .collect::<Result<_>>()?;
        let outputs =
            graph.outputs.iter().map(|output| slots.read(output.value)).collect::<Result<_>>()?;
        Ok(Plan { inputs, steps, outputs, slot_count: slots.count })
    }
}

impl Step {
    fn new(node: &Node, slots: &mut Slots, registry: &Registry) -> Result<Step> {
        let plan_all = |(name, attr): (&str, &Attr)| {
            let plans = attr.graphs().iter().map(|graph| Plan::new(graph, registry));
            Ok((name.to_owned(), plans.collect::<Result<_>>()?))
        };
        let constants =
            Vec::from_iter(node.inputs.iter().map(|id| slots.graph[(*id)?].fact.value().cloned()));
        let inputs = node.inputs.iter().zip(&constants).map(|input| match input {
            (Some(id), None) => slots.read(*id),
            _ => Ok(Argument::Absent),
        });
        Ok(Step {
            op: registry
                .bind(node)
                .map_err(|error| error.within(node).with_node(node.origin.as_ref()))?,
            op_name: node.op.clone(),
            origin: node.origin.clone(),
            inputs: inputs.collect::<Result<_>>()?,
            constants,
            outputs: node.outputs.iter().map(|output| slots.write((*output)?)).collect(),
            subgraphs: node
                .attrs
                .iter()
                .filter(|(_, attr)| !attr.graphs().is_empty())
                .map(plan_all)
                .collect::<Result<_>>()?,
        })
    }

    /// How messages name this step.
    pub(crate) fn label(&self) -> String {
        self.origin.as_ref().map_or_else(|| format!("a {} node", self.op_name), ToString::to_string)
    }
}

/// Gives each value a slot from its definition to its last read.
struct Slots<'a> {
    graph: &'a Graph,
    reads_left: Vec<usize>,
    assigned: Vec<Option<usize>>,
    free: Vec<usize>,
    count: usize,
}

impl<'a> Slots<'a> {
    fn new(graph: &'a Graph) -> Slots<'a> {
        let mut reads_left = vec![0; graph.values.len()];
        let reads = graph
            .nodes
            .iter()
            .flat_map(Node::reads)
            .chain(graph.outputs.iter().map(|output| output.value));
        reads
            .filter(|id| graph[*id].fact.value().is_none())
            .for_each(|id| reads_left[id.index()] += 1);
        Slots {
            graph,
            reads_left,
            assigned: vec![None; graph.values.len()],
            free: Vec::new(),
            count: 0,
        }
    }

    fn write(&mut self, id: ValueId) -> Option<usize> {
        if self.reads_left[id.index()] > 0 {
            let slot = self.free.pop().unwrap_or(self.count);
            self.count = self.count.max(slot + 1);
            self.assigned[id.index()] = Some(slot);
        }
        self.assigned[id.index()]
    }

    fn read(&mut self, id: ValueId) -> Result<Argument> {
        let info = &self.graph[id];
        if let Some(value) = info.fact.value() {
            return Ok(Argument::Constant(Box::new(value.clone())));
        }
        let slot = self.assigned[id.index()].ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidModel,
                format!("the value {:?} is read before anything defines it", info.name),
            )
        })?;
        self.reads_left[id.index()] -= 1;
        if self.reads_left[id.index()] > 0 {
            return Ok(Argument::Share(slot));
        }
        self.free.push(slot);
        Ok(Argument::Move(slot))
    }
}
