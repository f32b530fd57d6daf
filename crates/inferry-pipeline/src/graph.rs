//! A transformer's graph, fed with the inputs that it declares. All calls of a model are here.

use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier};
use inferry_ir::{Dim, ValueType};
use inferry_model::checkpoint::Task;
use inferry_model::{Model, ModelBuilder, Port, RunOptions};
use inferry_source::{Config, Encoding, GraphFile, Store};
use inferry_tensor::{DType, Memory, Tensor};

use crate::{Result, error};

/// sentence-transformers' name for a text's finished vector, which exporters keep.
const SENTENCE_EMBEDDING: &str = "sentence_embedding";

/// The inputs that can be made from a text's tokens.
#[derive(Clone, Copy, PartialEq)]
enum Feed {
    Ids,
    Mask,
    Segments,
    Positions,
}

/// Which output a pipeline reads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Head {
    /// `[texts, tokens, width]`, of which the rows at masked positions are never read.
    TokenVectors,
    /// `[texts, width]`, from a graph that pools by itself.
    SentenceEmbedding,
    /// `[texts, width]`
    Logits,
}

#[derive(Clone)]
pub(crate) struct Graph {
    pub(crate) model: Model,
    pub(crate) options: RunOptions,
    feeds: Vec<(String, Feed, DType)>,
    pub(crate) head: Head,
    output: Port,
}

impl Graph {
    /// `choose_head` is given the graph's outputs, or none for a checkpoint, whose graph it decides.
    pub(crate) fn load(
        (store, file): (&Store, &GraphFile),
        config: &Config,
        choose_head: impl Fn(&[Port]) -> Result<Head>,
        builder: &ModelBuilder,
    ) -> Result<Graph> {
        let builder = builder.clone().padding_mask_if_present("attention_mask");
        let model = match file.is_checkpoint().then(|| choose_head(&[])).transpose()? {
            Some(Head::Logits) => file.load_checkpoint(builder, Task::TextClassification)?,
            Some(_) => file.load_checkpoint(builder, Task::FeatureExtraction)?,
            None => file.load_graph(&builder)?,
        };
        let mut feeds = Vec::new();
        for Port { name, value_type, optional, .. } in model.inputs() {
            let feed = match name.as_str() {
                "input_ids" => Feed::Ids,
                "attention_mask" => Feed::Mask,
                "token_type_ids" => Feed::Segments,
                _ if *optional => continue,
                // Where absolute positions start depends on the architecture, and no file says.
                "position_ids" if config.model.has_relative_positions() => Feed::Positions,
                _ => {
                    return Err(error::unsupported(format!(
                        "{store}: the graph needs the input {name:?}; only input_ids, \
                         attention_mask, token_type_ids and rotary position_ids can be made from a text"
                    )));
                }
            };
            let dtype = match value_type {
                ValueType::Tensor { dtype: Some(dtype), .. } => *dtype,
                _ => DType::I64,
            };
            feeds.push((name.clone(), feed, dtype));
        }
        if !feeds.iter().any(|(_, feed, _)| *feed == Feed::Ids) {
            return Err(error::unsupported(format!("{store}: the graph does not take input_ids")));
        }
        let head = choose_head(model.outputs())?;
        let output = head.choose(model.outputs())?.clone();
        Ok(Graph { model, options: RunOptions::default(), feeds, head, output })
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.model.memory()
    }

    /// The output's last dimension. A graph that does not declare it is run once.
    pub(crate) fn width(&self) -> Result<usize> {
        if let Some(declared) = dims(&self.output).and_then(|dims| dims.last()?.size()) {
            return Ok(declared);
        }
        let output =
            self.output_for(self.inputs(&[&Encoding::new(vec![0.into()], None, None)], 0)?)?;
        Ok(output.shape().last().copied().unwrap_or(0))
    }

    /// Hands `read` each text's own part of the output, as rows of `width`.
    ///
    /// The texts run as one batch only if that is proved to leave each one's output unchanged.
    /// Otherwise those of one length do, on the same condition, or else each runs alone.
    pub(crate) fn run<T>(
        &self,
        texts: &[&Encoding],
        pad_id: u32,
        width: usize,
        read: &impl Fn(&[f32]) -> T,
    ) -> Result<Vec<T>> {
        let lengths: Vec<usize> = texts.iter().map(|text| text.len()).collect();
        let is_padded = lengths.iter().any(|length| *length != lengths[0]);
        let inputs = self.inputs(texts, pad_id)?;
        if texts.len() == 1
            || (!is_padded && self.model.has_independent_rows())
            || self.model.ignores_padding(&inputs, &lengths)
        {
            return self.split(&self.output_for(inputs)?, &lengths, width, read);
        }
        let mut values = Vec::with_capacity(texts.len());
        for group in texts.chunk_by(|a, b| is_padded && a.len() == b.len()) {
            values.extend(self.run(group, pad_id, width, read)?);
        }
        Ok(values)
    }

