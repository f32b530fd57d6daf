//! How one dimension of one array is padded.

use std::ops::Range;
use std::sync::Arc;

use inferry_tensor::{DType, Element, Tensor, TensorError};

use super::fill::Fill;
use crate::error::{BatchError, Result};

/// How to pad one dimension of one array: by default with zeros or empty strings, on the right, to
/// the batch's longest.
#[derive(Clone, Debug)]
#[must_use]
pub struct Pad {
    pub(super) array: usize,
    pub(super) dim: usize,
    pub(super) fill: Fill,
    pub(super) mask: Option<DType>,
    size: Option<usize>,
    multiple: usize,
    left: bool,
}

impl Pad {
    /// Pads this array of each sample, along its first dimension unless [`along`](Self::along) says
    /// otherwise.
    pub fn array(array: usize) -> Pad {
        Pad { array, dim: 0, fill: Fill::Zero, mask: None, size: None, multiple: 1, left: false }
    }

    /// The dimension to pad, counted within the sample.
    pub fn along(self, dim: usize) -> Pad {
        Pad { dim, ..self }
    }

    /// Pads with a number or a boolean, which the array's type must hold exactly.
    pub fn with_value(self, value: impl Element) -> Pad {
        self.with_tensor(Tensor::scalar(value))
    }

    /// Pads with a string.
    pub fn with_string(self, string: impl AsRef<[u8]>) -> Pad {
        self.with_tensor(Tensor::scalar_string(string))
    }

    /// Pads with a tensor, such as 1 x C for samples of T x C.
    ///
    /// Along the padded dimension it repeats from the start of each gap, and is cut at the gap's
    /// end. Along the others it broadcasts to the batch, by NumPy's rules. So N x 1 x C gives each
    /// sample of a batch of N x T x C its own padding.
    pub fn with_tensor(self, tensor: Tensor) -> Pad {
        Pad { fill: Fill::Tensor(tensor), ..self }
    }

    /// Pads with [a tensor](Self::with_tensor) that `supplier` makes once for each batch, given the
    /// array's type and the shape of a padded sample.
    pub fn with_supplier(
        self,
        supplier: impl Fn(DType, &[usize]) -> std::result::Result<Tensor, TensorError>
        + Send
        + Sync
        + 'static,
    ) -> Pad {
        self.with_batch_supplier(move |dtype, batch| supplier(dtype, &batch[1..]))
    }

    /// [`with_supplier`](Self::with_supplier), where the shape is the whole batch's.
    pub fn with_batch_supplier(
        self,
        supplier: impl Fn(DType, &[usize]) -> std::result::Result<Tensor, TensorError>
        + Send
        + Sync
        + 'static,
    ) -> Pad {
        Pad { fill: Fill::Supplier(Arc::new(supplier)), ..self }
    }

    /// Pads to a fixed size. A longer sample is an error; nothing is ever cut.
    pub fn to_size(self, size: usize) -> Pad {
        Pad { size: Some(size), ..self }
    }

    /// Rounds the batch's longest up to a multiple.
    pub fn to_multiple_of(self, multiple: usize) -> Pad {
        Pad { multiple, ..self }
    }

    /// Puts the padding before the sample's own elements.
    pub fn on_left(self) -> Pad {
        Pad { left: true, ..self }
    }

    /// Adds a mask of samples x padded size to the batch: 1 for the sample's own positions, and 0
    /// for padding.
    pub fn with_mask(self, dtype: DType) -> Pad {
        Pad { mask: Some(dtype), ..self }
    }

    pub(super) fn error(&self, reason: impl Into<String>) -> BatchError {
        BatchError::Pad { array: self.array, dim: self.dim, reason: reason.into() }
    }

    pub(super) fn check_settings(&self) -> Result<()> {
        match (self.size, self.multiple) {
            (_, 0) => Err(self.error("the multiple must be 1 or more")),
            (Some(size), multiple) if size % multiple != 0 => {
                Err(self.error(format!("the size {size} is not a multiple of {multiple}")))
            }
            _ => Ok(()),
        }
    }

    /// A sample's length along the padded dimension.
    pub(super) fn length_in(&self, sample: &[Tensor]) -> Result<usize> {
        let Some(shape) = sample.get(self.array).map(Tensor::shape) else {
            return Err(self.error(format!("a sample has only {} arrays", sample.len())));
        };
        let missing = || self.error(format!("in a sample it has shape {shape:?}"));
        shape.get(self.dim).copied().ok_or_else(missing)
    }

    /// The size to which samples of these lengths are padded.
    pub(super) fn padded_size(&self, lengths: &[usize]) -> Result<usize> {
        let Some(size) = self.size else {
            let longest = lengths.iter().copied().max().unwrap_or(0);
            // Where this saturates, the allocation refuses the shape.
            return Ok(longest.div_ceil(self.multiple).saturating_mul(self.multiple));
        };
        match lengths.iter().position(|&length| length > size) {
            Some(sample) => {
                let (array, dim, length) = (self.array, self.dim, lengths[sample]);
                Err(BatchError::TooLong { sample, array, dim, length, size })
            }
            None => Ok(size),
        }
    }

    /// Where a sample of `length` lies within `size`.
    pub(super) fn place(&self, length: usize, size: usize) -> Range<usize> {
        if self.left { size - length..size } else { 0..length }
    }
}
