//! Serves models over the Open Inference Protocol, on HTTP and gRPC, and merges concurrent requests.
//! Text models also answer as OpenAI's API and text-embeddings-inference do.
//!
//! A [`Server`] listens by itself. A [`Service`] gives an axum router and a tonic service for a program
//! that has its own. This crate knows nothing of terminals or TLS.
//!
//! ```
//! use inferry_server::{Deployment, Limits, Server};
//!
//! let affine = Deployment::new("affine", "../inferry-model/tests/models/affine.onnx");
//! let any_port = "127.0.0.1:0".parse()?;
//! let server = Server::start(&[affine], Limits::default(), any_port, any_port)?;
//! println!("http://{}/v2/models/affine", server.http_address());
//! server.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api_key;
mod buffers;
mod call;
mod catalog;
mod connection;
mod delivery;
mod deployment;
mod error;
#[cfg(feature = "fuzzing")]
mod fuzzing;
mod generation;
mod grpc;
mod http;
mod inflate;
mod limits;
mod listener;
mod metadata;
mod metrics;
mod refusal;
mod server;
mod service;
mod statistics;
mod tensors;
mod texts;
mod wire;

#[allow(unreachable_pub, dead_code, clippy::all, reason = "prost and tonic write it")]
#[rustfmt::skip]
#[path = "generated/inference.rs"]
mod inference;

pub use deployment::Deployment;
pub use error::Error;
#[cfg(feature = "fuzzing")]
pub use fuzzing::decode_request;
pub use grpc::GrpcService;
pub use limits::Limits;
pub use server::Server;
pub use service::Service;
