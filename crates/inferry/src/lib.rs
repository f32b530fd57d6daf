//! Runs trained models on the CPU, in pure Rust.
//!
//! This crate only gathers the others under one name; it has no logic of its own.
//!
//! ```no_run
//! use inferry::ndarray::ArrayView2;
//! use inferry::{Model, Tensor};
//!
//! let model = Model::load("classifier.onnx")?;
//! let features = Tensor::from_vec([1, 4], vec![5.1f32, 3.5, 1.4, 0.2])?;
//! let outputs = model.run([("features", features)])?;
//! let scores: ArrayView2<f32> = outputs["scores"].view()?;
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
