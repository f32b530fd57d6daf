//! From texts to vectors.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2, s};

use crate::config::{Config, PipelineConfig};
use crate::encoder::Encoder;
use crate::graph::Head;
use crate::modules::Modules;
use crate::{Answer, Builder, Result, Source};

/// Turns texts into vectors as sentence-transformers does. Threads can share one, and its clones
/// share the model.
#[derive(Clone)]
pub struct Embedder {
    shared: Arc<Shared>,
    prompt: String,
    /// The tokens at the start of each text that are left out of the pooling.
    skipped: usize,
}

struct Shared {
    encoder: Encoder,
    modules: Modules,
    config: PipelineConfig,
    dimension: usize,
}

/// The vectors of some texts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Embeddings {
    /// A row for each text, in order.
    pub vectors: Array2<f32>,
    /// How many texts were longer than [`Embedder::max_tokens`], and so were cut.
    pub truncated: usize,
}

impl Builder<Embedder> {
    /// Loads the model. The settings are read first, so a refusal costs no large download.
    pub fn load(&self, source: &Source) -> Result<Embedder> {
        let modules = Modules::read(&source.settings, self.options.pooling)?;
        let config = PipelineConfig::read(&source.settings)?;
        let prompt = config.default_prompt()?.to_owned();
        let transformer = Config::read_sentence(source, &modules.transformer_prefix)?;
        let encoder = Encoder::load(source, &transformer, Head::TokenVectors, &self.options)?;
        let full = modules.dimension(encoder.width)?;
        encoder.graph.memory().check(full, size_of::<f32>())?;
        let dimension = config.truncate_dim.map_or(full, |kept| kept.min(full));
        let shared = Arc::new(Shared { encoder, modules, config, dimension });
        Embedder { shared, prompt: String::new(), skipped: 0 }.with_prompt(&prompt)
    }
}

impl Embedder {
    /// Loads a model with the settings that its files state.
    pub fn load(source: &Source) -> Result<Embedder> {
        Embedder::builder().load(source)
    }

    /// A way to supply or replace settings.
    pub fn builder() -> Builder<Embedder> {
        Builder::new()
    }

    /// The same model, with `prompt` before each text in place of its default prompt.
    pub fn with_prompt(&self, prompt: &str) -> Result<Embedder> {
        let Shared { encoder, modules, .. } = &*self.shared;
        let is_pooled = modules.include_prompt || prompt.is_empty();
        let skipped = if is_pooled { 0 } else { encoder.tokenizer.prompt_length(prompt)? };
        Ok(Embedder { shared: self.shared.clone(), prompt: prompt.into(), skipped })
    }

    /// The same model, with one of the prompts that it states. Every model has `query` and
    /// `document`, which are empty unless it states them.
    pub fn with_prompt_name(&self, name: &str) -> Result<Embedder> {
        self.with_prompt(self.shared.config.prompt(name)?)
    }

    /// The length of each vector.
    pub fn dimension(&self) -> usize {
        self.shared.dimension
    }

    /// The most tokens of a text that count, the prompt's and special ones included.
    pub fn max_tokens(&self) -> usize {
        self.shared.encoder.tokenizer.max_tokens
    }

    /// The vector of each text. It does not depend on the other texts.
    ///
    /// A text with no tokens at all, not even special ones, gives zeros.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Embeddings> {
        let row_bytes = self.dimension() * size_of::<f32>();
        self.shared.encoder.graph.memory().check(texts.len(), row_bytes)?;
        let mut vectors = Array2::zeros((texts.len(), self.dimension()));
        let mut truncated = 0;
        for (answer, mut row) in self.stream(texts).zip(vectors.outer_iter_mut()) {
            let answer = answer?;
            row.assign(&answer.value);
            truncated += usize::from(answer.truncated);
        }
        Ok(Embeddings { vectors, truncated })
    }

    /// The vector of each text, in order, holding one [window](Builder::window) of them at a time.
    /// An error ends the stream.
    pub fn stream(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Iterator<Item = Result<Answer<Array1<f32>>>> {
        let Shared { encoder, modules, dimension, .. } = &*self.shared;
        let encode = move |text: &str| encoder.tokenizer.encode(&[&self.prompt, text].concat());
        let pool = move |values: &[f32]| {
            let shape = (values.len() / encoder.width, encoder.width);
            let tokens = ArrayView2::from_shape(shape, values).expect("the graph gives whole rows");
            modules.apply(tokens, self.skipped).slice(s![..*dimension]).to_owned()
        };
        let texts = texts.into_iter().map(move |text| encode(text.as_ref()));
        encoder.stream(texts, pool, || Ok(Array1::zeros(*dimension)))
    }
}
