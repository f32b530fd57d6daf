//! The keys by which common subexpressions are found.

use std::sync::Arc;

use inferry_ir::{Attr, Fact, Graph, Node, ValueId};
use inferry_tensor::Tensor;

/// Deterministic nodes with equal keys compute the same.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    op: Arc<str>,
    inputs: Vec<Option<InputKey>>,
    wanted: Vec<bool>,
    attrs: Vec<(String, InputKey)>,
}

/// Exporters write a small constant again for each reader, so those are compared by value.
#[derive(PartialEq, Eq, Hash)]
enum InputKey {
    Id(ValueId),
    Value(Tensor),
}

impl Key {
    /// `None` if the node has attributes that are not worth comparing.
    pub(super) fn of(node: &Node, graph: &Graph) -> Option<Key> {
        let operand = |id: ValueId| match graph[id].fact.tensor_value() {
            Some(tensor) if tensor.len() <= Fact::MOST_ELEMENTS => InputKey::Value(tensor.clone()),
            _ => InputKey::Id(id),
        };
        let attrs = node
            .attrs
            .iter()
            .map(|(name, attr)| Some((name.to_owned(), InputKey::Value(bits(attr)?))));
        Some(Key {
            op: node.op.clone(),
            inputs: node.inputs.iter().map(|id| id.map(operand)).collect(),
            wanted: node.outputs.iter().map(Option::is_some).collect(),
            attrs: attrs.collect::<Option<_>>()?,
        })
    }
}

/// An attribute in a form that can be hashed.
fn bits(attr: &Attr) -> Option<Tensor> {
    match attr {
        Attr::Int(value) => Some(Tensor::scalar(*value)),
        Attr::Float(value) => Some(Tensor::scalar(*value)),
        Attr::Type(dtype) => Some(Tensor::scalar(dtype.code())),
        Attr::String(bytes) => Some(Tensor::scalar_string(bytes)),
        Attr::Ints(values) => Some(Tensor::vector(&values[..])),
        Attr::Floats(values) => Some(Tensor::vector(&values[..])),
        Attr::Tensor(tensor) => Some(tensor.clone()),
        _ => None,
    }
}
