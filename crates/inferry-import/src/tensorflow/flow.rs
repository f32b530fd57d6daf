//! A model as pure data flow: no calls, no resources and no control edges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;

use inferry_ir::{Attrs, Fact};
use inferry_proto::tensorflow::{NodeDef, TensorProto};
use inferry_tensor::Tensor;

use crate::ImportError;

/// One result of a step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Port {
    pub(super) step: usize,
    pub(super) output: usize,
}

pub(super) struct FlowNode<'m> {
    /// The node that it stands for, or is a part of.
    pub(super) node: &'m NodeDef,
    pub(super) kind: Kind<'m>,
    pub(super) inputs: Vec<Port>,
    /// Whether it may differ from run to run.
    pub(super) varies: bool,
}

pub(super) enum Kind<'m> {
    /// An input of the model.
    Input,
    Constant(Constant<'m>),
    /// The node's own op, which the rule tables map.
    Rule,
    /// An IR op with one result, whose first `omitted` inputs are left out.
    Ir {
        op: &'static str,
        attrs: Attrs,
        omitted: usize,
    },
    /// Runs the region that its input chooses.
    Branch(Vec<Region>),
    /// The state on one turn of a loop. Its inputs are the state before the first.
    State,
    /// The state after a loop's last turn.
    Loop {
        state: usize,
        cond: Region,
        body: Region,
    },
    /// A failure that matters only if the result is needed.
    Fault(ImportError),
}

impl Kind<'_> {
    /// An IR op without attributes.
    pub(super) fn ir(op: &'static str) -> Self {
        Kind::Ir { op, attrs: Attrs::default(), omitted: 0 }
    }
}

/// A tensor that is known at import, and is read only if it is needed.
pub(super) enum Constant<'m> {
    Literal(Tensor),
    Proto(&'m TensorProto),
    /// A tensor of the checkpoint for each of these keys and slices.
    Restored {
        keys: Port,
        slices: Port,
    },
    /// The path of the asset of this name.
    AssetPath(&'m str),
    /// Its bytes, as one string.
    AssetContent(&'m str),
}

/// The steps of a graph, a branch or a loop's part. They may read earlier steps outside it.
#[derive(Default)]
pub(super) struct Region {
    pub(super) steps: Vec<usize>,
    pub(super) results: Vec<Port>,
}

/// Every step of a model, each after those that it reads.
#[derive(Default)]
pub(super) struct Flow<'m> {
    pub(super) steps: Vec<FlowNode<'m>>,
    /// Each part of a loop's state that no turn changes, with what it starts as.
    pub(super) invariants: HashMap<Port, Port>,
}

impl Flow<'_> {
    /// The port that a value really comes from.
    pub(super) fn source(&self, mut port: Port) -> Port {
        while let Some(&outer) = self.invariants.get(&port) {
            port = outer;
        }
        port
    }
}

impl<'m> Index<Port> for Flow<'m> {
    type Output = FlowNode<'m>;

    fn index(&self, port: Port) -> &FlowNode<'m> {
        &self.steps[port.step]
    }
}

/// An input or output of the model.
pub(super) struct Terminal {
    pub(super) name: String,
    pub(super) port: Port,
    pub(super) declared: Fact,
    /// The constant that stands for an input that is left out.
    pub(super) default: Option<Port>,
}

/// What tracing makes of a model.
pub(super) struct Traced<'m> {
    pub(super) flow: Flow<'m>,
    /// The steps that run once, at load.
    pub(super) loading: Vec<usize>,
    /// The steps of each run.
    pub(super) serving: Vec<usize>,
    pub(super) inputs: Vec<Terminal>,
    pub(super) outputs: Vec<Terminal>,
    /// The tensors of the main graph by name, if they are to keep those.
    pub(super) names: Option<BTreeMap<String, Port>>,
    /// Values that a run replaces for the next one, with the refusal if the outputs need them.
    pub(super) overwritten: Vec<(Port, ImportError)>,
}
