//! Optimises a graph, plans its execution and runs it.
//!
//! This crate knows nothing of frameworks or files.
//!
//! ```
//! use inferry_ir::{Dim, Fact, Graph, Node};
//! use inferry_runtime::{Engine, RunOptions};
//! use inferry_tensor::{DType, Tensor};
//!
//! let mut graph = Graph::default();
//! let x = graph.add_input("x", Fact::tensor(DType::I64, [Dim::named("n")]));
//! let y = graph.add_value("y");
//! graph.nodes.push(Node::new("Mul", [x, x], [y]));
//! graph.add_output("y", y);
//!
//! let squares = Engine::default().prepare(graph)?;
//! let outputs = squares.run([("x", Tensor::vector([2i64, 3]))], &RunOptions::default())?;
//! assert_eq!(outputs[0], Tensor::vector([4i64, 9]).into());
//! # Ok::<(), inferry_runtime::Error>(())
//! ```

mod annotate;
mod boundary;
mod decoder;
mod engine;
mod executable;
mod executor;
mod optimize;
mod options;
mod padding;
mod plan;
mod profile;
mod prune;
mod quantize;

pub use boundary::Port;
pub use decoder::{Cache, Decoder, Feed};
pub use engine::Engine;
pub use executable::Executable;
pub use inferry_ir::Error;
pub use options::{Interrupt, RunOptions};
pub use profile::{NodeProfile, Profile, ProfileEntry};
pub use quantize::Weights;

type Result<T> = std::result::Result<T, Error>;
