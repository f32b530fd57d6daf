//! Runs trained models on the CPU, in pure Rust.
//!
//! This crate only gathers the others under one name; it has no logic of its own.
//!
//! ```
//! use inferry::ndarray::{ArrayView2, array};
//! use inferry::Model;
//!
//! let model = Model::load("examples/models/affine.onnx")?;
//! let outputs = model.run([("x", array![[1f32, 2.0]])])?;
//! let y: ArrayView2<f32> = outputs["y"].view()?;
//! assert_eq!(y, array![[7.5, 9.5]]);
//! # Ok::<(), inferry::Error>(())
//! ```
//!
//! | feature | adds | needs a C compiler |
//! | --- | --- | --- |
//! | `onnx` (default) | ONNX models, and `onnx` for their `.pb` values | no |
//! | `tensorflow` (default) | GraphDefs and SavedModels | no |
//! | `checkpoint` | transformers' checkpoints: `config.json` and safetensors | no |
//! | `pipeline` | `pipeline`: from text to embeddings, labels and rankings | no |
//! | `generate` | `generate`: text from language models | no |
//! | `hub` | `pipeline::Hub`: models from the Hugging Face Hub | yes |
//! | `npy` | `tensor::npy`: NumPy's files | yes |
//!
//! With no feature at all it loads `.inferry` files. Any importer brings `rules`, its tables.

#[cfg(all(doctest, feature = "generate", feature = "pipeline", feature = "tensorflow"))]
mod manual;

pub use inferry_batch as batch;
#[cfg(feature = "generate")]
pub use inferry_generate as generate;
pub use inferry_ir::{ErrorKind, Origin, Value, ValueType};
#[cfg(feature = "checkpoint")]
pub use inferry_model::checkpoint;
#[cfg(feature = "onnx")]
pub use inferry_model::onnx;
pub use inferry_model::{
    Cache, Decoder, Error, Feed, Format, Input, Interrupt, Metadata, Model, ModelBuilder,
    NodeProfile, Outputs, Port, Profile, ProfileEntry, RunOptions, SignatureSummary, Summary,
    ThreadPool, Weights, inputs,
};
#[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
pub use inferry_model::{ImportError, rules};
#[cfg(feature = "pipeline")]
pub use inferry_pipeline as pipeline;
pub use inferry_tensor::{DType, Memory, Tensor, TensorError};
pub use inferry_text as text;
pub use ndarray;

/// The result of loading or running a model or a pipeline.
pub type Result<T> = std::result::Result<T, Error>;

/// Graphs, and what is known of their values before a run.
pub mod ir {
    pub use inferry_ir::{
        Attr, AttrKind, Attrs, Dim, FILE_MAGIC, Fact, Graph, List, Map, Node, Output, Program,
        ValueId, ValueInfo,
    };
}

/// What an op of your own is written with.
pub mod ops {
    pub use inferry_ops::{
        Attributes, Call, Facts, FromAttr, InputBounds, Op, OpDef, OutputAxis, Outputs, Reads,
        Registry, Result, Site,
    };
}

/// Element types, and tensors of other kinds.
pub mod tensor {
    #[cfg(feature = "npy")]
    pub use inferry_tensor::npy;
    pub use inferry_tensor::{
        Appender, Complex32, Complex64, DType, Element, Memory, RaggedTensor, Shape, SparseTensor,
        Strings, Tensor, TensorMut, bf16, element_count, f16,
    };
}
