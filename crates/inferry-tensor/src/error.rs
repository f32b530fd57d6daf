//! What can go wrong with a tensor.

use crate::{DType, Shape};

/// A tensor could not be made, read or converted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TensorError {
    /// The elements are not of the type asked for.
    #[error("expected {expected} elements, found {found}")]
    Type {
        /// The type asked for.
        expected: DType,
        /// The tensor's type.
        found: DType,
    },
    /// A shape does not fit the number of elements.
    #[error("shape {shape:?} does not hold {found} elements")]
    Length {
        /// The shape asked for.
        shape: Shape,
        /// The number of elements at hand.
        found: usize,
    },
    /// The tensor has another number of dimensions than asked for.
    #[error("expected rank {expected}, found shape {shape:?}")]
    Rank {
        /// The rank asked for.
        expected: usize,
        /// The tensor's shape.
        shape: Shape,
    },
    /// There is no such conversion.
    #[error("cannot convert {from} elements to {to}")]
    Cast {
        /// The tensor's type.
        from: DType,
        /// The type asked for.
        to: DType,
    },
    /// Raw bytes were asked of strings, which have no fixed size.
    #[error("strings have no fixed size, so this works only on numbers and booleans")]
    Unsized,
    /// The parts of a sparse or ragged tensor do not fit each other, or what was asked of them.
    #[error("{0}")]
    Malformed(String),
    /// The size of a shape overflows the address space.
    #[error("shape {0:?} is too large for any memory")]
    TooLarge(Shape),
    /// An allocation would exceed the limit, or the system refused it.
    #[error(
        "cannot allocate {bytes} bytes: the memory limit is {limit} bytes, of which {used} are in use"
    )]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
        /// The bytes already handed out.
        used: usize,
        /// The limit.
        limit: usize,
    },
}

impl TensorError {
    /// Whether the cause is a lack of memory rather than a wrong argument.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::TooLarge(_) | Self::OutOfMemory { .. })
    }
}

/// A [`TensorError::Malformed`] with this message.
macro_rules! malformed {
    ($($format:tt)*) => { $crate::TensorError::Malformed(format!($($format)*)) };
}

pub(crate) use malformed;
