//! Making, reading and changing sequences. A sequence's last reader changes it in place.

use std::sync::Arc;

use inferry_ir::{Fact, Value};
use inferry_tensor::{DType, Tensor};

use super::{item_fact, items, not_a_sequence, sequence_of};
use crate::error::invalid;
use crate::{Call, Registry, Result, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SequenceEmpty() -> (output)",
        |_| sequence_of(None),
        |_| Ok(Value::Sequence(Arc::default())),
    );
    ops.add(
        "SequenceConstruct(inputs...) -> (output)",
        |site| sequence_of(site.dtype(0)),
        construct,
    );
    ops.add(
        "SequenceLength(sequence) -> (length)",
        |_| Fact::tensor(DType::I64, []),
        |call| Ok(Tensor::scalar(items(call)?.len() as i64)),
    );
    ops.add("SequenceAt(sequence, position) -> (tensor)", item_fact, |call| {
        let items = items(call)?;
        Ok(items[position(call.int(1)?, items.len())?].clone())
    });
    ops.add(
        "SequenceInsert(sequence, tensor, position?) -> (output)",
        |site| sequence_of(site.dtype(1)),
        insert,
    );
    ops.add(
        "SequenceErase(sequence, position?) -> (output)",
        |site| site.input(0).without_contents(),
        erase,
    );
}

fn construct(call: &mut Call) -> Result<Value> {
    let (dtype, tensors) = (call.tensor(0)?.dtype(), call.tensors(0)?);
    tensors.iter().try_for_each(|tensor| tensor.expect(dtype))?;
    Ok(Value::sequence(tensors.into_iter().cloned()))
}

fn insert(call: &mut Call) -> Result<Value> {
    let (mut items, tensor) = (take_items(call)?, call.take(1)?);
    if let Some(first) = items.first() {
        tensor.expect(first.tensor()?.dtype())?;
    }
    let at = match call.has(2).then(|| call.int(2)).transpose()? {
        Some(at) if at != items.len() as i64 => position(at, items.len())?,
        _ => items.len(),
    };
    // The list grows by doubling.
    call.memory().check(items.len() + 1, 2 * size_of::<Value>())?;
    Arc::make_mut(&mut items).insert(at, tensor.into());
    Ok(Value::Sequence(items))
}

fn erase(call: &mut Call) -> Result<Value> {
    let mut items = take_items(call)?;
    let at = position(if call.has(1) { call.int(1)? } else { -1 }, items.len())?;
    Arc::make_mut(&mut items).remove(at);
    Ok(Value::Sequence(items))
}

fn take_items(call: &mut Call) -> Result<Arc<Vec<Value>>> {
    match call.take_value(0)? {
        Value::Sequence(items) => Ok(items),
        other => Err(not_a_sequence(&other)),
    }
}

fn position(position: i64, len: usize) -> Result<usize> {
    args::from_either_end(position, len).ok_or_else(|| {
        invalid!("position {position} is out of range for a sequence of {len} items")
    })
}
