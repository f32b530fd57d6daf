//! Attributes that hold data, and the `Constant` op, which is made of one.

use inferry_ir::{Attr, AttrKind, Attrs};
use inferry_proto::onnx::AttributeProto;
use inferry_proto::onnx::attribute_proto::AttributeType;
use inferry_tensor::{DType, Tensor};

use super::tensor::Tensors;
use super::types::value_type;
use crate::Result;
use crate::error::{invalid, unsupported};

/// The value of an attribute that holds no subgraph.
pub(super) fn read(tensors: Tensors, proto: &AttributeProto) -> Result<Attr> {
    let empty = || invalid!("it has no value");
    Ok(match proto.r#type() {
        AttributeType::Int => proto.i().into(),
        AttributeType::Float => proto.f().into(),
        AttributeType::String => proto.s().to_vec().into(),
        AttributeType::Ints => proto.ints.clone().into(),
        AttributeType::Floats => proto.floats.clone().into(),
        AttributeType::Strings => proto.strings.clone().into(),
        AttributeType::Tensor => tensors.dense(proto.t.as_ref().ok_or_else(empty)?)?.into(),
        AttributeType::SparseTensor => {
            tensors.densified(proto.sparse_tensor.as_ref().ok_or_else(empty)?)?.into()
        }
        AttributeType::Tensors => Attr::Tensors(
            proto.tensors.iter().map(|item| tensors.dense(item)).collect::<Result<_>>()?,
        ),
        AttributeType::TypeProto => value_type(proto.tp.as_deref())?.to_string().as_str().into(),
        AttributeType::Undefined => return Err(invalid!("it has no type")),
        other => return Err(unsupported!("type {} is not supported here", other.as_str_name())),
    })
}

/// The type that an attribute has once it is read.
pub(super) fn kind(proto: &AttributeProto) -> Option<AttrKind> {
    Some(match proto.r#type() {
        AttributeType::Int => AttrKind::Int,
        AttributeType::Float => AttrKind::Float,
        AttributeType::String | AttributeType::TypeProto => AttrKind::String,
        AttributeType::Ints => AttrKind::Ints,
        AttributeType::Floats => AttrKind::Floats,
        AttributeType::Strings => AttrKind::Strings,
        AttributeType::Tensor | AttributeType::SparseTensor => AttrKind::Tensor,
        AttributeType::Tensors => AttrKind::Tensors,
        AttributeType::Graph => AttrKind::Graph,
        AttributeType::Graphs => AttrKind::Graphs,
        _ => return None,
    })
}

/// The bytes of an attribute that no `Memory` holds: those of lists and strings.
pub(super) fn loose_bytes(attr: &Attr) -> usize {
    let of_tensor =
        |tensor: &Tensor| if tensor.dtype() == DType::String { tensor.size_in_bytes() } else { 0 };
    match attr {
        Attr::String(bytes) => bytes.len(),
        Attr::Ints(numbers) => size_of_val(&numbers[..]),
        Attr::Floats(numbers) => size_of_val(&numbers[..]),
        Attr::Strings(strings) => strings.iter().map(|one| size_of_val(one) + one.len()).sum(),
        Attr::Tensor(tensor) => of_tensor(tensor),
        Attr::Tensors(tensors) => tensors.iter().map(of_tensor).sum(),
        _ => 0,
    }
}

/// The tensor that a `Constant` node stands for.
pub(super) fn constant(attrs: &Attrs) -> Result<Tensor> {
    let stated: Vec<_> = attrs.iter().filter(|(name, _)| !name.starts_with('_')).collect();
    Ok(match stated[..] {
        [("value" | "sparse_value", Attr::Tensor(tensor))] => tensor.clone(),
        [("value_int", Attr::Int(number))] => Tensor::scalar(*number),
        [("value_float", Attr::Float(number))] => Tensor::scalar(*number),
        [("value_string", Attr::String(bytes))] => Tensor::scalar_string(bytes),
        [("value_ints", Attr::Ints(numbers))] => Tensor::vector(numbers.clone()),
        [("value_floats", Attr::Floats(numbers))] => Tensor::vector(numbers.clone()),
        [("value_strings", Attr::Strings(strings))] => Tensor::from_strings(strings),
        [(name, attr)] => {
            return Err(invalid!("it has no attribute {name:?} of type {}", attr.kind()));
        }
        _ => {
            return Err(invalid!("it needs exactly one value attribute, and has {}", stated.len()));
        }
    })
}
