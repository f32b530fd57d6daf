//! Runs trained models on the CPU, in pure Rust.
//!
//! This crate only gathers the others under one name; it has no logic of its own.
//!
//! ```
//! use inferry::ndarray::{ArrayView2, array};
//! use inferry::{Model, Tensor};
//!
//! let model = Model::load("examples/models/affine.onnx")?;
//! let outputs = model.run([("x", Tensor::from_vec([1, 2], vec![1f32, 2.0])?)])?;
//! let y: ArrayView2<f32> = outputs["y"].view()?;
//! assert_eq!(y, array![[7.5, 9.5]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | feature | adds | needs a C compiler |
//! | --- | --- | --- |
//! | `onnx` (default) | ONNX models, and `onnx` for their `.pb` values | no |
//! | `tensorflow` (default) | GraphDefs and SavedModels | no |
//! | `pipeline` | `pipeline`: from text to embeddings, labels and rankings | no |
//! | `hub` | `pipeline::Hub`: models from the Hugging Face Hub | yes |
//! | `npy` | `tensor::npy`: NumPy's files | yes |
//!
//! With no feature at all it loads `.inferry` files. Either importer brings `rules`, its tables.

#[cfg(all(doctest, feature = "pipeline", feature = "tensorflow"))]
mod manual;

pub use inferry_batch as batch;
pub use inferry_ir as ir;
pub use inferry_ir::{ErrorKind, Value, ValueType};
pub use inferry_model as model;
#[cfg(feature = "onnx")]
pub use inferry_model::onnx;
pub use inferry_model::{Error, Model, ModelBuilder, Outputs, Port, RunOptions};
#[cfg(any(feature = "onnx", feature = "tensorflow"))]
pub use inferry_model::{ImportError, rules};
pub use inferry_ops as ops;
#[cfg(feature = "pipeline")]
pub use inferry_pipeline as pipeline;
pub use inferry_tensor as tensor;
pub use inferry_tensor::{DType, Tensor, TensorError};
pub use inferry_text as text;
pub use ndarray;
