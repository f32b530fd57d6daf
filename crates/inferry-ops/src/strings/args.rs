//! Between tensors and the text crate's arguments and results.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Memory, Shape, Strings, Tensor};
use inferry_text::TextError;
use smallvec::smallvec;

use crate::args::broadcast_strides;
use crate::error::{ensure, invalid};
use crate::index::gather_runs;
use crate::{Call, OpError, Result, Site};

impl From<TextError> for OpError {
    fn from(error: TextError) -> OpError {
        match error {
            TextError::Memory(error) => error.into(),
            other => invalid!("{other}"),
        }
    }
}

/// An input that holds one string.
pub(crate) fn single_string<'a>(call: &'a Call, index: usize) -> Result<&'a [u8]> {
    let tensor = call.tensor(index)?;
    ensure!(
        tensor.len() == 1,
        "{} must hold one string, found shape {:?}",
        call.name(index),
        tensor.shape()
    );
    Ok(&tensor.as_strings()?[0])
}

/// An input of rank 1.
pub(super) fn vector<'a>(call: &'a Call, index: usize) -> Result<&'a Tensor> {
    let tensor = call.tensor(index)?;
    ensure!(
        tensor.rank() == 1,
        "{} must have rank 1, found shape {:?}",
        call.name(index),
        tensor.shape()
    );
    Ok(tensor)
}

/// The strings of the first input.
pub(super) fn strings<'a>(call: &'a Call) -> Result<&'a Strings> {
    Ok(call.tensor(0)?.as_strings()?)
}

/// One string for each element of the first input, in its shape.
pub(super) fn like_input(call: &Call, strings: Strings) -> Result<Tensor> {
    Ok(Tensor::from(strings).reshape(call.tensor(0)?.shape())?)
}

/// The shape rule of an op that gives an element of this type for each of its first input's.
pub(super) fn each_gives(dtype: DType) -> impl Fn(&Site) -> Fact {
    move |site| Fact::partial(dtype, site.shape(0).map(<[Dim]>::to_vec))
}

/// Row splits as a vector of int32 or int64.
pub(super) fn splits_tensor(memory: &Memory, splits: &[usize], dtype: DType) -> Result<Tensor> {
    let last = splits.last().copied().unwrap_or(0);
    ensure!(
        matches!(dtype, DType::I32 | DType::I64),
        "splits must be int32 or int64, found {dtype}"
    );
    ensure!(dtype == DType::I64 || i32::try_from(last).is_ok(), "{last} values need int64 splits");
    let wide = memory.build([splits.len()], |out: &mut [i64]| {
        out.iter_mut().zip(splits).for_each(|(out, &split)| *out = split as i64);
    })?;
    Ok(wide.cast(dtype, memory)?)
}

/// The indices, values and shape of the sparse matrix that has each row's values at its start.
pub(super) fn sparse_rows(
    memory: &Memory,
    values: Tensor,
    splits: &[usize],
) -> Result<[Tensor; 3]> {
    let mut longest = 0;
    let indices = memory.build([values.len(), 2], |out: &mut [i64]| {
        let pairs = out.as_chunks_mut().0;
        for (bounds, row) in splits.windows(2).zip(0..) {
            longest = longest.max(bounds[1] - bounds[0]);
            for (pair, column) in pairs[bounds[0]..bounds[1]].iter_mut().zip(0..) {
                *pair = [row, column];
            }
        }
    })?;
    Ok([indices, values, Tensor::vector([splits.len() as i64 - 1, longest as i64])])
}

/// What is known of the result of [`sparse_rows`].
pub(super) fn sparse_facts(dtype: DType) -> [Fact; 3] {
    let count = Dim::unknown();
    [
        Fact::tensor(DType::I64, [count.clone(), Dim::of(2)]),
        Fact::tensor(dtype, [count]),
        Fact::tensor(DType::I64, [Dim::of(2)]),
    ]
}

/// A tensor repeated to fill `shape`, which it must broadcast to.
pub(super) fn broadcast(memory: &Memory, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if tensor.shape() == shape {
        return Ok(tensor.clone());
    }
    strided(memory, tensor, shape, &broadcast_strides(tensor.shape(), shape.len()))
}

/// The tensor of `shape` that reads `source` with these strides.
pub(super) fn strided(
    memory: &Memory,
    source: &Tensor,
    shape: &[usize],
    strides: &[usize],
) -> Result<Tensor> {
    let (mut position, mut next): (Shape, usize) = (smallvec![0; shape.len()], 0);
    gather_runs(memory, source, shape, 1, || {
        let found = next;
        for axis in (0..shape.len()).rev() {
            position[axis] += 1;
            next += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            next -= std::mem::take(&mut position[axis]) * strides[axis];
        }
        Ok(found)
    })
}
