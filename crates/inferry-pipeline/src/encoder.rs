//! What the pipelines share: a tokenizer, a graph, and batches that leave each answer unchanged.

use std::fmt;
use std::sync::{Arc, RwLock};

use inferry_batch::Planner;
use inferry_ir::ErrorKind;
use inferry_model::{Port, RunOptions};
use inferry_source::{Config, GraphFile, Tokenizer, Tokens};

use crate::builder::Options;
use crate::graph::{Graph, Head};
use crate::{Result, Source, error};

/// What a pipeline gives for one text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The vector, classification or score.
    pub value: T,
    /// The tokens that the model read, special ones included.
    pub tokens: usize,
    /// Whether the text was longer than the limit, and so was cut.
    pub truncated: bool,
}

#[derive(Clone)]
pub(crate) struct Encoder {
    pub(crate) tokenizer: Arc<Tokenizer>,
    pub(crate) graph: Graph,
    /// The most tokens of a text or pair, special ones included.
    pub(crate) max_tokens: usize,
    /// The length of each vector, or the number of scores.
    pub(crate) width: usize,
    pad_id: u32,
    planner: Planner,
}

impl Encoder {
    pub(crate) fn load(
        source: &Source,
        config: &Config,
        choose_head: impl Fn(&[Port]) -> Result<Head>,
        options: &Options,
    ) -> Result<Encoder> {
        let store = source.files();
        let file = GraphFile::choose(source, &config.prefix)?;
        let (tokenizer, graph) = source.tokenizer_beside(config, || {
            Graph::load((store, &file), config, choose_head, &options.model)
        })?;
        let max_tokens = config.max_tokens(options.max_tokens)?;
        tokenizer.check_room(max_tokens, false)?;
        let pad_id = tokenizer.pad_id(config.model.pad_token_id);
        let planner = Planner::new(options.token_budget).window(options.window);
        Ok(Encoder {
            width: graph.width()?,
            tokenizer: tokenizer.into(),
            graph,
            max_tokens,
            pad_id,
            planner,
        })
    }

    pub(crate) fn with_options(&self, options: RunOptions) -> Encoder {
        let mut encoder = self.clone();
        encoder.graph.options = options;
        encoder
    }

    /// The tokens of a text or a pair, within the limit.
    pub(crate) fn encode(&self, first: &str, second: Option<&str>) -> Result<Tokens> {
        self.tokenizer.encode(first, second, self.max_tokens)
    }

    /// Runs tokenised texts a window at a time, and yields what `read` makes of each one's output.
    /// A text with no tokens at all has no output, and gets `of_nothing`.
    pub(crate) fn stream<T: Send>(
        &self,
        texts: impl Iterator<Item = Result<Tokens>>,
        read: impl Fn(&[f32]) -> T + Sync,
        of_nothing: impl Fn() -> Result<T> + Sync,
    ) -> impl Iterator<Item = Result<Answer<T>>> {
        let length = |text: &Result<Tokens>| text.as_ref().map_or(0, |text| text.encoding.len());
        let turns = RwLock::new(());
        self.planner.map_on_threads(self.graph.model.threads(), texts, length, move |batch| {
            let batch = batch.into_iter().collect::<Result<Vec<Tokens>>>()?;
            let texts: Vec<_> = batch.iter().map(|text| &text.encoding).collect();
            let mut values = Vec::with_capacity(texts.len());
            for group in texts.chunk_by(|a, b| a.is_empty() == b.is_empty()) {
                values.extend(if group[0].is_empty() {
                    group.iter().map(|_| of_nothing()).collect::<Result<_>>()?
                } else {
                    alone_if_short_of_memory(&turns, || {
                        self.graph.run(group, self.pad_id, self.width, &read)
                    })?
                });
            }
            let answer = |(value, text): (T, &Tokens)| Answer {
                value,
                tokens: text.encoding.len(),
                truncated: text.truncated,
            };
            Ok(values.into_iter().zip(&batch).map(answer).collect())
        })
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Encoder");
        fields
            .field("model", &self.graph.model)
            .field("max_tokens", &self.max_tokens)
            .finish_non_exhaustive()
    }
}

/// Runs a batch beside others, and again by itself if they left it no room.
fn alone_if_short_of_memory<T>(turns: &RwLock<()>, run: impl Fn() -> Result<T>) -> Result<T> {
    let shared = turns.read();
    match run() {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            drop(shared);
            let _alone = turns.write();
            run()
        }
        result => result,
    }
}

/// For a pipeline that has no answer without tokens.
pub(crate) fn refuse_nothing<T>() -> Result<T> {
    Err(error::bad_input(
        "a text has no tokens, and this model's tokenizer adds none to score".into(),
    ))
}
