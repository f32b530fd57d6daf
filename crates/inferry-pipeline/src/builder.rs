//! Settings beyond those in a model's files.

use std::marker::PhantomData;

use inferry_model::{Model, ModelBuilder};

use crate::{Embedder, Pooling};

/// Enough rows to keep the matrix products busy, and few enough that a small encoder's activations
/// stay in the cache between its ops.
const TOKEN_BUDGET: usize = 512;

/// Enough texts to find close lengths, at a few megabytes of tokens and answers.
const WINDOW: usize = 1024;

/// Loads the pipeline `P` with settings beyond those in the model's files.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<P> {
    pub(crate) options: Options,
    pipeline: PhantomData<fn() -> P>,
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) model: ModelBuilder,
    pub(crate) pooling: Option<Pooling>,
    pub(crate) max_tokens: Option<usize>,
    pub(crate) token_budget: usize,
    pub(crate) window: usize,
}

impl<P> Builder<P> {
    pub(crate) fn new() -> Self {
        let options = Options {
            model: Model::builder(),
            pooling: None,
            max_tokens: None,
            token_budget: TOKEN_BUDGET,
            window: WINDOW,
        };
        Builder { options, pipeline: PhantomData }
    }

    /// How the graph is loaded: its threads, memory limit and optimisation.
    pub fn model(mut self, model: ModelBuilder) -> Self {
        self.options.model = model;
        self
    }

    /// The most tokens of a text or pair, special ones included, in place of what the model states.
    pub fn max_tokens(mut self, max_tokens: impl Into<Option<usize>>) -> Self {
        self.options.max_tokens = max_tokens.into();
        self
    }

    /// The most tokens in a batch, padding included; 512 by default. It changes only the speed.
    pub fn token_budget(mut self, tokens: impl Into<Option<usize>>) -> Self {
        self.options.token_budget = tokens.into().unwrap_or(TOKEN_BUDGET);
        self
    }

    /// How many texts a stream reads before it answers the first; 1,024 by default.
    pub fn window(mut self, texts: impl Into<Option<usize>>) -> Self {
        self.options.window = texts.into().unwrap_or(WINDOW);
        self
    }
}

impl Builder<Embedder> {
    /// The pooling, in place of what the model states.
    pub fn pooling(mut self, pooling: impl Into<Option<Pooling>>) -> Self {
        self.options.pooling = pooling.into();
        self
    }
}
