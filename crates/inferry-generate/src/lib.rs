//! Generates text: chat templates, sampling, and a loop in which several requests decode together.
//!
//! This crate knows nothing of architectures or servers. A checkpoint and an ONNX decoder are the
//! same to it.
//!
//! ```no_run
//! use inferry_generate::{Generator, Message, Source};
//!
//! let generator = Generator::load(&Source::folder("models/SmolLM2-135M-Instruct"))?;
//! let chat = vec![Message::user("Name three islands.")];
//! for piece in generator.stream(chat, &generator.settings())? {
//!     print!("{}", piece?);
//! }
//! # Ok::<(), inferry_generate::Error>(())
//! ```

mod batch;
mod builder;
mod defaults;
mod generator;
mod job;
mod prompt;
mod sampler;
mod scheduler;
mod schema;
mod settings;
mod stop;
mod stream;
mod template;

pub use builder::Builder;
pub use generator::Generator;
pub use inferry_model::Error;
#[cfg(feature = "hub")]
pub use inferry_source::{Download, Hub};
pub use inferry_source::{Source, Tokenizer};
pub use prompt::{Message, Prompt};
pub use settings::Settings;
pub use stream::{Canceller, Completion, FinishReason, Progress, Stream, Token};

type Result<T> = std::result::Result<T, Error>;
