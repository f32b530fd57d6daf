//! From `ndarray` views straight to an `ndarray` batch.

use inferry_tensor::{Element, Loans, Tensor, TensorRef, element_count};
use ndarray::{Array, ArrayView, Dimension};

use super::{PaddingStackBatchifier, layout, pads_of};
use crate::error::Result;

/// A batch, and its valid lengths and masks.
type OwnedBatch<T, D> = (Array<T, D>, Vec<Tensor>);

impl PaddingStackBatchifier {
    /// Pads and stacks samples of one array each. It gives the batch, and then the valid lengths and
    /// masks that were asked for.
    ///
    /// A view in row-major order is copied once, into its place in the batch.
    ///
    /// ```
    /// use inferry_batch::{Pad, PaddingStackBatchifier};
    /// use ndarray::array;
    ///
    /// let batchifier = PaddingStackBatchifier::builder().pad(Pad::array(0)).build()?;
    /// let (long, short) = (array![7i64, 8, 9], array![5i64]);
    /// let (batch, _) = batchifier.batchify_views(&[long.view(), short.view()])?;
    /// assert_eq!(batch, array![[7, 8, 9], [5, 0, 0]]);
    /// # Ok::<(), inferry_batch::BatchError>(())
    /// ```
    pub fn batchify_views<'a, T: Element, D: Dimension>(
        &self,
        samples: &[ArrayView<'a, T, D>],
    ) -> Result<OwnedBatch<T, D::Larger>> {
        Loans::scope(|loans| {
            let lend = |view: &ArrayView<'a, T, D>| match view.to_slice() {
                Some(elements) => Ok(vec![loans.lend(&TensorRef::new(view.shape(), elements)?)]),
                None => Ok(vec![view.view().try_into()?]),
            };
            self.pad_into_array(&samples.iter().map(lend).collect::<Result<Vec<_>>>()?)
        })
    }

    fn pad_into_array<T: Element, D: Dimension>(
        &self,
        samples: &[Vec<Tensor>],
    ) -> Result<OwnedBatch<T, D>> {
        let allocate = |shape: &[usize]| {
            let len = element_count(shape)?;
            self.memory.check(len, size_of::<T>())?;
            Ok(Vec::<T>::with_capacity(len))
        };
        let measured = self.measure(samples)?;
        let pads = pads_of(0, &measured);
        let (elements, shape) = layout::pad_and_stack(samples, 0, &pads, &self.memory, allocate)?;
        Ok((Tensor::from_vec(shape, elements)?.into_array()?, self.lengths_and_masks(&measured)?))
    }
}
