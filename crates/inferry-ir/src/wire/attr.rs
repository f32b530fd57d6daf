//! Attributes on the wire.

use inferry_proto::ir::Attribute;
use inferry_proto::ir::attribute::{Kind, List, Value};
use inferry_proto::nd4j::ArgDescriptor;
use inferry_proto::nd4j::arg_descriptor::ArgType;
use inferry_tensor::{DType, Tensor};

use super::value::read_dtype;
use super::{Load, Result, Store, graph};
use crate::Attr;
use crate::error::invalid;

pub(super) fn write(name: &str, attr: &Attr, store: Store) -> Attribute {
    use std::slice::from_ref;

    let number =
        |arg_type: ArgType| ArgDescriptor { arg_type: arg_type.into(), ..Default::default() };
    let list = |kind: Kind| List { kind: kind.into(), ..List::default() };
    let strings = |items: &[Vec<u8>]| List { strings: items.to_vec(), ..list(Kind::String) };
    let types = |items: &[DType]| List {
        ints: items.iter().map(|dtype| dtype.code().into()).collect(),
        ..list(Kind::Type)
    };
    let tensors = |items: &[Tensor]| List {
        tensors: items.iter().map(store).collect(),
        ..list(Kind::Tensor)
    };
    let value = match attr {
        &Attr::Int(int64_value) => {
            Value::Number(ArgDescriptor { int64_value, ..number(ArgType::Int64) })
        }
        // A scalar field would lose the sign of -0, which protobuf omits as a default.
        &Attr::Float(zero) if zero == 0.0 => {
            Value::Single(List { floats: vec![zero], ..list(Kind::Float) })
        }
        &Attr::Float(float_value) => {
            Value::Number(ArgDescriptor { float_value, ..number(ArgType::Float) })
        }
        Attr::String(item) => Value::Single(strings(from_ref(item))),
        Attr::Type(item) => Value::Single(types(from_ref(item))),
        Attr::Tensor(item) => Value::Single(tensors(from_ref(item))),
        Attr::Graph(item) => Value::Graph(graph::write(item, store)),
        Attr::Ints(items) => Value::List(List { ints: items.clone(), ..list(Kind::Int) }),
        Attr::Floats(items) => Value::List(List { floats: items.clone(), ..list(Kind::Float) }),
        Attr::Strings(items) => Value::List(strings(items)),
        Attr::Types(items) => Value::List(types(items)),
        Attr::Tensors(items) => Value::List(tensors(items)),
        Attr::Graphs(items) => {
            let graphs = items.iter().map(|item| graph::write(item, store)).collect();
            return Attribute { name: name.into(), value: None, graphs };
        }
    };
    Attribute { name: name.into(), value: Some(value), graphs: Vec::new() }
}

pub(super) fn read(proto: &Attribute, load: Load, depth: usize) -> Result<Attr> {
    let subgraph = |proto| graph::read(proto, load, depth + 1);
    let attr = match &proto.value {
        Some(Value::Number(number)) => match ArgType::try_from(number.arg_type) {
            Ok(ArgType::Int64) => Some(number.int64_value.into()),
            Ok(ArgType::Float) => Some(number.float_value.into()),
            _ => None,
        },
        Some(Value::Single(list)) => read_list(list, load)?.and_then(only_item),
        Some(Value::List(list)) => read_list(list, load)?,
        Some(Value::Graph(graph)) => Some(subgraph(graph)?.into()),
        None => Some(Attr::Graphs(proto.graphs.iter().map(subgraph).collect::<Result<_>>()?)),
    };
    Ok(attr.ok_or_else(|| invalid!("attribute {:?} has no value of a known type", proto.name))?)
}

fn read_list(list: &List, load: Load) -> Result<Option<Attr>> {
    let Ok(kind) = Kind::try_from(list.kind) else { return Ok(None) };
    Ok(Some(match kind {
        Kind::Int => list.ints.clone().into(),
        Kind::Float => list.floats.clone().into(),
        Kind::String => list.strings.clone().into(),
        Kind::Type => {
            Attr::Types(list.ints.iter().copied().map(read_dtype).collect::<Result<_>>()?)
        }
        Kind::Tensor => Attr::Tensors(list.tensors.iter().map(load).collect::<Result<_>>()?),
    }))
}

fn only_item(list: Attr) -> Option<Attr> {
    fn only<T: Into<Attr>>(items: Vec<T>) -> Option<Attr> {
        <[T; 1]>::try_from(items).ok().map(|[item]| item.into())
    }

    match list {
        Attr::Ints(items) => only(items),
        Attr::Floats(items) => only(items),
        Attr::Strings(items) => only(items),
        Attr::Types(items) => only(items),
        Attr::Tensors(items) => only(items),
        _ => None,
    }
}