    fn split<T>(
        &self,
        output: &Tensor,
        lengths: &[usize],
        width: usize,
        read: &impl Fn(&[f32]) -> T,
    ) -> Result<Vec<T>> {
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let expected = match self.head {
            Head::TokenVectors => vec![lengths.len(), longest, width],
            Head::SentenceEmbedding | Head::Logits => vec![lengths.len(), width],
        };
        if output.shape() != expected || output.is_empty() {
            let (name, found) = (&self.output.name, output.shape());
            return Err(error::invalid(format!(
                "output {name:?} has shape {found:?}, but {} would have {expected:?}",
                self.head.content()
            )));
        }
        let parts = output.as_slice::<f32>()?.chunks(output.len() / lengths.len());
        let own = parts.zip(lengths).map(|(part, length)| match self.head {
            Head::TokenVectors => &part[..length * width],
            Head::SentenceEmbedding | Head::Logits => part,
        });
        Ok(own.map(read).collect())
    }

    fn output_for(&self, inputs: Vec<(&str, Tensor)>) -> Result<Tensor> {
        let outputs = self.model.run_with(inputs, &self.options)?;
        let name = self.output.name.as_str();
        let output = outputs[name].as_tensor();
        let output =
            output.ok_or_else(|| error::invalid(format!("output {name:?} is not a tensor")))?;
        Ok(output.cast(DType::F32, self.memory())?)
    }

    /// A matrix for each feed. All but the ids are padded with zeros, which makes the mask. The
    /// padding is on the right whatever the tokenizer says, so that it moves no token.
    fn inputs(&self, texts: &[&Encoding], pad_id: u32) -> Result<Vec<(&str, Tensor)>> {
        let mut batchifier = PaddingStackBatchifier::builder().memory(self.memory().clone());
        for (array, (_, feed, _)) in self.feeds.iter().enumerate() {
            batchifier = batchifier.pad(Pad::array(array).with_value(if *feed == Feed::Ids {
                pad_id
            } else {
                0
            }));
        }
        let sample = |text: &&Encoding| {
            self.feeds.iter().map(|(_, feed, _)| Tensor::vector(feed.values(text))).collect()
        };
        let samples: Vec<Vec<Tensor>> = texts.iter().map(sample).collect();
        let arrays = self.feeds.iter().zip(
            batchifier
                .build()
                .and_then(|batchifier| batchifier.batchify(&samples))
                .map_err(error::of_batch)?,
        );
        arrays
            .map(|((name, _, dtype), array)| Ok((&**name, array.cast(*dtype, self.memory())?)))
            .collect()
    }
}

impl Feed {
    fn values(self, text: &Encoding) -> Vec<i64> {
        match (self, text.type_ids()) {
            (Feed::Ids, _) => text.ids().iter().copied().map(i64::from).collect(),
            (Feed::Mask, _) => vec![1; text.len()],
            (Feed::Segments, Some(segments)) => segments.iter().copied().map(i64::from).collect(),
            (Feed::Segments, None) => vec![0; text.len()],
            (Feed::Positions, _) => (0..).take(text.len()).collect(),
        }
    }
}

impl Head {
    fn content(self) -> &'static str {
        match self {
            Head::TokenVectors => "a vector for each token",
            Head::SentenceEmbedding => "a vector for each text",
            Head::Logits => "a row of scores for each text",
        }
    }

    /// Whether one of `outputs` can be read as this.
    pub(crate) fn is_among(self, outputs: &[Port]) -> bool {
        self.choose(outputs).is_ok()
    }

    /// The output with the name that exporters give it, or else the only one that could be it.
    fn choose(self, outputs: &[Port]) -> Result<&Port> {
        let (names, rank, others): (&[&str], _, &[&str]) = match self {
            Head::TokenVectors => {
                (&["last_hidden_state", "token_embeddings"], 3, &["logits", SENTENCE_EMBEDDING])
            }
            Head::SentenceEmbedding => (&[SENTENCE_EMBEDDING], 2, &[]),
            Head::Logits => (&["logits"], 2, &["pooler_output", SENTENCE_EMBEDDING]),
        };
        let fits = |port: &&Port| {
            !others.contains(&&*port.name) && dims(port).is_none_or(|dims| dims.len() == rank)
        };
        let possible: Vec<&Port> = outputs.iter().filter(fits).collect();
        match (possible.iter().find(|port| names.contains(&&*port.name)), &possible[..]) {
            (Some(port), _) => Ok(port),
            // Under another name it could be logits, or BERT's pooler, which is no embedding.
            (None, [port]) if self != Head::SentenceEmbedding => Ok(port),
            _ => Err(error::unsupported(format!(
                "cannot tell which of the outputs {:?} has {}; one of rank {rank} named {} would work",
                outputs.iter().map(|port| &port.name).collect::<Vec<_>>(),
                self.content(),
                names.join(" or ")
            ))),
        }
    }
}

fn dims(port: &Port) -> Option<&[Dim]> {
    match &port.value_type {
        ValueType::Tensor { shape, .. } => shape.as_deref(),
        _ => None,
    }
}
