//! The bytes behind a tensor.

use crate::block::Block;
use crate::memory::Charge;
use crate::{Element, Memory, Result};

/// Shapes and scalars are most of a graph's values; this many bytes need no block of their own.
pub(crate) const INLINE_BYTES: usize = 64;

/// A block that goes back to its [`Memory`] when dropped.
pub(crate) struct Lease {
    block: Block,
    memory: Memory,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.memory.give_back(std::mem::take(&mut self.block));
    }
}

pub(crate) trait Elements: Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: Element> Elements for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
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
        Ok(BufferMut::Leased(Lease { block: memory.take(len)?, memory: memory.clone() }))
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
    /// A caller's vector, taken over without a copy.
    Adopted(Box<dyn Elements>, Option<Charge>),
}

impl Buffer {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Buffer::Own(buffer) => buffer.bytes(),
            Buffer::Adopted(elements, _) => elements.bytes(),
        }
    }
}
