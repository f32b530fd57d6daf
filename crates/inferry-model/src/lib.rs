//! [`Model`]: load a file, prepare it once, and run it from any number of threads.
//!
//! This crate knows nothing of tokenisers, text pipelines or servers.
//!
//! ```
//! use inferry_model::Model;
//! use inferry_tensor::Tensor;
//!
//! let model = Model::load("tests/models/affine.onnx")?;
//! let outputs = model.run([("x", Tensor::from_vec([1, 2], vec![1.0f32, 2.0])?)])?;
//! assert_eq!(outputs["y"].tensor()?.as_slice::<f32>()?, [7.5, 9.5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod convert;
mod dims;
mod error;
mod files;
mod format;
mod input;
mod model;
mod outputs;
mod padding;
mod reader;
mod select;
mod stopwatch;
mod summary;

pub use builder::ModelBuilder;
pub use format::Format;
#[cfg(feature = "checkpoint")]
pub use inferry_import::checkpoint;
#[cfg(feature = "onnx")]
pub use inferry_import::onnx;
#[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
pub use inferry_import::{ImportError, rules};
pub use inferry_ir::{Error, Metadata};
pub use inferry_kernels::ThreadPool;
pub use inferry_runtime::{
    Cache, Decoder, Feed, Interrupt, NodeProfile, Port, Profile, ProfileEntry, RunOptions, Weights,
};
pub use input::Input;
pub use model::Model;
pub use outputs::Outputs;
pub use summary::{SignatureSummary, Summary};

type Result<T> = std::result::Result<T, Error>;
