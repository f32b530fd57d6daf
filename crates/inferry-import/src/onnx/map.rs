//! Maps as a `MapProto`, whose values are a sequence of scalars.

use inferry_ir::{Map, Value};
use inferry_proto::onnx::sequence_proto::DataType as Kind;
use inferry_proto::onnx::{MapProto, SequenceProto};
use inferry_tensor::{Appender, DType, Memory, Tensor};

use super::tensor::{self, Tensors};
use super::types::element_type;
use crate::Result;
use crate::error::{invalid, unsupported};

/// `if_empty` is the type of the values where there are none to tell it.
pub(super) fn read(tensors: Tensors, proto: &MapProto, if_empty: DType) -> Result<Value> {
    let keys = match element_type(proto.key_type())? {
        DType::String => Tensor::from_strings(&proto.string_keys),
        dtype => Tensor::vector(&proto.keys[..]).cast(dtype, tensors.memory)?,
    };
    let items = proto.values.iter().flat_map(|values| &values.tensor_values);
    let items: Vec<Tensor> = items.map(|item| tensors.dense(item)).collect::<Result<_>>()?;
    if items.len() != keys.len() || items.iter().any(|item| item.len() != 1) {
        return Err(unsupported!("a map must have one number or string for each key"));
    }
    let dtype = items.first().map_or(if_empty, Tensor::dtype);
    let mut values = Appender::new(tensors.memory, dtype, [items.len()])?;
    items.iter().try_for_each(|item| values.append(item, 0..1))?;
    Ok(Map::new(keys, values.finish()?).map_err(|error| invalid!("{error}"))?.into())
}

pub(super) fn write(name: &str, map: &Map) -> Result<MapProto> {
    let mut values =
        SequenceProto { elem_type: Some(Kind::Tensor.into()), ..SequenceProto::default() };
    for at in 0..map.values().len() {
        values.tensor_values.push(tensor::encode("", &map.values().part(at, [0usize; 0])?));
    }
    let (keys, string_keys) = match map.keys().as_strings() {
        Ok(strings) => (Vec::new(), strings.iter().map(Vec::from).collect()),
        Err(_) => {
            let wide = map.keys().cast(DType::I64, &Memory::new(usize::MAX))?;
            (wide.as_slice()?.to_vec(), Vec::new())
        }
    };
    let key_type = Some(map.keys().dtype().code());
    Ok(MapProto { name: tensor::stated(name), key_type, keys, string_keys, values: Some(values) })
}
