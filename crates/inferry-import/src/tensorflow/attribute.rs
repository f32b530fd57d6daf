//! A node's attributes.

use inferry_ir::{Attr, AttrKind, Attrs, Signature};
use inferry_proto::tensorflow::attr_value::{ListValue, Value};
use inferry_proto::tensorflow::{NodeDef, TensorShapeProto};
use inferry_tensor::{DType, Memory, Tensor};

use super::tensor::{self, dtype, sizes};
use crate::Result;
use crate::error::{invalid, unsupported};

/// The attribute of this name, if the node states it.
pub(super) fn get<'m>(node: &'m NodeDef, name: &str) -> Option<&'m Value> {
    node.attr.get(name)?.value.as_ref()
}

pub(super) fn element_type(node: &NodeDef, name: &str) -> Result<DType> {
    match get(node, name) {
        Some(Value::Type(code)) => dtype(*code),
        _ => Err(invalid!("its attribute {name:?} is not an element type")),
    }
}

/// A shape's sizes, if the node states them.
pub(super) fn shape(node: &NodeDef, name: &str) -> Option<Vec<i64>> {
    if let Some(Value::Shape(shape)) = get(node, name) { sizes(shape) } else { None }
}

/// A string's bytes; none if the node does not state it.
pub(super) fn bytes<'m>(node: &'m NodeDef, name: &str) -> &'m [u8] {
    if let Some(Value::S(bytes)) = get(node, name) { bytes } else { &[] }
}

/// The functions that an attribute names: one, or a list.
pub(super) fn functions<'m>(node: &'m NodeDef, name: &str) -> Result<Vec<&'m str>> {
    match get(node, name) {
        Some(Value::Func(function)) => Ok(vec![&function.name]),
        Some(Value::List(list)) if !list.func.is_empty() => {
            Ok(list.func.iter().map(|function| &*function.name).collect())
        }
        _ => Err(invalid!("its attribute {name:?} names no function")),
    }
}

/// Every attribute, in the types that the op's signature gives.
pub(super) fn all(node: &NodeDef, signature: Option<&Signature>, memory: &Memory) -> Result<Attrs> {
    let mut attrs = Attrs::default();
    for (name, proto) in node.attr.iter().filter(|(name, _)| !name.starts_with('_')) {
        let spec = signature.and_then(|signature| signature.attr(name));
        match convert(proto.value.as_ref(), spec.map(|spec| spec.kind), memory) {
            Ok(Some(value)) => attrs.set(name, value),
            Ok(None) => {}
            // A list or a resource has no element type, and the input itself says what it is.
            Err(_) if spec.is_some_and(|spec| spec.implied) => {}
            Err(error) => return Err(error.within(format_args!("attribute {name:?}"))),
        }
    }
    Ok(attrs)
}

fn convert(value: Option<&Value>, kind: Option<AttrKind>, memory: &Memory) -> Result<Option<Attr>> {
    Ok(Some(match value {
        None => return list(&ListValue::default(), kind, memory).map(Some),
        Some(Value::List(items)) => list(items, kind, memory)?,
        Some(Value::S(bytes)) => bytes.clone().into(),
        Some(Value::I(number)) => (*number).into(),
        Some(Value::F(number)) => (*number).into(),
        Some(Value::B(flag)) => (*flag).into(),
        Some(Value::Type(code)) => dtype(*code)?.into(),
        Some(Value::Shape(shape)) => return Ok(sizes(shape).map(Attr::Ints)),
        Some(Value::Tensor(proto)) => tensor::read(proto, memory)?.into(),
        Some(Value::Func(_)) => return Err(unsupported!("a function is not supported here")),
        Some(Value::Placeholder(_)) => {
            return Err(unsupported!("functions with attributes of their own are not supported"));
        }
    }))
}

/// An empty list does not show its type, so `kind` does.
fn list(list: &ListValue, kind: Option<AttrKind>, memory: &Memory) -> Result<Attr> {
    let holds = |len: usize, own| len > 0 || kind == Some(own);
    let shape = |shape: &TensorShapeProto| {
        Ok(sizes(shape).map_or_else(|| Tensor::scalar(-1_i64), Tensor::vector))
    };
    Ok(if !list.func.is_empty() {
        return Err(unsupported!("functions are not supported here"));
    } else if !list.i.is_empty() {
        list.i.clone().into()
    } else if holds(list.f.len(), AttrKind::Floats) {
        list.f.clone().into()
    } else if holds(list.s.len(), AttrKind::Strings) {
        list.s.clone().into()
    } else if holds(list.r#type.len(), AttrKind::Types) {
        Attr::Types(list.r#type.iter().copied().map(dtype).collect::<Result<_>>()?)
    } else if holds(list.shape.len() + list.tensor.len(), AttrKind::Tensors) {
        let tensors = list.tensor.iter().map(|proto| tensor::read(proto, memory));
        Attr::Tensors(list.shape.iter().map(shape).chain(tensors).collect::<Result<_>>()?)
    } else {
        Attr::Ints(list.b.iter().copied().map(i64::from).collect())
    })
}
