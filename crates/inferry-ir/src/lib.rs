//! The intermediate representation: graphs, their values, symbolic dimensions, op signatures and
//! the `.inferry` file.
//!
//! This crate knows nothing of the frameworks that models come from, or of how an op is computed.
//!
//! ```
//! use inferry_ir::{Dim, Fact, Graph, Node};
//! use inferry_tensor::{DType, Tensor};
//!
//! let mut graph = Graph::default();
//! let x = graph.add_input("x", Fact::tensor(DType::F32, [Dim::named("batch"), Dim::from(3)]));
//! let two = graph.add_constant("two", Tensor::scalar(2.0f32));
//! let y = graph.add_value("y");
//! graph.nodes.push(Node::new("Mul", [x, two], [y]));
//! graph.add_output("y", y);
//! assert_eq!(graph[x].fact.to_string(), "float32[batch, 3]");
//! ```

mod attr;
mod dim;
mod dot;
mod error;
mod fact;
mod file;
mod graph;
mod list;
mod map;
mod metadata;
mod op_set;
mod order;
mod program;
mod signature;
mod table;
mod value;
mod wire;

pub use attr::{Attr, AttrKind, Attrs};
pub use dim::Dim;
pub use error::{Error, ErrorKind, IrError};
pub use fact::{Fact, ValueType};
pub use file::{FILE_MAGIC, FileError};
pub use graph::{Graph, Node, Origin, Output, ValueId, ValueInfo};
pub use list::List;
pub use map::Map;
pub use metadata::Metadata;
pub use op_set::OpSet;
pub use order::{Cycle, topological_order};
pub use program::Program;
pub use signature::{Arity, AttrDefault, AttrSpec, Param, Signature};
pub use table::Table;
pub use value::Value;
pub use wire::WireError;

/// How deeply subgraphs and function calls may nest. It bounds every recursion over a graph.
pub const MAX_NESTING: usize = 30;
