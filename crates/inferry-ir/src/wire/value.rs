//! Constants and types on the wire.

use std::sync::Arc;

use inferry_proto::ir::{self, r#type, value};
use inferry_proto::nd4j::TensorShapeProto;
use inferry_proto::nd4j::tensor_shape_proto::{Dimension, dimension};
use inferry_tensor::{DType, SparseTensor, Tensor, ToSize};

use super::{Load, Result, Store};
use crate::error::invalid;
use crate::{Dim, Value, ValueType};

pub(crate) fn read_dtype(code: i64) -> Result<DType> {
    Ok(DType::from_code(code)
        .ok_or_else(|| invalid!("{code} is not the code of an element type"))?)
}

pub(super) fn write_value(value: &Value, store: Store) -> ir::Value {
    let write = |item: &Value| write_value(item, store);
    let kind = match value {
        Value::Tensor(tensor) => value::Kind::Tensor(store(tensor)),
        Value::Sparse(sparse) => {
            let shape = Vec::from_iter(sparse.shape().iter().map(|&size| size as i64));
            let parts = [sparse.indices().clone(), sparse.values().clone(), Tensor::vector(shape)];
            let items = parts.map(|part| write(&part.into())).into();
            value::Kind::Sparse(value::List { items })
        }
        Value::Sequence(items) => {
            value::Kind::Sequence(value::List { items: items.iter().map(write).collect() })
        }
        Value::Optional(held) => {
            value::Kind::Optional(value::List { items: Vec::from_iter(held.as_deref().map(write)) })
        }
        // Only a run makes these. Reading refuses a value of no kind.
        _ => return ir::Value::default(),
    };
    ir::Value { kind: Some(kind) }
}

pub(super) fn read_value(proto: &ir::Value, load: Load) -> Result<Value> {
    let read = |item| read_value(item, load);
    Ok(match &proto.kind {
        Some(value::Kind::Tensor(tensor)) => load(tensor)?.into(),
        Some(value::Kind::Sparse(list)) if list.items.len() == 3 => {
            let part = |index: usize| {
                Result::Ok(
                    read(&list.items[index])?
                        .as_tensor()
                        .ok_or_else(|| invalid!("the parts of a sparse tensor must be tensors"))?
                        .clone(),
                )
            };
            // A negative size becomes one that is refused as too large.
            let shape = Vec::from_iter(part(2)?.as_slice::<i64>()?.iter().map(|&n| n.to_size()));
            SparseTensor::new(part(0)?, part(1)?, shape)?.into()
        }
        Some(value::Kind::Sequence(list)) => {
            Value::Sequence(Arc::new(list.items.iter().map(read).collect::<Result<_>>()?))
        }
        Some(value::Kind::Optional(list)) if list.items.len() <= 1 => {
            Value::Optional(list.items.first().map(read).transpose()?.map(Arc::new))
        }
        _ => return Err(invalid!("a constant is not a tensor, a sequence or an optional").into()),
    })
}

pub(super) fn write_type(value_type: &ValueType) -> ir::Type {
    let kind = match value_type {
        ValueType::Unknown => None,
        ValueType::Map { key, value } => {
            Some(r#type::Kind::Map(r#type::Map { key_type: key.code(), value_type: value.code() }))
        }
        ValueType::Tensor { dtype, shape } => Some(r#type::Kind::Tensor(r#type::Tensor {
            elem_type: dtype.map_or(0, DType::code),
            shape: shape
                .as_ref()
                .map(|dims| TensorShapeProto { dim: dims.iter().map(write_dim).collect() }),
        })),
        ValueType::Sparse { dtype, shape } => {
            let dense = ValueType::Tensor { dtype: *dtype, shape: shape.clone() };
            Some(r#type::Kind::Sparse(write_type(&dense).into()))
        }
        ValueType::Sequence(item) => Some(r#type::Kind::Sequence(write_type(item).into())),
        ValueType::Optional(inner) => Some(r#type::Kind::Optional(write_type(inner).into())),
    };
    ir::Type { kind }
}

pub(super) fn read_type(proto: Option<&ir::Type>) -> Result<ValueType> {
    Ok(match proto.and_then(|proto| proto.kind.as_ref()) {
        None => ValueType::Unknown,
        Some(r#type::Kind::Map(map)) => ValueType::Map {
            key: read_dtype(map.key_type.into())?,
            value: read_dtype(map.value_type.into())?,
        },
        Some(r#type::Kind::Tensor(r#type::Tensor { elem_type, shape })) => ValueType::Tensor {
            dtype: (*elem_type != 0).then(|| read_dtype((*elem_type).into())).transpose()?,
            shape: shape.as_ref().map(|shape| shape.dim.iter().map(read_dim).collect()),
        },
        Some(r#type::Kind::Sparse(dense)) => match read_type(Some(dense))? {
            ValueType::Tensor { dtype, shape } => ValueType::Sparse { dtype, shape },
            other => return Err(invalid!("{other} cannot be sparse").into()),
        },
        Some(r#type::Kind::Sequence(item)) => ValueType::Sequence(read_type(Some(item))?.into()),
        Some(r#type::Kind::Optional(inner)) => ValueType::Optional(read_type(Some(inner))?.into()),
    })
}

fn write_dim(dim: &Dim) -> Dimension {
    let name = || dim.name().map(|name| dimension::Value::DimParam(name.into()));
    Dimension { value: dim.value().map(dimension::Value::DimValue).or_else(name) }
}

fn read_dim(proto: &Dimension) -> Dim {
    match &proto.value {
        Some(dimension::Value::DimValue(size @ 0..)) => Dim::from(*size),
        Some(dimension::Value::DimParam(name)) => Dim::named(name),
        _ => Dim::unknown(),
    }
}
