//! How a model's values become the protocol's tensors.

use inferry::ir::Dim;
use inferry::tensor::{Appender, Memory};
use inferry::{DType, Tensor, Value, ValueType};

use crate::refusal::{Result, bad_request};
use crate::wire;

/// The element type and dimensions as far as they are known, or `None` if no tensor can stand for it.
pub(crate) fn declared(value_type: &ValueType) -> Option<(Option<DType>, Option<Vec<Dim>>)> {
    let (dtype, dims) = match value_type {
        ValueType::Optional(held) => return declared(held),
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            (*dtype, shape.clone())
        }
        ValueType::Unknown => (None, None),
        ValueType::Sequence(item) => match **item {
            ValueType::Map { value, .. } => {
                (Some(value), Some(vec![Dim::unknown(), Dim::unknown()]))
            }
            _ => return None,
        },
        _ => return None,
    };
    dtype.is_none_or(|dtype| wire::datatype(dtype).is_ok()).then_some((dtype, dims))
}

/// An output as a dense tensor.
pub(super) fn tensor(value: &Value, declared_as: &ValueType, memory: &Memory) -> Result<Tensor> {
    match value {
        Value::Tensor(tensor) => Ok(tensor.clone()),
        Value::Sparse(sparse) => Ok(sparse.densified(memory)?),
        Value::Optional(Some(held)) => tensor(held, declared_as, memory),
        Value::Sequence(maps) => {
            let dtype = declared(declared_as).and_then(|(dtype, _)| dtype);
            table(maps, dtype.unwrap_or(DType::F32), memory)
        }
        _ => Err(bad_request!("it is not a tensor")),
    }
}

/// A classifier's probabilities, as ZipMap gives them: a row for each map, and a column for each class.
fn table(maps: &[Value], dtype: DType, memory: &Memory) -> Result<Tensor> {
    let maps = maps.iter().map(|value| if let Value::Map(map) = value { Some(map) } else { None });
    let maps = maps.collect::<Option<Vec<_>>>();
    let maps = maps.filter(|maps| maps.iter().all(|map| map.keys() == maps[0].keys()));
    let maps =
        maps.ok_or_else(|| bad_request!("it is not a sequence of maps with the same keys"))?;
    let columns = maps.first().map_or(0, |map| map.keys().len());
    let mut table = Appender::new(memory, dtype, [maps.len(), columns])?;
    maps.iter().try_for_each(|map| table.append(map.values(), 0..columns))?;
    Ok(table.finish()?)
}
