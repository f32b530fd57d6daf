//! Text pipelines: from raw text to answers, with the settings that a model was published with.
//!
//! An [`Embedder`] gives vectors, a [`Classifier`] labels and a [`Reranker`] relevance. Each batches
//! its texts by length, and a text's answer does not depend on the others.
//!
//! This crate knows nothing of servers or terminals. It reaches the network only with the `hub`
//! feature, and only for files that are not yet cached.
//!
//! ```no_run
//! use inferry_pipeline::{Embedder, Source};
//!
//! let embedder = Embedder::load(&Source::folder("models/all-MiniLM-L6-v2"))?;
//! let embeddings = embedder.embed(&["The ferry leaves at noon.", "When is the boat?"])?;
//! let similarity = embeddings.vectors.row(0).dot(&embeddings.vectors.row(1));
//! # Ok::<(), inferry_pipeline::Error>(())
//! ```

mod activation;
mod builder;
mod classifier;
mod dense;
mod embedder;
mod encoder;
mod error;
mod graph;
mod modules;
mod pooling;
mod reranker;

pub use builder::Builder;
pub use classifier::{Classification, Classifier};
pub use embedder::{Embedder, Embeddings};
pub use encoder::Answer;
pub use inferry_model::{Error, RunOptions};
#[cfg(feature = "hub")]
pub use inferry_source::{Download, Hub};
pub use inferry_source::{Source, Tokenizer};
pub use pooling::Pooling;
pub use reranker::Reranker;

type Result<T> = std::result::Result<T, Error>;
