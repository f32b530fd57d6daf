//! Runs a language model step by step, on caches that grow in place.
//!
//! An exported decoder takes a batch of rows with their past keys and values, and gives them back
//! longer. A step runs the same nodes on a batch in which each new token is a row of length 1. Only
//! attention looks beyond its token, and it becomes a CachedAttention, which is told the sequence
//! of each row.

mod attention;
mod cache;
mod probe;
mod wanted;

use std::sync::Arc;

use inferry_ir::{ErrorKind, Fact, Graph, Value, ValueId};
use inferry_tensor::{DType, Tensor};

pub use self::cache::Cache;
use self::cache::Layer;
use crate::executor::Executor;
use crate::optimize::rows;
use crate::plan::Plan;
use crate::prune::prune;
use crate::{Error, Executable, Result, RunOptions};

const IDS: &str = "input_ids";
const MASK: &str = "attention_mask";
const POSITIONS: &str = "position_ids";
const LOGITS: &str = "logits";

/// A language model that reads the new tokens of several sequences in one run. Any number of
/// threads may use it at once.
pub struct Decoder {
    model: Arc<Executable>,
    /// Takes ids, positions, spans, the rows that want logits, and each layer's caches. Gives the
    /// logits and those caches.
    plan: Plan,
    integers: [DType; 2],
    layers: Vec<Layer>,
    context_length: usize,
    vocabulary_size: usize,
    keeps_sequences_apart: bool,
}

/// The part of one sequence in a step.
pub struct Feed<'a> {
    /// What has been read of it, to which the step adds.
    pub cache: &'a mut Cache,
    /// Its next tokens.
    pub tokens: &'a [u32],
    /// For how many of those, counted from the last, logits are wanted.
    pub wanted: usize,
}

impl Decoder {
    /// Shares the weights of a `model` with the usual names: `input_ids` in and `logits` out,
    /// perhaps `attention_mask` and `position_ids`, and past keys and values for each layer. It will
    /// take sequences of up to `context_length` tokens.
    pub fn new(model: Arc<Executable>, context_length: usize) -> Result<Decoder> {
        let (engine, mut graph) = (model.engine(), model.graph().clone());
        let ids = input(&graph, IDS).ok_or_else(|| refusal(format!("it has no input {IDS}")))?;
        let shape = graph[ids].fact.shape().unwrap_or_default().to_vec();
        if shape.len() != 2 || shape.iter().any(|dim| dim.value().is_some()) {
            return Err(refusal(format!(
                "{IDS} is {}, and both sizes must be open",
                graph[ids].fact
            )));
        }
        let logits = graph.outputs.iter().find(|output| &*output.name == LOGITS);
        let logits = logits.ok_or_else(|| refusal(format!("it has no output {LOGITS}")))?.value;
        if let Some(id) = input(&graph, "num_logits_to_keep") {
            graph[id].fact = Fact::constant(Tensor::scalar(0i64));
        }
        let attentions = attention::find_all(&graph, engine, context_length)?;

        let (positions, original) = (input(&graph, POSITIONS), std::mem::take(&mut graph.inputs));
        graph.inputs.push(ids);
        match positions {
            Some(id) => graph.inputs.push(id),
            None => _ = graph.add_input(POSITIONS, Fact::tensor(DType::I64, shape)),
        }
        let [spans, wanted] =
            ["spans", "wanted"].map(|name| graph.add_input(name, Fact::partial(DType::I64, None)));
        graph.outputs.clear();
        graph.add_output(LOGITS, logits);
        let layers = attention::replace(&mut graph, attentions, spans);
        let is_read = prune(&mut graph);
        let is_left = |id: &&ValueId| {
            is_read[id.index()] && !graph.inputs.contains(id) && graph[**id].fact.value().is_none()
        };
        if let Some(&id) = original.iter().find(is_left) {
            let name = &graph[id].name;
            return Err(refusal(format!(
                "it needs its input {name:?} for more than causal attention"
            )));
        }
        let keeps_sequences_apart = rows::meet_only_in_caches(&graph, &engine.registry);
        wanted::pick(&mut graph, &engine.registry, wanted);

        let integers = [0, 1].map(|at| graph[graph.inputs[at]].fact.dtype().unwrap_or(DType::I64));
        let plan = Plan::new(&graph, &engine.registry)?;
        let mut decoder = Decoder {
            model,
            plan,
            integers,
            layers,
            context_length,
            vocabulary_size: 1,
            keeps_sequences_apart,
        };
        decoder.measure()?;
        Ok(decoder)
    }

