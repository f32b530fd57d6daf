//! Ops on sequences and optionals, with the meaning of ONNX's.

mod optional;
mod sequence;
mod tensors;

use inferry_ir::{Fact, Value, ValueType};
use inferry_tensor::DType;

use crate::error::invalid;
use crate::{Call, Error, Registry, Result, Site};

pub(crate) fn register(ops: &mut Registry) {
    optional::register(ops);
    sequence::register(ops);
    tensors::register(ops);
}

/// The items of the sequence that is the first input.
fn items<'a>(call: &'a Call) -> Result<&'a [Value]> {
    match call.value(0)? {
        Value::Sequence(items) => Ok(items),
        other => Err(not_a_sequence(other)),
    }
}

fn not_a_sequence(value: &Value) -> Error {
    invalid!("the first input must be a sequence, found {}", value.kind())
}

/// What is known of each item of the sequence that is the first input.
fn item_fact(site: &Site) -> Fact {
    match site.input(0).value_type() {
        ValueType::Sequence(item) => item.without_shapes().into(),
        _ => Fact::default(),
    }
}

fn sequence_of(dtype: Option<DType>) -> Fact {
    ValueType::Sequence(Box::new(ValueType::Tensor { dtype, shape: None })).into()
}
