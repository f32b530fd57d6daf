//! Between tensors and the text crate's arguments and results.

use std::ops::Range;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Memory, Strings, Tensor};
use inferry_text::Tokens;

use crate::error::ensure;
use crate::ragged::narrow_splits;
use crate::sparse::component_facts;
use crate::{Call, Result, Site};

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
pub(super) fn splits_tensor(call: &Call, splits: &[usize], dtype: DType) -> Result<Tensor> {
    let wide = call.memory().build([splits.len()], |out: &mut [i64]| {
        out.iter_mut().zip(splits).for_each(|(out, &split)| *out = split as i64);
    })?;
    narrow_splits(call, &wide, dtype)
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
    component_facts(Some(dtype), Dim::of(2))
}

/// The tokens, their starts and ends as `offsets_type`, and int64 row splits.
pub(super) fn token_tensors(
    call: &Call,
    tokens: Tokens,
    offsets_type: DType,
) -> Result<[Tensor; 4]> {
    let Tokens { rows, offsets } = tokens;
    let side = |pick: fn(&Range<usize>) -> usize| {
        let wide = call.memory().build([offsets.len()], |out: &mut [i64]| {
            out.iter_mut().zip(&offsets).for_each(|(out, place)| *out = pick(place) as i64);
        })?;
        Ok::<_, crate::Error>(wide.cast(offsets_type, call.memory())?)
    };
    let splits = splits_tensor(call, &rows.splits, DType::I64)?;
    Ok([rows.values.into(), side(|place| place.start)?, side(|place| place.end)?, splits])
}

/// What is known of the result of [`token_tensors`].
pub(super) fn token_facts(offsets_type: DType) -> [Fact; 4] {
    let count = Dim::unknown();
    let each = |dtype| Fact::tensor(dtype, [count.clone()]);
    let splits = Fact::tensor(DType::I64, [Dim::unknown()]);
    [each(DType::String), each(offsets_type), each(offsets_type), splits]
}
