//! Cutting tensors along their first dimension, and joining them again.

use std::ops::Range;

use inferry::Tensor;
use inferry::tensor::{Appender, Memory};

use super::Named;
use crate::refusal::{Cause, Refusal, Result};

/// The first dimension, if all inputs have the same and none is empty.
pub(super) fn count(inputs: &[Named]) -> Option<usize> {
    let rows = *inputs.first()?.1.shape().first()?;
    let fits = |(_, tensor): &Named| tensor.shape().first() == Some(&rows) && !tensor.is_empty();
    inputs.iter().all(fits).then_some(rows)
}

/// Some `rows` of a tensor that must have `all` of them.
pub(super) fn cut(whole: &Tensor, rows: Range<usize>, all: usize) -> Result<Tensor> {
    let mut shape = whole.shape().to_vec();
    *shape.first_mut().filter(|first| **first == all).ok_or_else(without_rows)? = rows.len();
    Ok(whole.part(rows.start * (whole.len() / all), shape)?)
}

/// The parts one after the other, which must come to `all` rows.
pub(super) fn join(parts: &[Tensor], all: usize, memory: &Memory) -> Result<Tensor> {
    let row = parts[0].shape().get(1..).ok_or_else(without_rows)?;
    let fits = parts.iter().all(|part| part.shape().get(1..) == Some(row));
    if !fits || parts.iter().map(|part| part.shape()[0]).sum::<usize>() != all {
        return Err(without_rows());
    }
    let mut whole = Appender::new(memory, parts[0].dtype(), [&[all], row].concat())?;
    parts.iter().try_for_each(|part| whole.append(part, 0..part.len()))?;
    Ok(whole.finish()?)
}

fn without_rows() -> Refusal {
    Cause::Internal.because("an output has no row for each input row")
}
