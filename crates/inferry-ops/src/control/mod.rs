//! Ops that decide what runs: branches, loops and assertions.
//!
//! Captured values are a node's last inputs, and the last inputs of each of its subgraphs.

mod assert;
mod branch;
mod collect;
mod counted;
mod map;
mod repeat;
mod scan;

use std::ops::Range;

use inferry_ir::{Fact, Graph, Value};
use inferry_tensor::{DType, Memory, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    assert::register(ops);
    branch::register(ops);
    counted::register(ops);
    map::register(ops);
    repeat::register(ops);
    scan::register(ops);
}

/// Takes the inputs from `first` on, so that a subgraph can be their only owner.
fn take_inputs(call: &mut Call, first: usize) -> Result<Vec<Value>> {
    take_range(call, first..call.input_count())
}

fn take_range(call: &mut Call, range: Range<usize>) -> Result<Vec<Value>> {
    range.map(|index| call.take_value(index)).collect()
}

/// Takes the values that `body` captures, and counts the inputs before them.
fn take_captures(call: &mut Call, body: &Graph) -> Result<(usize, Vec<Value>)> {
    let (count, captures) = (call.input_count(), body.captures);
    let own = count.checked_sub(captures).ok_or_else(|| {
        invalid!("the body captures {captures} values, but the node has {count} inputs")
    })?;
    Ok((own, take_inputs(call, own)?))
}

/// What holds of a loop's state, which is `initial` or else the body's output at `position`.
fn carried_fact(initial: &Fact, body: &Graph, position: usize) -> Fact {
    let last = body.outputs.get(position).map(|output| body[output.value].fact.value_type());
    last.map(|last| branch::join(initial.value_type(), last)).unwrap_or_default().into()
}

/// The value of a condition that must be one boolean.
fn is_true(condition: &Tensor) -> Result<bool> {
    ensure!(condition.len() == 1, "the condition must be one boolean, found {condition}");
    Ok(condition.item()?)
}

/// A scalar is true unless it is zero or the empty string; any other tensor, unless it is empty.
fn is_truthy(tensor: &Tensor, memory: &Memory) -> Result<bool> {
    Ok(match tensor.dtype() {
        _ if tensor.rank() > 0 => !tensor.is_empty(),
        DType::String => !tensor.as_strings()?.bytes().is_empty(),
        _ => tensor.cast(DType::Bool, memory)?.item()?,
    })
}
