//! Checks that samples agree with each other, and that a batch's arrays do.

use inferry_tensor::Tensor;

use crate::error::{BatchError, Result};

/// The first sample, once the others are seen to match it in all but the dimensions for which
/// `may_vary(array, dim)` holds.
pub(crate) fn check_samples(
    samples: &[Vec<Tensor>],
    may_vary: impl Fn(usize, usize) -> bool,
) -> Result<&[Tensor]> {
    let first = samples.first().ok_or(BatchError::Empty)?;
    for (sample, arrays) in samples.iter().enumerate().skip(1) {
        if arrays.len() != first.len() {
            let (found, expected) = (arrays.len(), first.len());
            return Err(BatchError::ArrayCount { sample, found, expected });
        }
        for (array, (own, model)) in arrays.iter().zip(first).enumerate() {
            if own.dtype() != model.dtype() {
                let (found, expected) = (own.dtype(), model.dtype());
                return Err(BatchError::Type { sample, array, found, expected });
            }
            let fits = |dim: usize| own.shape()[dim] == model.shape()[dim] || may_vary(array, dim);
            if own.rank() != model.rank() || !(0..own.rank()).all(fits) {
                let (found, expected) = (own.shape().into(), model.shape().into());
                return Err(BatchError::Shape { sample, array, found, expected });
            }
        }
    }
    if first.is_empty() { Err(BatchError::Empty) } else { Ok(first) }
}

/// The number of samples in a batch, from each array's own count; a scalar has none.
pub(crate) fn sample_count(counts: impl Iterator<Item = Option<usize>>) -> Result<usize> {
    let mut first = None;
    for (array, count) in counts.enumerate() {
        let count = count.ok_or_else(|| {
            BatchError::Malformed(format!(
                "array {array} of the batch is a scalar; its first dimension must count the samples"
            ))
        })?;
        let expected = *first.get_or_insert(count);
        if count != expected {
            return Err(BatchError::Malformed(format!(
                "array {array} of the batch holds {count} samples, but array 0 holds {expected}"
            )));
        }
    }
    first.filter(|&count| count > 0).ok_or(BatchError::Empty)
}
