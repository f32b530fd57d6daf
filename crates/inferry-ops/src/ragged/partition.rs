//! The ways to say where rows start, and their conversion to row splits.

use inferry_tensor::{DType, RaggedTensor, Tensor, ToSize};

use crate::error::{ensure, invalid};
use crate::{Call, Result};

/// The ragged tensor whose values are input `values`, and whose row splits are the later inputs.
pub(super) fn ragged_input(call: &Call, values: usize) -> Result<RaggedTensor> {
    let splits = (values + 1..call.input_count()).map(|index| call.indices(index));
    Ok(RaggedTensor::new(call.tensor(values)?.clone(), splits.collect::<Result<Vec<_>>>()?)?)
}

/// Int64 row splits as `dtype`, which must be able to hold them.
pub(crate) fn narrow_splits(call: &Call, splits: &Tensor, dtype: DType) -> Result<Tensor> {
    let last = splits.as_slice::<i64>()?.last().copied().unwrap_or(0);
    ensure!(
        dtype == DType::I64 || (dtype == DType::I32 && i32::try_from(last).is_ok()),
        "row splits up to {last} cannot be {dtype}; use int64"
    );
    Ok(splits.cast(dtype, call.memory())?)
}

/// Where each row starts among sorted row ids, and where the last ends. Without a `count`, the
/// rows end with the last id. Messages call an id `noun`.
pub(crate) fn splits_of_row_ids(
    call: &Call,
    ids: &[i64],
    count: Option<usize>,
    noun: &str,
) -> Result<Vec<usize>> {
    let count = count.unwrap_or_else(|| ids.last().map_or(0, |&last| last.max(0).to_size() + 1));
    call.memory().check(count.saturating_add(1), size_of::<usize>())?;
    let (mut splits, mut start) = (Vec::with_capacity(count + 1), 0);
    for run in ids.chunk_by(|a, b| a == b) {
        let id = run[0];
        ensure!(id >= 0, "{noun} {id} cannot be negative");
        if id.to_size() >= count || (id.to_size()) < splits.len() {
            return Err(match ids.windows(2).find(|pair| pair[0] > pair[1]) {
                Some(pair) => invalid!("{noun}s must be sorted, found {pair:?}"),
                None => invalid!("{noun} {id} is out of range for {count} rows"),
            });
        }
        splits.resize(id.to_size() + 1, start);
        start += run.len();
    }
    splits.resize(count + 1, ids.len());
    Ok(splits)
}

/// The row splits of each level, from the inputs `first..`, which are partitions of these `types`.
pub(super) fn nested_splits(
    call: &Call,
    first: usize,
    types: &[Vec<u8>],
    value_count: usize,
) -> Result<Vec<Tensor>> {
    let given = call.input_count().saturating_sub(first);
    ensure!(given == types.len(), "found {given} row partitions for {} types", types.len());
    let (mut rows, mut nested): (Option<usize>, Vec<Tensor>) = (None, Vec::new());
    for (index, kind) in (first..).zip(types) {
        let tensor = call.indices(index)?;
        let ints = tensor.as_slice::<i64>()?;
        let splits = match &kind[..] {
            b"FIRST_DIM_SIZE" if index == first => {
                let count = call.int(index)?;
                rows = Some(count.try_into().map_err(|_| invalid!("cannot have {count} rows"))?);
                continue;
            }
            b"ROW_SPLITS" => tensor.clone(),
            b"VALUE_ROWIDS" if rows.is_some() => {
                let splits = splits_of_row_ids(call, ints, rows, "row id")?;
                Tensor::vector(splits.into_iter().map(|at| at as i64).collect::<Vec<_>>())
            }
            b"ROW_LIMITS" => Tensor::vector([&[0], ints].concat()),
            b"ROW_LENGTHS" => {
                let mut splits = [&[0], ints].concat();
                (1..splits.len()).for_each(|i| splits[i] = splits[i].saturating_add(splits[i - 1]));
                Tensor::vector(splits)
            }
            b"ROW_STARTS" if index + 1 == call.input_count() => {
                Tensor::vector([ints, &[value_count as i64]].concat())
            }
            other => {
                return Err(invalid!(
                    "row partition {} cannot be {:?}; expected ROW_SPLITS, ROW_LIMITS, ROW_LENGTHS, \
                     FIRST_DIM_SIZE (only first), VALUE_ROWIDS (not first) or ROW_STARTS (only last)",
                    index - first,
                    String::from_utf8_lossy(other)
                ));
            }
        };
        rows = splits.as_slice::<i64>()?.last().and_then(|&items| items.try_into().ok());
        nested.push(splits);
    }
    Ok(nested)
}
