//! The ops of the IR. Each has its signature, its shape rule and its evaluation in one place.
//!
//! This crate knows nothing of the frameworks that models come from, or of how a graph is
//! scheduled. Ops have ONNX's meaning at its newest opset, where ONNX has the op.
//!
//! ```
//! use inferry_ir::{Graph, Node};
//! use inferry_ops::{Context, Registry};
//! use inferry_tensor::Tensor;
//!
//! let mut graph = Graph::default();
//! let node = Node::new("Flatten", [graph.add_value("x")], [graph.add_value("y")]).with("axis", 0);
//! let flatten = Registry::builtin().bind(&node)?;
//! let mut inputs = [Some(Tensor::vector([1i64, 2, 3]).into())];
//! let outputs = flatten.eval(&Context::default(), &mut inputs)?;
//! assert_eq!(outputs[0].tensor()?.shape(), [1, 3]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod args;
mod attributes;
mod call;
mod channels;
mod epilogue;
mod error;
mod magnitude;
mod numeric;
mod op;
mod op_def;
mod registry;
mod site;
mod slicing;
mod sliding;

mod attention;
mod container;
mod control;
mod conv;
mod cumulative;
mod detection;
mod elementwise;
mod fill;
mod image;
mod index;
mod layout;
mod linalg;
mod list;
mod lookup;
mod loss;
mod matrix;
mod ml;
mod normalize;
mod order;
mod pad;
mod parse_example;
mod pool;
mod quantize;
mod ragged;
mod random;
mod recurrent;
mod reduce;
mod segment;
mod shape;
mod signal;
mod space_shuffle;
mod sparse;
mod strings;
mod tokens;

pub use attention::PAGE_TOKENS;
pub use attributes::{Attributes, FromAttr};
pub use call::{Call, Context, Subgraphs};
pub use elementwise::{ChainLink, Levels};
pub use error::Result;
pub use inferry_ir::Error;
pub use magnitude::InputBounds;
pub use matrix::ROUNDING_LEVEL;
pub use op::{BoundOp, Facts, Op, Outputs};
pub use op_def::{Layout, OpDef};
pub use registry::Registry;
pub use site::Site;
pub use slicing::{OutputAxis, Reads};
