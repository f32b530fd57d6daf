//! From texts to vectors.

use std::fmt;
use std::sync::Arc;

use inferry_model::Model;
use inferry_source::{Config, PipelineConfig, SentenceConfig};
use ndarray::{Array1, Array2, ArrayView2, s};

use crate::encoder::Encoder;
use crate::graph::Head;
use crate::modules::Modules;
use crate::{Answer, Builder, Pooling, Result, RunOptions, Source, Tokenizer, error};

/// Turns texts into vectors as sentence-transformers does. Threads can share one, and its clones
/// share the model.
#[derive(Clone)]
pub struct Embedder {
    encoder: Encoder,
    shared: Arc<Shared>,
    prompt: String,
    /// The tokens at the start of each text that are left out of the pooling.
    skipped: usize,
    max_tokens: usize,
}

struct Shared {
    modules: Modules,
    config: PipelineConfig,
    sentence: SentenceConfig,
    /// Whether the caller chose the limit, which then holds for every prompt.
    is_limit_chosen: bool,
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
    /// Loads the model.
    pub fn load(&self, source: &Source) -> Result<Embedder> {
        source.load(|source| self.load_once(source))
    }

    /// The settings are read first, so that refusing one costs no large download.
    fn load_once(&self, source: &Source) -> Result<Embedder> {
        let mut modules = Modules::read(source.files(), self.options.pooling)?;
        let config = PipelineConfig::read(source.files())?;
        let prompt = config.default_prompt()?.to_owned();
        let transformer = Config::read_sentence(source, &modules.transformer_prefix)?;
        let encoder =
            Encoder::load(source, &transformer, |outputs| modules.head(outputs), &self.options)?;
        if encoder.graph.head == Head::SentenceEmbedding {
            modules = modules.after_graph(encoder.width)?;
        }
        let full = modules.dimension(encoder.width)?;
        encoder.graph.memory().check(full, size_of::<f32>())?;
        let dimension = config.truncate_dim.map_or(full, |kept| kept.min(full));
        let (sentence, is_limit_chosen) = (transformer.sentence, self.options.max_tokens.is_some());
        let max_tokens = encoder.max_tokens;
        let shared = Shared { modules, config, sentence, is_limit_chosen, dimension };
        let plain = Embedder {
            encoder,
            shared: shared.into(),
            prompt: String::new(),
            skipped: 0,
            max_tokens,
        };
        plain.prompted(&prompt, max_tokens)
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
        self.prompted(prompt, self.encoder.max_tokens)
    }

    /// The same model, with one of the prompts that it states. Every model has `query` and
    /// `document`, which are empty unless it states them, and which bring its `query_length` and
    /// `document_length` as the [limit](Self::max_tokens).
    pub fn with_prompt_name(&self, name: &str) -> Result<Embedder> {
        let (encoder, Shared { config, sentence, is_limit_chosen, .. }) =
            (&self.encoder, &*self.shared);
        let own_limit = sentence.length_for(name).filter(|_| !is_limit_chosen);
        let max_tokens = own_limit.unwrap_or(encoder.max_tokens);
        encoder.tokenizer.check_room(max_tokens, false)?;
        self.prompted(config.prompt(name)?, max_tokens)
    }

    fn prompted(&self, prompt: &str, max_tokens: usize) -> Result<Embedder> {
        let (encoder, modules) = (&self.encoder, &self.shared.modules);
        let skipped = if modules.include_prompt || prompt.is_empty() {
            0
        } else if encoder.graph.head == Head::SentenceEmbedding {
            return Err(error::unsupported(
                "include_prompt is false, but the graph pools by itself, and would pool the prompt"
                    .into(),
            ));
        } else {
            encoder.tokenizer.prompt_length(prompt, encoder.max_tokens)?
        };
        Ok(Embedder { prompt: prompt.into(), skipped, max_tokens, ..self.clone() })
    }

    /// The same model, with a deadline, a way to cancel, or a profile for all that it runs.
    #[must_use]
    pub fn with_options(&self, options: RunOptions) -> Embedder {
        Embedder { encoder: self.encoder.with_options(options), ..self.clone() }
    }

    /// The tokenizer, with the model's settings.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.encoder.tokenizer
    }

    /// The transformer's graph.
    pub fn model(&self) -> &Model {
        &self.encoder.graph.model
    }

    /// The ways in which token vectors are pooled. Their results are joined end to end.
    pub fn pooling(&self) -> &[Pooling] {
        if self.encoder.graph.head == Head::SentenceEmbedding {
            &[]
        } else {
            &self.shared.modules.pooling
        }
    }

    /// Whether the model states that its vectors are scaled to length 1.
    pub fn normalizes(&self) -> bool {
        self.shared.modules.normalizes()
    }

    /// The length of each vector.
    pub fn dimension(&self) -> usize {
        self.shared.dimension
    }

    /// The most tokens of a text that count, the prompt's and special ones included.
    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// The vector of each text. It does not depend on the other texts.
    ///
    /// A text with no tokens at all, not even special ones, gives zeros.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Embeddings> {
        let row_bytes = self.dimension() * size_of::<f32>();
        self.encoder.graph.memory().check(texts.len(), row_bytes)?;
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
        let (encoder, Shared { modules, dimension, .. }) = (&self.encoder, &*self.shared);
        let encode = move |text: &str| {
            encoder.tokenizer.encode(&[&self.prompt, text].concat(), None, self.max_tokens)
        };
        let pool = move |values: &[f32]| {
            let shape = (values.len() / encoder.width, encoder.width);
            let tokens = ArrayView2::from_shape(shape, values).expect("the graph gives whole rows");
            modules.apply(tokens, self.skipped).slice(s![..*dimension]).to_owned()
        };
        let texts = texts.into_iter().map(move |text| encode(text.as_ref()));
        encoder.stream(texts, pool, || Ok(Array1::zeros(*dimension)))
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Embedder");
        fields.field("encoder", &self.encoder).field("prompt", &self.prompt);
        fields.field("dimension", &self.dimension()).finish_non_exhaustive()
    }
}
