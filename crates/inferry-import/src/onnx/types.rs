//! ONNX's types as the IR's.

use inferry_ir::{Dim, ValueType};
use inferry_proto::onnx::tensor_shape_proto::{Dimension, dimension};
use inferry_proto::onnx::{TypeProto, type_proto};
use inferry_tensor::DType;

use crate::Result;
use crate::error::{invalid, unsupported};

pub(super) fn element_type(code: i32) -> Result<DType> {
    DType::from_code(code.into()).ok_or_else(|| match code {
        ..=0 => invalid!("its element type is undefined"),
        _ => unsupported!("element type {code} is not supported"),
    })
}

pub(super) fn value_type(proto: Option<&TypeProto>) -> Result<ValueType> {
    use type_proto::Value;

    let inner = |item: &Option<Box<TypeProto>>| value_type(item.as_deref()).map(Box::new);
    Ok(match proto.and_then(|proto| proto.value.as_ref()) {
        None => ValueType::Unknown,
        Some(Value::TensorType(tensor)) => ValueType::Tensor {
            dtype: (tensor.elem_type() != 0)
                .then(|| element_type(tensor.elem_type()))
                .transpose()?,
            shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect()),
        },
        Some(Value::SequenceType(sequence)) => ValueType::Sequence(inner(&sequence.elem_type)?),
        Some(Value::OptionalType(optional)) => ValueType::Optional(inner(&optional.elem_type)?),
        Some(Value::MapType(map)) => match *inner(&map.value_type)? {
            ValueType::Tensor { dtype: Some(value), .. } => {
                ValueType::Map { key: element_type(map.key_type())?, value }
            }
            other => return Err(unsupported!("maps hold numbers or strings, not {other}")),
        },
        Some(Value::SparseTensorType(sparse)) => ValueType::Sparse {
            dtype: Some(element_type(sparse.elem_type())?),
            shape: sparse.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect()),
        },
        Some(Value::OpaqueType(_)) => return Err(unsupported!("opaque types are not supported")),
    })
}

/// Some exporters write -1, an empty name or `?` for a size that they do not know.
fn dim(proto: &Dimension) -> Dim {
    match &proto.value {
        Some(dimension::Value::DimValue(size @ 0..)) => Dim::from(*size),
        Some(dimension::Value::DimParam(name)) if !matches!(name.as_str(), "" | "?") => {
            Dim::named(name)
        }
        _ => Dim::unknown(),
    }
}
