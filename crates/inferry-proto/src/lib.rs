//! Protobuf types for Inferry's IR, its rule tables and the model formats it reads.
//!
//! `cargo xtask codegen` generates them from `proto/`, and each module has a feature of its name.
//! This crate knows nothing of what the messages mean: other crates convert them at their boundary.
//!
//! An ONNX model or a SavedModel that is decoded and encoded again loses nothing, except fields that
//! are newer than these schemas. ONNX's scalars are `Option`s, and each has a method of its name that
//! gives the default for `None`.
//!
//! ```
//! use inferry_proto::{Message, onnx::TensorProto};
//!
//! let tensor = TensorProto { dims: vec![2], float_data: vec![0.5, 1.5], ..Default::default() };
//! assert_eq!(TensorProto::decode(&*tensor.encode_to_vec())?, tensor);
//! # Ok::<(), inferry_proto::DecodeError>(())
//! ```

pub use prost::bytes::Bytes;
pub use prost::{DecodeError, Message};

/// Inferry's models, graphs and nodes: the package `inferry.ir`.
#[cfg(feature = "ir")]
pub use packages::inferry::ir;
/// ONNX's models and values: the package `onnx`.
#[cfg(feature = "onnx")]
pub use packages::onnx;
/// ND4J's tensors, op signatures and rule tables: the package `org.nd4j.ir`.
#[cfg(feature = "nd4j")]
pub use packages::org::nd4j::ir as nd4j;
/// TensorFlow's graphs, SavedModels, checkpoints and examples: the package `tensorflow`.
#[cfg(feature = "tensorflow")]
pub use packages::tensorflow;

/// Nested as the packages are, because generated code reaches other packages by relative paths.
#[allow(missing_docs, clippy::large_enum_variant)]
mod packages {
    #[cfg(feature = "ir")]
    pub(crate) mod inferry {
        pub mod ir {
            include!("generated/inferry.ir.rs");
        }
    }

    #[cfg(feature = "onnx")]
    pub mod onnx {
        include!("generated/onnx.rs");
    }

    #[cfg(feature = "tensorflow")]
    pub mod tensorflow {
        include!("generated/tensorflow.rs");

        /// A `FileDescriptorSet` that describes [`GraphDef`], for parsing its text format.
        pub const GRAPH_SCHEMA: &[u8] = include_bytes!("generated/tensorflow.graph.binpb");
    }

    #[cfg(feature = "nd4j")]
    pub(crate) mod org {
        pub(crate) mod nd4j {
            pub mod ir {
                include!("generated/org.nd4j.ir.rs");

                /// A `FileDescriptorSet` of this package, for reading and writing its text format.
                pub const MAPPER_SCHEMA: &[u8] = include_bytes!("generated/nd4j.mapper.binpb");
            }
        }
    }
}
