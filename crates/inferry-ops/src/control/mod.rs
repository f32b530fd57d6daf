//! Ops that decide what runs: branches, loops and assertions.
//!
//! Captured values are a node's last inputs, and the last inputs of each of its subgraphs.

mod assert;
mod branch;
mod repeat;

use inferry_ir::Value;
use inferry_tensor::{DType, Memory, Tensor};

use crate::{Call, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    assert::register(ops);
    branch::register(ops);
    repeat::register(ops);
}

/// Takes the inputs from `first` on, so that a subgraph can be their only owner.
fn take_inputs(call: &mut Call, first: usize) -> Result<Vec<Value>> {
    (first..call.input_count()).map(|index| call.take_value(index)).collect()
}

/// A scalar is true unless it is zero or the empty string; any other tensor, unless it is empty.
fn is_truthy(tensor: &Tensor, memory: &Memory) -> Result<bool> {
    Ok(match tensor.dtype() {
        _ if tensor.rank() > 0 => !tensor.is_empty(),
        DType::String => !tensor.as_strings()?.bytes().is_empty(),
        _ => tensor.cast(DType::Bool, memory)?.item()?,
    })
}
