//! The immutable, shared tensor.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use smallvec::smallvec;

use crate::buffer::{Buffer, BufferMut, Foreign, INLINE_BYTES};
use crate::memory::Charge;
use crate::shape::fitting;
use crate::{DType, Element, Memory, Result, Shape, Strings, TensorError, TensorMut};

/// A dense, row-major array of any element type. Clones share their elements.
///
/// Tensors are equal when their types, shapes and bits are, so NaN equals NaN and 0 differs from -0.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    data: Data,
}

#[derive(Clone)]
enum Data {
    Bytes(Arc<Buffer>, Range<usize>),
    Strings(Arc<StringBuffer>),
}

struct StringBuffer {
    strings: Strings,
    charge: Option<Charge>,
}

impl Tensor {
    /// A tensor that takes over `elements` without copying them.
    pub fn from_vec<T: Element>(shape: impl AsRef<[usize]>, elements: Vec<T>) -> Result<Tensor> {
        Tensor::vector(elements).reshape(shape)
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: impl Into<Vec<T>>) -> Tensor {
        let elements: Vec<T> = elements.into();
        let (shape, bytes) = (smallvec![elements.len()], size_of_val(elements.as_slice()));
        Tensor::from_buffer(
            T::DTYPE,
            shape,
            Buffer::Adopted(Box::new(Foreign(elements, PhantomData::<T>)), None),
            bytes,
        )
    }

    /// A tensor that reads its elements from `owner`, such as a mapped file or an Arrow buffer, and
    /// drops that with its last clone. Nothing is copied.
    pub fn from_owner<T: Element>(
        shape: impl AsRef<[usize]>,
        owner: impl AsRef<[T]> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let (shape, bytes) =
            (fitting(shape.as_ref(), owner.as_ref().len())?, size_of_val(owner.as_ref()));
        let buffer = Buffer::Adopted(Box::new(Foreign(owner, PhantomData::<T>)), None);
        Ok(Tensor::from_buffer(T::DTYPE, shape, buffer, bytes))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(element: T) -> Tensor {
        let mut buffer = BufferMut::Inline([0; _]);
        buffer.bytes_mut()[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&element));
        Tensor::from_buffer(T::DTYPE, Shape::new(), Buffer::Own(buffer), size_of::<T>())
    }

    /// A tensor of rank 1 with these strings.
    pub fn from_strings(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Tensor {
        strings.into_iter().collect::<Strings>().into()
    }

    /// A tensor of rank 0 with this string.
    pub fn scalar_string(string: impl AsRef<[u8]>) -> Tensor {
        Tensor { shape: Shape::new(), ..Tensor::from_strings([string]) }
    }

    pub(crate) fn from_buffer(dtype: DType, shape: Shape, buffer: Buffer, bytes: usize) -> Tensor {
        Tensor::from_shared(dtype, shape, Arc::new(buffer), bytes)
    }

    pub(crate) fn from_shared(
        dtype: DType,
        shape: Shape,
        buffer: Arc<Buffer>,
        bytes: usize,
    ) -> Tensor {
        Tensor { dtype, shape, data: Data::Bytes(buffer, 0..bytes) }
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some dimension is 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The bytes that the elements take in memory.
    pub fn size_in_bytes(&self) -> usize {
        match &self.data {
            Data::Bytes(_, range) => range.len(),
            Data::Strings(buffer) => buffer.strings.size_in_bytes(),
        }
    }

    /// The elements in row-major order.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        Ok(T::from_bytes(self.as_bytes()?))
    }

    /// The elements' bytes in the machine's byte order. Fails for strings.
    #[inline]
    pub fn as_bytes(&self) -> Result<&[u8]> {
        match &self.data {
            Data::Bytes(buffer, range) => Ok(&buffer.bytes()[range.clone()]),
            Data::Strings(_) => Err(TensorError::Unsized),
        }
    }

    /// The elements in row-major order. They are copied, unless this is the only tensor that holds
    /// the whole vector that it was made from.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        self.expect(T::DTYPE)?;
        if let Data::Bytes(buffer, range) = &mut self.data
            && let Some(Buffer::Adopted(elements, _)) = Arc::get_mut(buffer)
            && range.len() == elements.bytes().len()
            && let Some(Foreign(vector, _)) =
                (&mut **elements as &mut dyn Any).downcast_mut::<Foreign<Vec<T>, T>>()
        {
            return Ok(std::mem::take(vector));
        }
        Ok(self.as_slice()?.to_vec())
    }

    /// Whether the elements are a caller's, and are [only lent](crate::Loans).
    pub fn is_borrowed(&self) -> bool {
        matches!(&self.data, Data::Bytes(buffer, _) if matches!(**buffer, Buffer::Borrowed(_)))
    }

