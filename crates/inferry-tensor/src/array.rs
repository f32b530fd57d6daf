//! Views and conversions for `ndarray`.

use ndarray::{Array, ArrayView, Dimension, IxDyn};

use crate::{Element, Result, Tensor, TensorError};

impl Tensor {
    /// A view of the elements as an `ndarray` of rank `D`. Nothing is copied.
    pub fn view<T: Element, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        ArrayView::from_shape(IxDyn(self.shape()), self.as_slice()?)
            .and_then(ArrayView::into_dimensionality)
            .map_err(|_| TensorError::Rank {
                expected: D::NDIM.unwrap_or(self.rank()),
                shape: self.shape().into(),
            })
    }

    /// The elements as an `ndarray` of rank `D`, copied as [`into_vec`](Self::into_vec) says.
    pub fn into_array<T: Element, D: Dimension>(self) -> Result<Array<T, D>> {
        let shape = self.view::<T, D>()?.raw_dim();
        Ok(Array::from_shape_vec(shape, self.into_vec()?).expect("the view had this shape"))
    }
}

impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = TensorError;

    /// Takes over the array's elements, copying them only if they are not in row-major order.
    fn try_from(array: Array<T, D>) -> Result<Tensor> {
        if !array.is_standard_layout() {
            return array.view().try_into();
        }
        let shape = array.raw_dim();
        let (elements, start) = array.into_raw_vec_and_offset();
        Tensor::vector(elements).part(start.unwrap_or(0), shape.as_array_view().to_vec())
    }
}

impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = TensorError;

    /// Copies the view's elements.
    fn try_from(view: ArrayView<'_, T, D>) -> Result<Tensor> {
        Tensor::from_vec(view.shape(), view.iter().copied().collect())
    }
}
