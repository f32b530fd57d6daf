//! Making and opening optionals. Any other value counts as an optional that holds it.

use std::sync::Arc;

use inferry_ir::{Fact, Value, ValueType};
use inferry_tensor::{DType, Tensor};

use crate::error::invalid;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Optional(input?) -> (output)",
        |site| Fact::from(ValueType::Optional(site.input(0).value_type().clone().into())),
        |call| {
            Ok(Value::Optional(call.has(0).then(|| call.take_value(0)).transpose()?.map(Arc::new)))
        },
    );
    ops.add(
        "OptionalHasElement(input?) -> (output)",
        |_| Fact::tensor(DType::Bool, []),
        |call| Ok(Tensor::scalar(call.has(0) && !matches!(call.value(0)?, Value::Optional(None)))),
    );
    ops.add("OptionalGetElement(input) -> (output)", infer_element, element);
}

fn infer_element(site: &Site) -> Fact {
    match site.input(0).value_type() {
        ValueType::Optional(held) => ValueType::clone(held).into(),
        _ => site.input(0).clone(),
    }
}

fn element(call: &mut Call) -> Result<Value> {
    match call.take_value(0)? {
        Value::Optional(held) => {
            held.map(Arc::unwrap_or_clone).ok_or_else(|| invalid!("the optional is empty"))
        }
        other => Ok(other),
    }
}
