//! Batching for any runtime: stacking and padding samples, grouping them by length, and merging
//! concurrent requests.
//!
//! This crate knows nothing of models or async runtimes.
//!
//! A [`Batchifier`] joins samples into a batch and takes it apart again. A [`Planner`] chooses which
//! items go together, and a [`Batcher`] gathers them from concurrent callers.
//!
//! ```
//! use inferry_batch::tensor::Tensor;
//! use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier};
//!
//! let batchifier = PaddingStackBatchifier::builder()
//!     .pad(Pad::array(0).with_value(-1))
//!     .include_valid_lengths(true)
//!     .build()?;
//! let samples = [vec![Tensor::vector([1i64, 2, 3])], vec![Tensor::vector([4i64])]];
//! let batch = batchifier.batchify(&samples)?;
//! assert_eq!(batch[0], Tensor::from_vec([2, 3], vec![1i64, 2, 3, 4, -1, -1])?);
//! assert_eq!(batch[1], Tensor::vector([3i64, 1]));
//! assert_eq!(batchifier.unbatchify(&batch)?, samples);
//! # Ok::<(), inferry_batch::BatchError>(())
//! ```

mod agreement;
mod batchifier;
mod dynamic;
mod error;
mod padding;
mod planner;
mod ragged;
mod stack;

pub use batchifier::{Batchifier, Split};
pub use dynamic::{Batcher, BatcherBuilder, RequestError, Ticket};
pub use error::BatchError;
pub use inferry_tensor as tensor;
pub use padding::{Pad, PaddingStackBatchifier, PaddingStackBuilder};
pub use planner::Planner;
pub use ragged::RaggedBatchifier;
pub use stack::StackBatchifier;
