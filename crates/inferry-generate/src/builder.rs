//! Loads a generator.

use inferry_model::ModelBuilder;
use inferry_model::checkpoint::Task;
use inferry_source::{Config, GraphFile, Source, error};

use crate::batch::Machine;
use crate::defaults::Defaults;
use crate::template::Template;
use crate::{Generator, Result};

/// Beyond this many, a step is bound by arithmetic, and each more request only slows the others.
const MAX_BATCH: usize = 32;

/// Loads a [`Generator`] with settings beyond those in the model's files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    model: ModelBuilder,
    context_length: Option<usize>,
    cache_memory: Option<usize>,
    max_batch: Option<usize>,
}

impl Builder {
    /// How the graph is loaded: its threads, memory limit and weights.
    pub fn model(self, model: ModelBuilder) -> Self {
        Builder { model, ..self }
    }

    /// The most tokens of a prompt with its answer, in place of what the model states.
    pub fn context_length(self, tokens: impl Into<Option<usize>>) -> Self {
        Builder { context_length: tokens.into(), ..self }
    }

    /// The most bytes in the caches of all requests. By default, half of the model's memory that is
    /// free once it is loaded. Requests that do not fit wait for older ones.
    pub fn cache_memory(self, bytes: impl Into<Option<usize>>) -> Self {
        Builder { cache_memory: bytes.into(), ..self }
    }

    /// The most requests that decode together; 32 by default.
    pub fn max_batch(self, requests: impl Into<Option<usize>>) -> Self {
        Builder { max_batch: requests.into(), ..self }
    }

    /// Loads a checkpoint or an ONNX decoder, with its tokenizer and its settings.
    pub fn load(&self, source: &Source) -> Result<Generator> {
        source.load(|source| self.load_once(source))
    }

    fn load_once(&self, source: &Source) -> Result<Generator> {
        let (store, config) = (source.files(), Config::read(source, "")?);
        let Defaults { settings, context_length, graph } = Defaults::read(store)?;
        let template = Template::read(store, &config.tokenizer)?;
        let file = GraphFile::choose_decoder(source, graph)?;
        let context_length = self.context_length.or(context_length).ok_or_else(|| {
            let message = format!("{store} does not state how many tokens its context holds");
            error::bad_input(message).with_setting("context_length")
        })?;
        let (tokenizer, model) =
            source.tokenizer_beside(&config, || match file.is_checkpoint() {
                true => file.load_checkpoint(self.model.clone(), Task::TextGeneration),
                false => file.load_graph(&self.model),
            })?;
        let free = model.memory().limit().saturating_sub(model.memory().used());
        let machine = Machine {
            decoder: model.decoder(context_length)?,
            model,
            tokenizer,
            cache_memory: self.cache_memory.unwrap_or(free / 2),
            max_batch: self.max_batch.unwrap_or(MAX_BATCH).max(1),
        };
        Ok(Generator::new(machine, template, settings))
    }
}
