//! SparseCount: how often each number occurs in each row, as a sparse tensor.

use std::collections::BTreeMap;

use inferry_ir::Dim;
use inferry_tensor::{Tensor, ToSize};
use inferry_text::checked_splits;

use super::{component_facts, shape_tensor, sparse_input};
use crate::error::{ensure, invalid, of_text};
use crate::numeric::{Number, Types, convert, widened, with_number};
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    // The values are dense, or ragged with `splits`, or sparse with `indices`. Empty weights count as ones.
    ops.add(
        "SparseCount(values, weights, splits?, indices?, dense_shape?) -> (indices, counts, shape) \
         {minlength: int = -1, maxlength: int = -1, binary_output: int}",
        |site| component_facts(site.dtype(1), Dim::unknown()),
        eval,
    );
}

/// The row of each value, and the number of rows unless the values are one vector.
fn rows(call: &Call, values: &Tensor) -> Result<(Vec<i64>, Option<usize>)> {
    if call.has(2) {
        let splits =
            checked_splits(call.indices(2)?.as_slice::<i64>()?, values.len()).map_err(of_text)?;
        let each =
            splits.windows(2).zip(0..).flat_map(|(ends, row)| (ends[0]..ends[1]).map(move |_| row));
        return Ok((each.collect(), Some(splits.len() - 1)));
    }
    let sparse = call.has(3).then(|| sparse_input(call, [3, 0, 4])).transpose()?;
    match (sparse.as_ref().map_or(values.shape(), |sparse| sparse.shape()), &sparse) {
        ([_], _) => Ok((vec![0; values.len()], None)),
        (&[rows, _], Some(sparse)) => {
            Ok((sparse.coordinates().map(|index| index[0]).collect(), Some(rows)))
        }
        (&[rows, width], None) => {
            Ok(((0..values.len()).map(|at| (at / width) as i64).collect(), Some(rows)))
        }
        (shape, _) => Err(invalid!("the values must have rank 1 or 2, found shape {shape:?}")),
    }
}

fn eval(call: &mut Call) -> Result<[Tensor; 3]> {
    let (values, dtype) = (call.indices(0)?, Types::Numbers.check(call, 1)?);
    let weights = call.tensor(1)?.cast(widened(dtype), call.memory())?;
    ensure!(
        weights.is_empty() || weights.shape() == values.shape(),
        "weights of shape {:?} do not fit values of shape {:?}",
        weights.shape(),
        values.shape()
    );
    call.memory().check(values.len(), 10 * size_of::<i64>())?;
    let ((row_ids, row_count), values) = (rows(call, &values)?, values.as_slice::<i64>()?);
    ensure!(
        values.iter().all(|value| (0..i64::MAX).contains(value)),
        "only numbers from 0 on can be counted"
    );
    let (least, most) = (call.attr::<i64>("minlength"), call.attr::<i64>("maxlength"));
    let is_binary = call.attr::<bool>("binary_output");
    let (places, counts) = with_number!(weights.dtype(), T => {
        let (weights, mut counts) = (weights.as_slice::<T>()?, BTreeMap::new());
        for at in (0..values.len()).filter(|&at| most < 0 || values[at] < most) {
            let count = counts.entry([row_ids[at], values[at]]).or_insert(T::ZERO);
            *count = if is_binary { T::ONE } else { count.add(weights.get(at).copied().unwrap_or(T::ONE)) };
        }
        let (places, counts): (Vec<_>, Vec<T>) = counts.into_iter().unzip();
        (places, Tensor::vector(counts))
    });
    let width = if most < 0 {
        places.iter().map(|[_, value]| value + 1).fold(least.max(1), i64::max)
    } else {
        most
    };
    let shape: Vec<usize> = row_count.into_iter().chain([width.to_size()]).collect();
    let indices = places.iter().flat_map(|place| &place[2 - shape.len()..]).copied().collect();
    let indices = Tensor::from_vec([places.len(), shape.len()], indices)?;
    Ok([indices, convert(call, counts, dtype)?, shape_tensor(&shape)])
}
