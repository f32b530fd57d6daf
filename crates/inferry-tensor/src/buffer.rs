//! The bytes behind a tensor.

use std::any::Any;
use std::marker::PhantomData;

use crate::loan::Borrowed;
use crate::memory::{Charge, Lease};
use crate::{Element, Memory, Result};

/// Shapes and scalars are most of a graph's values; this many bytes need no block of their own.
pub(crate) const INLINE_BYTES: usize = 64;

/// Elements that something else has allocated.
pub(crate) trait Elements: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
}

/// An owner of elements of type `T`.
pub(crate) struct Foreign<O, T>(pub(crate) O, pub(crate) PhantomData<T>);

impl<O: AsRef<[T]> + Send + Sync + 'static, T: Element> Elements for Foreign<O, T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.as_ref())
    }
}

/// Storage that can be written. It may be longer than was asked for.
pub(crate) enum BufferMut {
    Inline([u64; INLINE_BYTES / 8]),
    Leased(Lease),
}

impl BufferMut {
    pub(crate) fn new(memory: &Memory, len: usize) -> Result<BufferMut> {
        if len <= INLINE_BYTES {
            return Ok(BufferMut::Inline([0; _]));
        }
        Ok(BufferMut::Leased(memory.take(len)?))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            BufferMut::Inline(words) => bytemuck::cast_slice(words),
            BufferMut::Leased(Lease { block, .. }) => block.bytes(),
        }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            BufferMut::Inline(words) => bytemuck::cast_slice_mut(words),
            BufferMut::Leased(Lease { block, .. }) => block.bytes_mut(),
        }
    }
}

/// Storage that tensors share.
pub(crate) enum Buffer {
    Own(BufferMut),
    /// A caller's buffer, taken over without a copy.
    Adopted(Box<dyn Elements>, Option<Charge>),
    /// A caller's slice. It lives only as long as the [`Loans`](crate::Loans) that hold this.
    Borrowed(Borrowed),
}

impl Buffer {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Buffer::Own(buffer) => buffer.bytes(),
            Buffer::Adopted(elements, _) => elements.bytes(),
            Buffer::Borrowed(slice) => slice.bytes(),
        }
    }
}
