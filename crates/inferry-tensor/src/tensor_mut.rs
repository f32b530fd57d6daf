//! A tensor that is still being written.

use crate::buffer::{Buffer, BufferMut};
use crate::element::make_boolean;
use crate::{DType, Element, Memory, Result, Shape, Tensor, TensorError, element_count};

/// A tensor of fixed-size elements with one owner, who fills it and then calls
/// [`finish`](Self::finish).
///
/// ```
/// use inferry_tensor::{DType, Memory};
///
/// let mut squares = Memory::default().uninit(DType::I64, [3])?;
/// squares.as_mut_slice()?.copy_from_slice(&[1i64, 4, 9]);
/// assert_eq!(squares.finish().as_slice::<i64>()?, [1, 4, 9]);
/// # Ok::<(), inferry_tensor::TensorError>(())
/// ```
pub struct TensorMut {
    dtype: DType,
    shape: Shape,
    buffer: BufferMut,
}

impl TensorMut {
    pub(crate) fn from_buffer(dtype: DType, shape: Shape, buffer: BufferMut) -> TensorMut {
        TensorMut { dtype, shape, buffer }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in row-major order.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        if self.dtype != T::DTYPE {
            return Err(TensorError::Type { expected: T::DTYPE, found: self.dtype });
        }
        Ok(T::from_bytes_mut(self.as_bytes_mut()))
    }

    /// The elements' bytes in the machine's byte order.
    #[inline]
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        let len = self.shape.iter().product::<usize>() * self.dtype.size();
        &mut self.buffer.bytes_mut()[..len]
    }

    /// The same bytes as a vector of another type of number, less any that fill no element.
    pub fn into_vector_of<T: Element>(mut self) -> TensorMut {
        let len = self.as_bytes_mut().len() / T::DTYPE.size();
        TensorMut::from_buffer(T::DTYPE, Shape::from_slice(&[len]), self.buffer)
    }

    /// Ends the writing.
    pub fn finish(mut self) -> Tensor {
        if self.dtype == DType::Bool {
            make_boolean(self.as_bytes_mut());
        }
        let bytes = self.as_bytes_mut().len();
        Tensor::from_buffer(self.dtype, self.shape, Buffer::Own(self.buffer), bytes)
    }
}

impl Memory {
    /// A tensor whose elements are left over from earlier use, so each one must be written.
    pub fn uninit(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<TensorMut> {
        self.allocate(dtype, shape.as_ref())
    }

    /// A tensor whose bytes are all zero.
    pub fn zeroed(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<TensorMut> {
        let mut tensor = self.uninit(dtype, shape)?;
        tensor.as_bytes_mut().fill(0);
        Ok(tensor)
    }

    /// A tensor whose elements `fill` writes, each of them.
    pub fn build<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<Tensor> {
        let mut tensor = self.uninit(T::DTYPE, shape)?;
        fill(tensor.as_mut_slice()?);
        Ok(tensor.finish())
    }

    /// Makes `tensor` writable, copying its elements only if they are shared.
    pub fn make_mut(&self, tensor: Tensor) -> Result<TensorMut> {
        tensor.try_into_mut().or_else(|shared| {
            let mut copy = self.uninit(shared.dtype(), shared.shape())?;
            copy.as_bytes_mut().copy_from_slice(shared.as_bytes()?);
            Ok(copy)
        })
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<TensorMut> {
        if dtype == DType::String {
            return Err(TensorError::Unsized);
        }
        let buffer = BufferMut::new(self, element_count(shape)? * dtype.size())?;
        Ok(TensorMut { dtype, shape: shape.into(), buffer })
    }
}
