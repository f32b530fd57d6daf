//! Finds a published model's files, in a folder, in memory or on the Hugging Face Hub, and reads its
//! settings and its tokenizer.
//!
//! This crate knows nothing of what a graph holds or what it is run for. It reaches the network only
//! with the `hub` feature, and only for files that are not yet cached.
//!
//! ```
//! use inferry_source::{Config, Source};
//!
//! let source = Source::from_bytes([
//!     ("tokenizer_config.json", r#"{"tokenizer_class": "BertTokenizer"}"#.as_bytes()),
//!     ("vocab.txt", b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nferry\n"),
//! ]);
//! let config = Config::read(&source, "")?;
//! let (tokenizer, ()) = source.tokenizer_beside(&config, || Ok(()))?;
//! assert_eq!(tokenizer.tokenize("Ferry")?, [2, 5, 3]);
//! # Ok::<(), inferry_ir::Error>(())
//! ```

mod config;
pub mod error;
mod graph_file;
#[cfg(feature = "hub")]
mod hub;
mod module_list;
mod sentence_config;
mod source;
mod store;
mod tokenizer;

pub use config::{Config, CrossEncoderConfig, ModelConfig, PipelineConfig, Problem};
pub use graph_file::GraphFile;
#[cfg(feature = "hub")]
pub use hub::{Download, Hub};
use inferry_ir::Error;
pub use module_list::ListedModule;
pub use sentence_config::SentenceConfig;
pub use source::Source;
pub use store::Store;
pub use tokenizer::{Detokenizer, Tokenizer, TokenizerConfig, Tokens};
pub use tokenizers::Encoding;

type Result<T> = std::result::Result<T, Error>;
