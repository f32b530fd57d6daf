//! Graphs and their nodes.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use crate::{Attr, Attrs, Fact, Value};

/// Names a value within one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl ValueId {
    /// The value's position in [`Graph::values`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The id of the value at this position. Panics beyond 2³² values.
    pub fn from_index(index: usize) -> ValueId {
        ValueId(index.try_into().expect("no memory holds a graph of 2^32 values"))
    }
}

/// A value's name, and what is known of it before a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ValueInfo {
    /// The name in the source model. It need not be unique, except among a graph's inputs.
    pub name: Arc<str>,
    /// Declared for inputs, inferred for the rest. A constant is a value whose fact holds it.
    pub fact: Fact,
    /// For an input that a caller may leave out: the value it then has.
    pub default: Option<Value>,
}

/// A result of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// The name that callers ask for.
    pub name: Arc<str>,
    /// The value, which may also be an input, a constant or another output.
    pub value: ValueId,
    /// What the model says of it. It is shown to users and never relied on.
    pub declared: Fact,
}

/// Where a node came from, for messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The source framework, such as `onnx`.
    pub framework: Arc<str>,
    /// The op in that framework.
    pub op: Arc<str>,
    /// The source node's name.
    pub name: Arc<str>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {:?} ({} {})", self.name, self.framework, self.op)
    }
}

/// One use of an op.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// The op's name in the IR.
    pub op: Arc<str>,
    /// The inputs by position; `None` leaves an optional one out.
    pub inputs: Vec<Option<ValueId>>,
    /// The outputs by position; `None` where one is not wanted.
    pub outputs: Vec<Option<ValueId>>,
    /// The attributes. One that is absent has its signature's default.
    pub attrs: Attrs,
    /// The source node that this one stands for, or is a part of.
    pub origin: Option<Arc<Origin>>,
}

impl Node {
    /// A node without attributes.
    pub fn new(
        op: &str,
        inputs: impl IntoIterator<Item = impl Into<Option<ValueId>>>,
        outputs: impl IntoIterator<Item = impl Into<Option<ValueId>>>,
    ) -> Node {
        Node {
            op: op.into(),
            inputs: inputs.into_iter().map(Into::into).collect(),
            outputs: outputs.into_iter().map(Into::into).collect(),
            attrs: Attrs::default(),
            origin: None,
        }
    }

    /// This node with one more attribute.
    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Node {
        self.attrs.set(name, value);
        self
    }

    /// The input at this position, if it is given.
    pub fn input(&self, index: usize) -> Option<ValueId> {
        self.inputs.get(index).copied().flatten()
    }

    /// The output at this position, if it is wanted.
    pub fn output(&self, index: usize) -> Option<ValueId> {
        self.outputs.get(index).copied().flatten()
    }

    /// The values that the node reads.
    pub fn reads(&self) -> impl Iterator<Item = ValueId> + Clone {
        self.inputs.iter().flatten().copied()
    }

    /// The values that the node defines.
    pub fn writes(&self) -> impl Iterator<Item = ValueId> + Clone {
        self.outputs.iter().flatten().copied()
    }
}

impl fmt::Display for Node {
    /// How messages name the node: by its origin, if it has one.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => origin.fmt(f),
            None => write!(f, "a {} node", self.op),
        }
    }
}

/// A computation in which each value is defined once, and before its first use.
///
/// A graph is closed: it reads nothing but its own inputs and constants. What a subgraph needs from
/// outside arrives as [`captures`](Self::captures), so no pass has to know about scopes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Every value, indexed by [`ValueId`].
    pub values: Vec<ValueInfo>,
    /// The nodes, in an order in which they can run.
    pub nodes: Vec<Node>,
    /// The inputs, ending with the captured ones.
    pub inputs: Vec<ValueId>,
    /// The results.
    pub outputs: Vec<Output>,
    /// How many of the last inputs are captured.
    ///
    /// In a subgraph they are the last inputs of the node that holds it, the same for each of that
    /// node's subgraphs and on every turn of a loop. In a graph of a [`Program`](crate::Program)
    /// they are the outputs of its init graph that have the same names.
    pub captures: usize,
}

impl Graph {
    /// Adds a value for a node to define.
    pub fn add_value(&mut self, name: &str) -> ValueId {
        self.values.push(ValueInfo { name: name.into(), ..ValueInfo::default() });
        ValueId::from_index(self.values.len() - 1)
    }

    /// Adds an input, after those already there.
    pub fn add_input(&mut self, name: &str, declared: Fact) -> ValueId {
        let id = self.add_value(name);
        self[id].fact = declared;
        self.inputs.push(id);
        id
    }

    /// Adds a constant.
    pub fn add_constant(&mut self, name: &str, value: impl Into<Value>) -> ValueId {
        let id = self.add_value(name);
        self[id].fact = Fact::constant(value);
        id
    }

    /// Makes a value a result of the graph.
    pub fn add_output(&mut self, name: &str, value: ValueId) {
        self.outputs.push(Output { name: name.into(), value, declared: Fact::default() });
    }

    /// The inputs that are not captured.
    pub fn parameters(&self) -> &[ValueId] {
        &self.inputs[..self.inputs.len().saturating_sub(self.captures)]
    }

    /// The id of every value.
    pub fn value_ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId::from_index)
    }

    /// The size of the constants, of the inputs' defaults, and of the data in attributes, such as the
    /// trees of an ensemble. Subgraphs count too.
    pub fn weight_bytes(&self) -> usize {
        let constants =
            self.values.iter().filter_map(|info| info.fact.value().or(info.default.as_ref()));
        let attrs = self.nodes.iter().flat_map(|node| node.attrs.iter());
        constants.map(Value::size_in_bytes).chain(attrs.map(|(_, attr)| attr.weight_bytes())).sum()
    }

    /// The node that defines each value, by [`ValueId::index`].
    pub fn producers(&self) -> Vec<Option<&Node>> {
        let mut producers = vec![None; self.values.len()];
        for node in &self.nodes {
            node.writes().for_each(|id| producers[id.index()] = Some(node));
        }
        producers
    }

    /// Calls `visit` on every node, those of subgraphs included.
    pub fn for_each_node(&self, visit: &mut impl FnMut(&Node)) {
        for node in &self.nodes {
            visit(node);
            node.attrs.graphs().for_each(|graph| graph.for_each_node(visit));
        }
    }
}

impl Index<ValueId> for Graph {
    type Output = ValueInfo;

    fn index(&self, id: ValueId) -> &ValueInfo {
        &self.values[id.index()]
    }
}

impl IndexMut<ValueId> for Graph {
    fn index_mut(&mut self, id: ValueId) -> &mut ValueInfo {
        &mut self.values[id.index()]
    }
}