    /// Learns the sizes of logits and pages from one token, which also shows that a step runs.
    fn measure(&mut self) -> Result<()> {
        let mut cache = Cache::default();
        let feed = Feed { cache: &mut cache, tokens: &[0], wanted: 1 };
        self.vocabulary_size = self.step(&mut [feed], &RunOptions::default())?.len();
        for (layer, pages) in self.layers.iter_mut().zip(&cache.layers) {
            layer.page_bytes = pages.size_in_bytes();
        }
        Ok(())
    }

    /// The most tokens that a sequence can have.
    pub fn context_length(&self) -> usize {
        self.context_length
    }

    /// How many logits a token gets.
    pub fn vocabulary_size(&self) -> usize {
        self.vocabulary_size
    }

    /// Whether it is proved that the sequences of a step do not affect each other. If not, as with
    /// activations that are quantised for a whole batch, give each a step of its own.
    pub fn keeps_sequences_apart(&self) -> bool {
        self.keeps_sequences_apart
    }

    /// Reads each feed's tokens into its cache, and gives the wanted logits as rows of float32, in
    /// order. If the run fails, the caches are left empty.
    pub fn step(&self, feeds: &mut [Feed<'_>], options: &RunOptions) -> Result<Tensor> {
        let (mut ids, mut positions, mut spans, mut wanted) = (vec![], vec![], vec![], vec![]);
        for feed in feeds.iter() {
            self.check(feed)?;
            let (past, count) = (feed.cache.len() as i64, feed.tokens.len() as i64);
            ids.extend(feed.tokens.iter().map(|&id| i64::from(id)));
            positions.extend(past..past + count);
            spans.extend([past, count]);
            wanted.extend((ids.len() - feed.wanted..ids.len()).map(|row| row as i64));
        }
        let (context, rows) = (self.model.context(), wanted.len());
        if rows == 0 {
            // The graph was optimised for sizes above 0.
            wanted.push(0);
        }
        let column = |values: Vec<i64>, dtype| {
            Tensor::from_vec([values.len(), 1], values)?.cast(dtype, &context.memory)
        };
        let (ids, positions) =
            (column(ids, self.integers[0])?, column(positions, self.integers[1])?);
        let (spans, count) = (Tensor::from_vec([feeds.len(), 2], spans)?, wanted.len());
        let mut inputs =
            Vec::from([ids, positions, spans, Tensor::vector(wanted)].map(Value::from));

        let mut caches = Vec::from_iter(feeds.iter_mut().map(|feed| std::mem::take(feed.cache)));
        let mut layers = Vec::from_iter(caches.iter_mut().map(|cache| cache.layers.drain(..)));
        inputs.extend(self.layers.iter().map(|_| {
            let empty = || Value::Sequence(Arc::default());
            Value::sequence(layers.iter_mut().map(|own| own.next().unwrap_or_else(empty)))
        }));
        drop(layers);
        let _caller = context.pool.enter();
        let outputs = Executor { context, options }.run(&self.plan, inputs.into_iter().map(Some));
        let mut outputs = outputs?.into_iter();
        let logits = outputs.next().expect("the plan gives logits").into_tensor()?;
        for layer in outputs {
            let Value::Sequence(grown) = layer else { unreachable!("caches are sequences") };
            caches
                .iter_mut()
                .zip(Arc::unwrap_or_clone(grown))
                .for_each(|(it, own)| it.layers.push(own));
        }
        for (feed, mut cache) in feeds.iter_mut().zip(caches) {
            cache.tokens.extend(feed.tokens);
            *feed.cache = cache;
        }
        Ok(logits.cast(DType::F32, &context.memory)?.part(0, [rows, logits.len() / count])?)
    }

    fn check(&self, Feed { cache, tokens, wanted }: &Feed<'_>) -> Result<()> {
        let (length, most) = (cache.len() + tokens.len(), self.context_length);
        let fault = if length > most {
            format!("a sequence of {length} tokens is beyond the model's context of {most}")
        } else if tokens.is_empty() || *wanted > tokens.len() {
            format!("a step cannot give {wanted} rows of logits for {} tokens", tokens.len())
        } else if let Some(id) = tokens.iter().find(|&&id| id as usize >= self.vocabulary_size) {
            format!("the token {id} is beyond the model's vocabulary of {}", self.vocabulary_size)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::BadInput, fault))
    }
}

fn input(graph: &Graph, name: &str) -> Option<ValueId> {
    graph.parameters().iter().copied().find(|&id| &*graph[id].name == name)
}

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the model cannot generate text: {why}"))
}
