//! From texts to vectors.

use inferry_ir::{Dim, ValueType};
use inferry_model::{Model, ModelBuilder, Port};
use inferry_tensor::{DType, Tensor};
use ndarray::{Array2, ArrayViewMut1, Axis, Ix3};
use tokenizers::Encoding;

use crate::encoder::Encoder;
use crate::modules::Modules;
use crate::tokenizer::Tokenizer;
use crate::{Error, Pooling, Result, Source};

/// The floor under a length that is divided by, as in PyTorch's `normalize`.
const LEAST_NORM: f32 = 1e-12;

/// Turns texts into vectors as sentence-transformers does. Threads can share one.
pub struct Embedder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    modules: Modules,
    /// The graph's output with a vector for each token, and the length of those vectors.
    output: String,
    width: usize,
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

/// Loads an [`Embedder`] with settings beyond those in the model's files.
#[derive(Clone)]
#[must_use]
pub struct EmbedderBuilder {
    model: ModelBuilder,
    pooling: Option<Pooling>,
    max_tokens: Option<usize>,
}

impl EmbedderBuilder {
    /// How the graph is loaded: its threads, memory limit and optimisation.
    pub fn model(self, model: ModelBuilder) -> Self {
        Self { model, ..self }
    }

    /// The pooling, in place of what the model states.
    pub fn pooling(self, pooling: impl Into<Option<Pooling>>) -> Self {
        Self { pooling: pooling.into(), ..self }
    }

    /// The most tokens of a text, special ones included, in place of what the model states.
    pub fn max_tokens(self, max_tokens: impl Into<Option<usize>>) -> Self {
        Self { max_tokens: max_tokens.into(), ..self }
    }

    /// Loads the model. The settings are read first, so a refusal costs no large download.
    pub fn load(self, source: &Source) -> Result<Embedder> {
        let modules = Modules::read(&source.settings, self.pooling)?;
        if modules.pooling.is_empty() {
            return Err(Error::PoolingNotStated);
        }
        let tokenizer = Tokenizer::load(source, &modules.transformer_prefix, self.max_tokens)?;
        let encoder = Encoder::load(&source.weights, &modules.transformer_prefix, &self.model)?;
        let port = token_output(encoder.outputs())?;
        let output = port.name.clone();
        let width = match dims(port).and_then(|dims| dims.last()?.size()) {
            Some(declared) => declared,
            None => {
                let outputs = encoder.run(&Encoding::new(vec![0.into()], None, None))?;
                let shape = outputs[&*output].as_tensor().map(Tensor::shape);
                shape.and_then(<[usize]>::last).copied().unwrap_or(0)
            }
        };
        Ok(Embedder { tokenizer, encoder, modules, output, width })
    }
}

impl Embedder {
    /// Loads a model with the settings that its files state.
    pub fn load(source: &Source) -> Result<Embedder> {
        Embedder::builder().load(source)
    }

    /// A way to supply or replace settings.
    pub fn builder() -> EmbedderBuilder {
        EmbedderBuilder { model: Model::builder(), pooling: None, max_tokens: None }
    }

    /// The length of each vector.
    pub fn dimension(&self) -> usize {
        self.width.saturating_mul(self.modules.pooling.len())
    }

    /// The most tokens of a text that count, special ones included.
    pub fn max_tokens(&self) -> usize {
        self.tokenizer.max_tokens
    }

    /// The vector of each text. It does not depend on the other texts.
    ///
    /// A text with no tokens at all, not even special ones, gives zeros.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Embeddings> {
        self.encoder
            .memory()
            .check(texts.len(), self.dimension().saturating_mul(size_of::<f32>()))?;
        let mut vectors = Array2::zeros((texts.len(), self.dimension()));
        let mut truncated = 0;
        for (text, vector) in texts.iter().zip(vectors.outer_iter_mut()) {
            // sentence-transformers strips each text, which matters where a space is a token.
            let tokens = self.tokenizer.encode(text.as_ref().trim())?;
            truncated += usize::from(tokens.truncated);
            if !tokens.encoding.is_empty() {
                self.embed_tokens(&tokens.encoding, vector)?;
            }
        }
        Ok(Embeddings { vectors, truncated })
    }

    fn embed_tokens(&self, text: &Encoding, mut vector: ArrayViewMut1<'_, f32>) -> Result<()> {
        let outputs = self.encoder.run(text)?;
        let (found, expected) = (&outputs[&*self.output], [1, text.len(), self.width]);
        let hidden =
            found.as_tensor().filter(|hidden| hidden.shape() == expected && !hidden.is_empty());
        let hidden = hidden.ok_or_else(|| {
            Error::Invalid(format!(
                "output {:?} is {}, but a vector for each token has shape {expected:?}",
                self.output,
                ValueType::of(found)
            ))
        })?;
        let hidden = hidden.cast(DType::F32, self.encoder.memory())?;
        let tokens = hidden.view::<f32, Ix3>()?.index_axis_move(Axis(0), 0);
        let parts = vector.axis_chunks_iter_mut(Axis(0), self.width);
        for (mode, mut part) in self.modules.pooling.iter().zip(parts) {
            part.assign(&mode.apply(tokens));
        }
        if self.modules.normalize {
            vector /= vector.dot(&vector).sqrt().max(LEAST_NORM);
        }
        Ok(())
    }
}

fn dims(port: &Port) -> Option<&[Dim]> {
    match &port.value_type {
        ValueType::Tensor { shape, .. } => shape.as_deref(),
        _ => None,
    }
}

/// The output that exporters name for the token vectors, or else the only one that could hold them.
fn token_output(outputs: &[Port]) -> Result<&Port> {
    let named = |port: &&Port| matches!(&*port.name, "last_hidden_state" | "token_embeddings");
    let possible = |port: &&Port| port.name != "logits" && dims(port).is_none_or(|d| d.len() == 3);
    match (outputs.iter().find(named), &outputs.iter().filter(possible).collect::<Vec<_>>()[..]) {
        (Some(port), _) | (None, &[port]) => Ok(port),
        _ => Err(Error::Unsupported(format!(
            "cannot tell which of the outputs {:?} has a vector for each token; one named \
             last_hidden_state or token_embeddings would work",
            outputs.iter().map(|port| &port.name).collect::<Vec<_>>()
        ))),
    }
}
