//! What every way of batching offers.

use std::ops::Range;

use inferry_tensor::Tensor;

use crate::error::{BatchError, Result};

/// Joins samples into a batch, and takes batches apart.
///
/// A sample is a list of arrays, such as token ids and a label. A batch is a list of `Array`s whose
/// first dimension counts the samples. Inputs are never changed.
pub trait Batchifier<Array = Tensor> {
    /// Joins one or more samples, which agree in their number of arrays and in their types.
    fn batchify(&self, samples: &[Vec<Tensor>]) -> Result<Vec<Array>>;

    /// The samples of a batch. They may share its storage.
    fn unbatchify(&self, batch: &[Array]) -> Result<Vec<Vec<Tensor>>>;

    /// Divides a batch into smaller ones of the same form, keeping the samples' order.
    fn split(&self, batch: &[Array], split: Split) -> Result<Vec<Vec<Array>>>;
}

/// How to divide a batch. No part is empty, so there are never more parts than samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// This many parts of one size; an error if the samples do not divide.
    Even(usize),
    /// This many parts whose sizes differ by at most one, the larger ones first.
    Uneven(usize),
}

impl Split {
    /// The samples of each part.
    pub(crate) fn ranges(
        self,
        samples: usize,
    ) -> Result<impl ExactSizeIterator<Item = Range<usize>>> {
        let (Split::Even(asked) | Split::Uneven(asked)) = self;
        let parts = asked.min(samples);
        let (size, extra) = (samples / parts.max(1), samples % parts.max(1));
        if asked == 0 || (extra > 0 && matches!(self, Split::Even(_))) {
            return Err(BatchError::Split { samples, parts: asked });
        }
        let start = move |part: usize| part * size + part.min(extra);
        Ok((0..parts).map(move |part| start(part)..start(part + 1)))
    }
}
