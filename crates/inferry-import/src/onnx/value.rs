//! Single values in `.pb` files: a dense or sparse tensor, a sequence, an optional or a map.

use std::sync::Arc;

use inferry_ir::{ErrorKind, Value, ValueType};
use inferry_proto::Message;
use inferry_proto::onnx::sequence_proto::DataType as Kind;
use inferry_proto::onnx::{MapProto, OptionalProto, SequenceProto, SparseTensorProto};
use inferry_tensor::{DType, Memory};

use super::map;
use super::sparse::{self, sparse_name};
use super::storage::Storage;
use super::tensor::{self, Tensors};
use crate::error::{invalid, unsupported};
use crate::{ImportError, Result};

/// The name and the value in a `.pb` file.
///
/// The bytes do not say which message they are, so the type that the model declares decides.
/// Without one they are a tensor.
pub fn decode_value(
    bytes: &[u8],
    declared: Option<&ValueType>,
    memory: &Memory,
) -> Result<(String, Value)> {
    let tensors = Tensors { storage: &Storage::default(), memory };
    let decoded = match declared {
        None | Some(ValueType::Unknown | ValueType::Tensor { .. } | ValueType::Sparse { .. })
            if as_sparse(bytes).is_some() =>
        {
            decode(bytes, "SparseTensorProto").and_then(|proto| {
                Ok((tensors.sparse(&proto)?.into(), sparse_name(&proto).to_owned()))
            })
        }
        Some(ValueType::Sequence(_)) => decode(bytes, "SequenceProto")
            .and_then(|proto| Ok((read_sequence(tensors, &proto)?, proto.name().to_owned()))),
        Some(ValueType::Map { value, .. }) => decode::<MapProto>(bytes, "MapProto")
            .and_then(|proto| Ok((map::read(tensors, &proto, *value)?, proto.name().to_owned()))),
        Some(ValueType::Optional(_)) => decode(bytes, "OptionalProto")
            .and_then(|proto| Ok((read_optional(tensors, &proto)?, proto.name().to_owned()))),
        _ => decode(bytes, "TensorProto")
            .and_then(|proto| Ok((tensors.dense(&proto)?.into(), proto.name().to_owned()))),
    };
    decoded.map(|(value, name)| (name, value)).map_err(blame_input)
}

/// The name in a `.pb` file, whichever message it holds. It is empty if the file gives none.
pub fn decode_name(bytes: &[u8]) -> Result<String> {
    /// Only a tensor has a field 8.
    #[derive(prost::Message)]
    struct TensorName {
        #[prost(string, tag = "8")]
        name: String,
    }

    /// In a tensor, field 1 is the shape. ONNX writes that unpacked, so it is no string.
    #[derive(prost::Message)]
    struct ContainerName {
        #[prost(string, tag = "1")]
        name: String,
    }

    if let Some(sparse) = as_sparse(bytes) {
        return Ok(sparse_name(&sparse).to_owned());
    }
    let name = decode::<TensorName>(bytes, "value").map_err(blame_input)?.name;
    if !name.is_empty() {
        return Ok(name);
    }
    Ok(ContainerName::decode(bytes).map(|container| container.name).unwrap_or_default())
}

/// A dense tensor cannot pass for a sparse one: its field 2 is a number, and here it is a message.
fn as_sparse(bytes: &[u8]) -> Option<SparseTensorProto> {
    let proto = SparseTensorProto::decode(bytes).ok()?;
    proto.values.as_ref().is_some_and(|values| values.data_type() != 0).then_some(proto)
}

/// The bytes of a `.pb` file that holds `value` under `name`.
pub fn encode_value(name: &str, value: &Value) -> Result<Vec<u8>> {
    Ok(match value {
        Value::Tensor(tensor) => tensor::encode(name, tensor).encode_to_vec(),
        Value::Sparse(found) => {
            sparse::encode(name, found, &Memory::new(usize::MAX))?.encode_to_vec()
        }
        Value::Sequence(items) => write_sequence(name, items)?.encode_to_vec(),
        Value::Optional(held) => write_optional(name, held.as_deref())?.encode_to_vec(),
        Value::Map(found) => map::write(name, found)?.encode_to_vec(),
        other => return Err(unwritable(other)),
    })
}

