//! Tensors: element types, shapes, shared storage and `ndarray` views.
//!
//! This crate knows nothing of graphs, protobuf or models.
//!
//! A [`Tensor`] is immutable, contiguous and row-major, so cloning and reshaping copy nothing.
//! Results are written into a [`TensorMut`], which a [`Memory`] hands out after checking its limit.
//! A [`SparseTensor`] or a [`RaggedTensor`] is a few tensors that are checked to fit together.
//!
//! ```
//! use inferry_tensor::Tensor;
//!
//! let tensor = Tensor::from_vec([2, 3], vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! let view: ndarray::ArrayView2<f32> = tensor.view()?;
//! assert_eq!(view[[1, 0]], 4.0);
//! assert_eq!(tensor.reshape([6])?.shape(), [6]);
//! # Ok::<(), inferry_tensor::TensorError>(())
//! ```

mod appender;
mod array;
mod block;
mod buffer;
mod cast;
mod display;
mod dtype;
mod element;
mod error;
mod loan;
mod memory;
mod minifloat;
#[cfg(feature = "npy")]
pub mod npy;
mod ragged;
mod shape;
#[cfg(target_os = "linux")]
mod slab;
mod sparse;
mod strings;
mod tensor;
mod tensor_mut;

pub use appender::Appender;
pub use cast::{CastOptions, ExponentRounding};
pub use dtype::DType;
pub use element::Element;
pub use error::TensorError;
pub use half::{bf16, f16};
pub use loan::{Loans, TensorRef};
pub use memory::{Exemption, Memory};
pub use num_complex::{Complex32, Complex64};
pub use ragged::RaggedTensor;
pub use shape::{Shape, ToSize, element_count, row_major_strides};
pub use sparse::SparseTensor;
pub use strings::Strings;
pub use tensor::Tensor;
pub use tensor_mut::TensorMut;

type Result<T> = std::result::Result<T, TensorError>;
