//! What can go wrong with a batch.

use inferry_tensor::{DType, TensorError};

pub(crate) type Result<T> = std::result::Result<T, BatchError>;

/// Samples could not be batched, or a batch could not be taken apart. Positions count from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// There are no samples, or they have no arrays.
    #[error("the batch is empty: it needs at least one sample of at least one array")]
    Empty,
    /// A sample has another number of arrays than the first.
    #[error("sample {sample} has {found} arrays, but sample 0 has {expected}")]
    ArrayCount {
        /// The sample's position.
        sample: usize,
        /// Its number of arrays.
        found: usize,
        /// The first sample's.
        expected: usize,
    },
    /// An array has another element type than in the first sample.
    #[error("array {array} of sample {sample} holds {found}, but in sample 0 it holds {expected}")]
    Type {
        /// The sample's position.
        sample: usize,
        /// The array's position in the sample.
        array: usize,
        /// Its type.
        found: DType,
        /// Its type in the first sample.
        expected: DType,
    },
    /// An array differs from the first sample's in rank, or in a dimension that may not vary.
    #[error(
        "array {array} of sample {sample} has shape {found:?}, but in sample 0 it has \
         {expected:?}; only padded or ragged dimensions may differ"
    )]
    Shape {
        /// The sample's position.
        sample: usize,
        /// The array's position in the sample.
        array: usize,
        /// Its shape.
        found: Vec<usize>,
        /// Its shape in the first sample.
        expected: Vec<usize>,
    },
    /// A sample exceeds a fixed padding size.
    #[error(
        "array {array} of sample {sample} has length {length} along dimension {dim}, \
         more than the padding size {size}"
    )]
    TooLong {
        /// The sample's position.
        sample: usize,
        /// The array's position in the sample.
        array: usize,
        /// The padded dimension.
        dim: usize,
        /// The sample's length.
        length: usize,
        /// The padding size.
        size: usize,
    },
    /// A pad contradicts itself or another pad, or does not fit the samples.
    #[error("cannot pad array {array} along dimension {dim}: {reason}")]
    Pad {
        /// The array that the pad names.
        array: usize,
        /// The dimension that it names.
        dim: usize,
        /// What was found, and what would work.
        reason: String,
    },
    /// A valid length does not lie within its padded dimension.
    #[error("sample {sample} has valid length {length} for pad {pad}, expected 0 to {size}")]
    ValidLength {
        /// The sample's position.
        sample: usize,
        /// The pad's position among the pads.
        pad: usize,
        /// The stated length.
        length: i64,
        /// The size of the padded dimension.
        size: usize,
    },
    /// A batch cannot be split as asked.
    #[error("cannot split {samples} samples evenly into {parts} parts")]
    Split {
        /// The samples in the batch.
        samples: usize,
        /// The parts asked for.
        parts: usize,
    },
    /// The arrays do not have the form that this kind of batch has.
    #[error("{0}")]
    Malformed(String),
    /// A tensor could not be made, as when the memory limit is reached.
    #[error(transparent)]
    Tensor(#[from] TensorError),
}
