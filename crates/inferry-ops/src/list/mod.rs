//! Ops on tensor lists, with the meaning of TensorFlow's. A list's last reader changes it in place.

mod item_shape;
mod read;
mod write;

use std::sync::Arc;

use inferry_ir::{List, Value};
use inferry_tensor::DType;

use crate::error::{ensure, invalid};
use crate::{Call, Error, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    read::register(ops);
    write::register(ops);
}

/// The list that is the first input.
fn list<'a>(call: &'a Call) -> Result<&'a List> {
    match call.value(0)? {
        Value::List(list) => Ok(list),
        other => Err(not_a_list(other)),
    }
}

/// The list that is the first input, which must hold what the attribute `element_dtype` says.
fn typed_list<'a>(call: &'a Call) -> Result<&'a List> {
    let (list, dtype) = (list(call)?, call.attr::<DType>("element_dtype"));
    ensure!(list.dtype == dtype, "the list holds {}, but is read as {dtype}", list.dtype);
    Ok(list)
}

/// Takes the list that is the first input, so that [`Arc::make_mut`] need not copy it.
fn take_list(call: &mut Call) -> Result<Arc<List>> {
    match call.take_value(0)? {
        Value::List(list) => Ok(list),
        other => Err(not_a_list(&other)),
    }
}

fn not_a_list(value: &Value) -> Error {
    invalid!("input \"list\" must be a tensor list, found {}", value.kind())
}

/// A position in a list of `len` items.
fn position(index: i64, len: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|position| *position < len);
    position.ok_or_else(|| invalid!("index {index} is out of range for a list of {len} items"))
}
