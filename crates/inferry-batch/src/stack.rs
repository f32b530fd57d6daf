//! Batches of samples that have the same shapes.

use std::ops::Range;

use inferry_tensor::{Appender, Memory, Shape, Tensor};

use crate::agreement::{check_samples, sample_count};
use crate::error::Result;
use crate::{Batchifier, Split};

/// Stacks each array of the samples along a new first dimension. Their shapes must be the same.
///
/// ```
/// use inferry_batch::{Batchifier, StackBatchifier};
/// use inferry_tensor::Tensor;
///
/// let samples = [vec![Tensor::vector([1u8, 2])], vec![Tensor::vector([3u8, 4])]];
/// let batch = StackBatchifier::default().batchify(&samples)?;
/// assert_eq!(batch, [Tensor::from_vec([2, 2], vec![1u8, 2, 3, 4])?]);
/// # Ok::<(), inferry_batch::BatchError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct StackBatchifier {
    memory: Memory,
}

impl StackBatchifier {
    /// One that allocates from `memory`, and not from a budget of its own.
    pub fn with_memory(memory: Memory) -> StackBatchifier {
        StackBatchifier { memory }
    }
}

impl Batchifier for StackBatchifier {
    fn batchify(&self, samples: &[Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let first = check_samples(samples, |_, _| false)?;
        let stack = |(array, model): (usize, &Tensor)| {
            let shape = batch_shape(samples.len(), model.shape());
            let mut out = Appender::new(&self.memory, model.dtype(), shape)?;
            samples.iter().try_for_each(|sample| out.append(&sample[array], 0..model.len()))?;
            Ok(out.finish()?)
        };
        first.iter().enumerate().map(stack).collect()
    }

    fn unbatchify(&self, batch: &[Tensor]) -> Result<Vec<Vec<Tensor>>> {
        unstack(batch, &self.memory)
    }

    fn split(&self, batch: &[Tensor], split: Split) -> Result<Vec<Vec<Tensor>>> {
        split_dense(batch, split, &self.memory)
    }
}

pub(crate) fn batch_shape(samples: usize, sample_shape: &[usize]) -> Shape {
    std::iter::once(samples).chain(sample_shape.iter().copied()).collect()
}

pub(crate) fn dense_sample_count(batch: &[Tensor]) -> Result<usize> {
    sample_count(batch.iter().map(|array| array.shape().first().copied()))
}

pub(crate) fn unstack(batch: &[Tensor], memory: &Memory) -> Result<Vec<Vec<Tensor>>> {
    let samples = dense_sample_count(batch)?;
    // Arrays without elements can claim any number of samples.
    memory.check(samples, size_of_val(batch))?;
    let row = |array: &Tensor, sample: usize| {
        Ok(array.part(sample * (array.len() / samples), &array.shape()[1..])?)
    };
    (0..samples).map(|sample| batch.iter().map(|array| row(array, sample)).collect()).collect()
}

pub(crate) fn split_dense(
    batch: &[Tensor],
    split: Split,
    memory: &Memory,
) -> Result<Vec<Vec<Tensor>>> {
    let parts = split.ranges(dense_sample_count(batch)?)?;
    memory.check(parts.len(), size_of_val(batch))?;
    parts.map(|part| batch.iter().map(|array| rows(array, part.clone())).collect()).collect()
}

/// A range of the first dimension. Only strings are copied.
pub(crate) fn rows(array: &Tensor, range: Range<usize>) -> Result<Tensor> {
    let row_shape = &array.shape()[1..];
    let start = range.start * row_shape.iter().product::<usize>();
    Ok(array.part(start, batch_shape(range.len(), row_shape))?)
}