fn unwritable(value: &Value) -> crate::ImportError {
    unsupported!("{} cannot be written as an ONNX value", value.kind())
}

fn decode<M: Message + Default>(bytes: &[u8], what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| invalid!("the file is not an ONNX {what} ({error})"))
}

fn blame_input(error: ImportError) -> ImportError {
    match error.kind() {
        ErrorKind::InvalidModel => ImportError::new(ErrorKind::BadInput, error.to_string()),
        _ => error,
    }
}

fn read_sequence(tensors: Tensors, proto: &SequenceProto) -> Result<Value> {
    let maps = proto.map_values.iter().map(|item| map::read(tensors, item, DType::F32));
    let dense = proto.tensor_values.iter().map(|item| Ok(tensors.dense(item)?.into()));
    let sparse = proto.sparse_tensor_values.iter().map(|item| Ok(tensors.densified(item)?.into()));
    let sequences = proto.sequence_values.iter().map(|item| read_sequence(tensors, item));
    let optionals = proto.optional_values.iter().map(|item| read_optional(tensors, item));
    let items = dense.chain(sparse).chain(sequences).chain(optionals).chain(maps);
    Ok(Value::Sequence(Arc::new(items.collect::<Result<_>>()?)))
}

fn read_optional(tensors: Tensors, proto: &OptionalProto) -> Result<Value> {
    let held = match proto {
        OptionalProto { tensor_value: Some(held), .. } => tensors.dense(held)?.into(),
        OptionalProto { sparse_tensor_value: Some(held), .. } => tensors.densified(held)?.into(),
        OptionalProto { sequence_value: Some(held), .. } => read_sequence(tensors, held)?,
        OptionalProto { optional_value: Some(held), .. } => read_optional(tensors, held)?,
        OptionalProto { map_value: Some(held), .. } => map::read(tensors, held, DType::F32)?,
        _ => return Ok(Value::Optional(None)),
    };
    Ok(Value::Optional(Some(Arc::new(held))))
}

/// Sequences and optionals number the kinds of their contents alike.
fn kind(value: &Value) -> Kind {
    match value {
        Value::Tensor(_) => Kind::Tensor,
        Value::Sequence(_) => Kind::Sequence,
        Value::Optional(_) => Kind::Optional,
        Value::Map(_) => Kind::Map,
        _ => Kind::Undefined,
    }
}

fn write_sequence(name: &str, items: &[Value]) -> Result<SequenceProto> {
    let elem_type = Some(items.first().map_or(Kind::Tensor, kind).into());
    let mut proto =
        SequenceProto { name: tensor::stated(name), elem_type, ..SequenceProto::default() };
    for item in items {
        match item {
            Value::Tensor(tensor) => proto.tensor_values.push(tensor::encode("", tensor)),
            Value::Map(found) => proto.map_values.push(map::write("", found)?),
            Value::Sequence(items) => proto.sequence_values.push(write_sequence("", items)?),
            Value::Optional(held) => {
                proto.optional_values.push(write_optional("", held.as_deref())?)
            }
            other => return Err(unwritable(other)),
        }
    }
    Ok(proto)
}

fn write_optional(name: &str, held: Option<&Value>) -> Result<OptionalProto> {
    let elem_type = held.map(|held| kind(held).into());
    let mut proto =
        OptionalProto { name: tensor::stated(name), elem_type, ..OptionalProto::default() };
    match held {
        Some(Value::Tensor(tensor)) => proto.tensor_value = Some(tensor::encode("", tensor)),
        Some(Value::Sequence(items)) => proto.sequence_value = Some(write_sequence("", items)?),
        Some(Value::Optional(held)) => {
            proto.optional_value = Some(Box::new(write_optional("", held.as_deref())?));
        }
        Some(Value::Map(found)) => proto.map_value = Some(map::write("", found)?),
        Some(other) => return Err(unwritable(other)),
        None => {}
    }
    Ok(proto)
}
