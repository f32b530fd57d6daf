//! Batches that keep their samples' lengths, with no padding.

use std::ops::Range;

use inferry_tensor::{Memory, RaggedTensor, Tensor};

use crate::agreement::{check_samples, sample_count};
use crate::error::{BatchError, Result};
use crate::stack::rows;
use crate::{Batchifier, Split};

/// Lays each array of the samples end to end in a [`RaggedTensor`]. They may differ in their first
/// dimension.
///
/// ```
/// use inferry_batch::{Batchifier, RaggedBatchifier};
/// use inferry_tensor::Tensor;
///
/// let samples = [vec![Tensor::from_strings(["a", "b"])], vec![Tensor::from_strings(["c"])]];
/// let batch = RaggedBatchifier::default().batchify(&samples)?;
/// assert_eq!(batch[0].values(), &Tensor::from_strings(["a", "b", "c"]));
/// assert_eq!(batch[0].splits(0), [0, 2, 3]);
/// # Ok::<(), inferry_batch::BatchError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct RaggedBatchifier {
    memory: Memory,
}

impl RaggedBatchifier {
    /// One that allocates from `memory`, and not from a budget of its own.
    pub fn with_memory(memory: Memory) -> RaggedBatchifier {
        RaggedBatchifier { memory }
    }
}

impl Batchifier<RaggedTensor> for RaggedBatchifier {
    fn batchify(&self, samples: &[Vec<Tensor>]) -> Result<Vec<RaggedTensor>> {
        let first = check_samples(samples, |_, dim| dim == 0)?;
        if let Some(array) = first.iter().position(|array| array.rank() == 0) {
            return Err(BatchError::Malformed(format!(
                "array {array} of the samples is a scalar; a ragged batch needs rank 1 or more"
            )));
        }
        let join = |array: usize| {
            let rows: Vec<Tensor> = samples.iter().map(|sample| sample[array].clone()).collect();
            Ok(RaggedTensor::from_rows(&rows, &self.memory)?)
        };
        (0..first.len()).map(join).collect()
    }

    fn unbatchify(&self, batch: &[RaggedTensor]) -> Result<Vec<Vec<Tensor>>> {
        let mut samples = vec![Vec::new(); ragged_sample_count(batch)?];
        for array in batch {
            samples.iter_mut().zip(array.rows()).for_each(|(sample, row)| sample.push(row));
        }
        Ok(samples)
    }

    fn split(&self, batch: &[RaggedTensor], split: Split) -> Result<Vec<Vec<RaggedTensor>>> {
        let parts = split.ranges(ragged_sample_count(batch)?)?;
        parts.map(|part| batch.iter().map(|array| slice(array, part.clone())).collect()).collect()
    }
}

fn ragged_sample_count(batch: &[RaggedTensor]) -> Result<usize> {
    if let Some(array) = batch.iter().position(|array| array.ragged_rank() != 1) {
        let found = batch[array].ragged_rank();
        return Err(BatchError::Malformed(format!(
            "array {array} of the batch has {found} ragged dimensions, expected 1"
        )));
    }
    sample_count(batch.iter().map(|array| Some(array.row_count())))
}

fn slice(array: &RaggedTensor, samples: Range<usize>) -> Result<RaggedTensor> {
    let splits = array.splits(0);
    let (start, end) = (splits[samples.start], splits[samples.end]);
    let own: Vec<i64> = splits[samples.start..=samples.end].iter().map(|at| at - start).collect();
    let values = rows(array.values(), start as usize..end as usize)?;
    Ok(RaggedTensor::new(values, [Tensor::vector(own)])?)
}
