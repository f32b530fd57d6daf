//! Values that are not always tensors: sequences are lists, maps are dicts, and an absent one is `None`.

use std::sync::Arc;

use inferry::ir::Map;
use inferry::{Memory, Value, ValueType};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::{convert, to_array, to_tensor};
use crate::errors::{OrRaise, bad_input, unsupported};

pub(crate) fn to_value(
    object: &Bound<'_, PyAny>,
    wanted: &ValueType,
    memory: &Memory,
) -> PyResult<Value> {
    Ok(match wanted {
        ValueType::Optional(_) if object.is_none() => Value::Optional(None),
        ValueType::Optional(held) => Value::Optional(Some(to_value(object, held, memory)?.into())),
        ValueType::Sequence(item) => {
            let items = object.try_iter()?.map(|object| to_value(&object?, item, memory));
            Value::sequence(items.collect::<PyResult<Vec<_>>>()?)
        }
        ValueType::Map { key, value } => {
            let map = object.cast::<PyDict>()?;
            let keys = to_tensor(&map.keys(), Some(*key), memory)?;
            Map::new(keys, to_tensor(&map.values(), Some(*value), memory)?)
                .map_err(bad_input)?
                .into()
        }
        ValueType::Tensor { dtype, .. } | ValueType::Sparse { dtype, .. } => {
            to_tensor(object, *dtype, memory)?.into()
        }
        _ => to_tensor(object, None, memory)?.into(),
    })
}

pub(crate) fn to_object<'py>(
    py: Python<'py>,
    value: Value,
    memory: &Memory,
) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Tensor(tensor) => to_array(py, tensor, memory),
        Value::Sparse(sparse) => to_array(py, sparse.densified(memory).or_raise()?, memory),
        Value::Optional(None) => Ok(py.None().into_bound(py)),
        Value::Optional(Some(held)) => to_object(py, Arc::unwrap_or_clone(held), memory),
        Value::Sequence(items) => {
            let items =
                Arc::unwrap_or_clone(items).into_iter().map(|item| to_object(py, item, memory));
            Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
        Value::Map(map) => {
            let [keys, values] =
                [map.keys(), map.values()].map(|it| to_array(py, it.clone(), memory));
            convert(py, "mapping")?.call1((keys?, values?))
        }
        other => Err(unsupported(format_args!("Python has no form for {}", other.kind()))),
    }
}
