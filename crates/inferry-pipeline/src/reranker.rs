//! From a query and texts to how well each answers it.
use inferry_source::{Config, PipelineConfig};

use crate::activation::Activation;
use crate::encoder::{Encoder, refuse_nothing};
use crate::graph::Head;
use crate::{Answer, Builder, Result, RunOptions, Source, Tokenizer, error};

/// Scores texts against a query as sentence-transformers' cross-encoder does. Threads can share one.
///
/// ```no_run
/// use inferry_pipeline::{Reranker, Source};
///
/// let reranker = Reranker::load(&Source::folder("models/ms-marco-MiniLM-L6-v2"))?;
/// let texts = ["Tickets cost five euros.", "The ferry leaves at noon."];
/// for (index, answer) in reranker.rank("When is the boat?", &texts)? {
///     println!("{:.2} {}", answer.value, texts[index]);
/// }
/// # Ok::<(), inferry_pipeline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reranker {
    encoder: Encoder,
    activation: Activation,
    /// Goes before the query.
    prompt: String,
}

impl Builder<Reranker> {
    /// Loads the model.
    pub fn load(&self, source: &Source) -> Result<Reranker> {
        source.load(|source| self.load_once(source))
    }

    fn load_once(&self, source: &Source) -> Result<Reranker> {
        let config = Config::read_cross_encoder(source)?;
        let pipeline = PipelineConfig::read(source.files())?;
        let prompt = pipeline.default_prompt()?.to_owned();
        // Each generation of the library has stated the activation in another place.
        let stated = (pipeline.activation_fn.as_deref())
            .or_else(|| config.model.sentence_transformers.as_ref()?.activation_fn.as_deref())
            .or(config.model.sbert_ce_default_activation_function.as_deref());
        let activation = stated.map_or(Ok(Activation::Sigmoid), Activation::named)?;
        let encoder = Encoder::load(source, &config, |_| Ok(Head::Logits), &self.options)?;
        encoder.tokenizer.check_room(encoder.max_tokens, true)?;
        if encoder.width != 1 {
            return Err(error::unsupported(format!(
                "{} gives {} scores for a pair; ranking needs a model that gives one",
                source.files(),
                encoder.width
            )));
        }
        Ok(Reranker { encoder, activation, prompt })
    }
}

impl Reranker {
    /// Loads a model with the settings that its files state.
    pub fn load(source: &Source) -> Result<Reranker> {
        Reranker::builder().load(source)
    }

    /// A way to supply or replace settings.
    pub fn builder() -> Builder<Reranker> {
        Builder::new()
    }

    /// The same model, with a deadline, a way to cancel, or a profile for all that it runs.
    #[must_use]
    pub fn with_options(&self, options: RunOptions) -> Reranker {
        Reranker { encoder: self.encoder.with_options(options), ..self.clone() }
    }

    /// The tokenizer, with the model's settings.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.encoder.tokenizer
    }

    /// The most tokens of a query and a text together, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.encoder.max_tokens
    }

    /// The score of each text, in order. Higher is better, and none depends on the other texts.
    pub fn score(&self, query: &str, texts: &[impl AsRef<str>]) -> Result<Vec<Answer<f32>>> {
        self.stream(query, texts).collect()
    }

    /// The index and score of each text, best first. Texts that tie keep their order.
    pub fn rank(
        &self,
        query: &str,
        texts: &[impl AsRef<str>],
    ) -> Result<Vec<(usize, Answer<f32>)>> {
        let mut ranked: Vec<_> = self.score(query, texts)?.into_iter().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.value.total_cmp(&a.value));
        Ok(ranked)
    }

    /// The score of each text, in order, holding one [window](Builder::window) of them at a time.
    /// An error ends the stream.
    pub fn stream(
        &self,
        query: &str,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Iterator<Item = Result<Answer<f32>>> {
        let query = [&self.prompt, query].concat();
        let encode = move |text: &str| self.encoder.encode(&query, Some(text));
        let pairs = texts.into_iter().map(move |text| encode(text.as_ref()));
        self.encoder.stream(pairs, |logits| self.activation.apply(logits[0]), refuse_nothing)
    }
}