    /// The strings in row-major order.
    pub fn as_strings(&self) -> Result<&Strings> {
        match &self.data {
            Data::Strings(buffer) => Ok(&buffer.strings),
            Data::Bytes(..) => {
                Err(TensorError::Type { expected: DType::String, found: self.dtype })
            }
        }
    }

    /// The only element, whatever the rank.
    pub fn item<T: Element>(&self) -> Result<T> {
        match self.as_slice()? {
            [only] => Ok(*only),
            all => Err(TensorError::Length { shape: Shape::new(), found: all.len() }),
        }
    }

    /// Fails unless the elements are of type `dtype`.
    #[inline]
    pub fn expect(&self, dtype: DType) -> Result<()> {
        if self.dtype == dtype {
            Ok(())
        } else {
            Err(TensorError::Type { expected: dtype, found: self.dtype })
        }
    }

    /// The same elements in another shape. Nothing is copied.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let shape = fitting(shape.as_ref(), self.len())?;
        Ok(Tensor { dtype: self.dtype, shape, data: self.data.clone() })
    }

    /// A run of the elements, starting at `start` in row-major order, in the given shape.
    /// Only strings are copied, unless the run is all of them.
    pub fn part(&self, start: usize, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let shape = Shape::from_slice(shape.as_ref());
        let end = start.saturating_add(crate::element_count(&shape)?);
        if end > self.len() {
            return Err(TensorError::Length { shape, found: self.len().saturating_sub(start) });
        }
        let data = match &self.data {
            Data::Bytes(buffer, range) => {
                let at = |index| range.start + index * self.dtype.size();
                Data::Bytes(buffer.clone(), at(start)..at(end))
            }
            Data::Strings(buffer) if end - start == self.len() => Data::Strings(buffer.clone()),
            Data::Strings(buffer) => {
                let mut strings = Strings::new();
                strings.extend_from(&buffer.strings, start..end);
                let memory = buffer.charge.as_ref().map(|charge| &charge.memory);
                let charge =
                    memory.map(|memory| memory.charge(strings.size_in_bytes())).transpose()?;
                Data::Strings(Arc::new(StringBuffer { strings, charge }))
            }
        };
        Ok(Tensor { dtype: self.dtype, shape, data })
    }

    /// Makes strings, or a vector that was taken over, count against `memory` until they are
    /// dropped, and fails if they do not fit. It leaves alone what is shared or counts already.
    #[inline]
    pub fn charge_to(&mut self, memory: &Memory) -> Result<()> {
        let bytes = self.size_in_bytes();
        let charge = match &mut self.data {
            _ if bytes <= INLINE_BYTES => None,
            // Nearly every result is of this kind, and is spared the atomic test for sharing.
            Data::Bytes(buffer, _) if matches!(**buffer, Buffer::Own(_)) => None,
            Data::Bytes(buffer, _) => match Arc::get_mut(buffer) {
                Some(Buffer::Adopted(_, charge)) => Some(charge),
                _ => None,
            },
            Data::Strings(buffer) => Arc::get_mut(buffer).map(|buffer| &mut buffer.charge),
        };
        if let Some(charge @ None) = charge {
            *charge = Some(memory.charge(bytes)?);
        }
        Ok(())
    }

    /// Makes the elements writable without a copy, or gives the tensor back if they are shared.
    pub fn try_into_mut(self) -> std::result::Result<TensorMut, Tensor> {
        let Tensor { dtype, shape, data } = self;
        let data = match data {
            Data::Bytes(buffer, range) if range.start == 0 => match Arc::try_unwrap(buffer) {
                Ok(Buffer::Own(buffer)) => return Ok(TensorMut::from_buffer(dtype, shape, buffer)),
                Ok(adopted) => Data::Bytes(Arc::new(adopted), range),
                Err(shared) => Data::Bytes(shared, range),
            },
            other => other,
        };
        Err(Tensor { dtype, shape, data })
    }
}

impl From<Strings> for Tensor {
    /// A tensor of rank 1.
    fn from(strings: Strings) -> Tensor {
        let shape = smallvec![strings.len()];
        Tensor {
            dtype: DType::String,
            shape,
            data: Data::Strings(Arc::new(StringBuffer { strings, charge: None })),
        }
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        self.dtype == other.dtype
            && self.shape == other.shape
            && self.as_bytes().ok() == other.as_bytes().ok()
            && self.as_strings().ok() == other.as_strings().ok()
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dtype, &self.shape, self.as_bytes().ok(), self.as_strings().ok()).hash(state);
    }
}
