//! Shapes for inputs whose files hold only a list.

use anyhow::Result;
use inferry::ir::Dim;
use inferry::{DType, Port, Tensor, ValueType};

/// The element type and the dimensions of the tensor that `port` takes, as far as it declares them.
pub(super) fn declared(port: &Port) -> (Option<DType>, Option<&[Dim]>) {
    let held = match &port.value_type {
        ValueType::Optional(inner) => inner,
        other => other,
    };
    match held {
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            (*dtype, shape.as_deref())
        }
        _ => (None, None),
    }
}

/// The list runs along the first dimension that is not fixed at 1; one element can be a scalar.
pub(super) fn of_list(list: Tensor, port: &Port) -> Result<Tensor> {
    let Some(dims) = declared(port).1 else { return Ok(list) };
    let mut shape = vec![1; dims.len()];
    match dims.iter().position(|dim| dim.size() != Some(1)) {
        Some(axis) => shape[axis] = list.len(),
        None if list.len() != 1 => return Ok(list),
        None => {}
    }
    Ok(list.reshape(shape)?)
}
