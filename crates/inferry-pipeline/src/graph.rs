//! A transformer's graph, fed with the inputs that it declares. All calls of a model are here.

use inferry_batch::{Batchifier, Pad, PaddingStackBatchifier};
use inferry_ir::{Dim, ValueType};
use inferry_model::{Model, ModelBuilder, Port};
use inferry_tensor::{DType, Memory, Tensor};
use tokenizers::Encoding;

use crate::config::Config;
use crate::tokenizer::{Padding, Side};
use crate::{Error, Result, Source, graph_file};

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

pub(crate) struct Graph {
    model: Model,
    feeds: Vec<(String, Feed, DType)>,
    pub(crate) head: Head,
    output: Port,
}

impl Graph {
    /// `choose_head` is given the graph's outputs.
    pub(crate) fn load(
        source: &Source,
        config: &Config,
        choose_head: impl FnOnce(&[Port]) -> Result<Head>,
        builder: &ModelBuilder,
    ) -> Result<Graph> {
        let (store, path) = (&source.weights, graph_file::fetch(source, &config.prefix)?);
        let model = builder.clone().padding_mask("attention_mask").load(path)?;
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
                    return Err(Error::Unsupported(format!(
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
            return Err(Error::Unsupported(format!("{store}: the graph does not take input_ids")));
        }
        let head = choose_head(model.outputs())?;
        let output = head.choose(model.outputs())?.clone();
        Ok(Graph { model, feeds, head, output })
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.model.memory()
    }

    pub(crate) fn takes_mask(&self) -> bool {
        self.feeds.iter().any(|(_, feed, _)| *feed == Feed::Mask)
    }

    /// Whether a text must run by itself: others would change its result, or do not fit the inputs.
    pub(crate) fn runs_texts_alone(&self) -> bool {
        let is_single = |port| dims(port).and_then(|dims| dims.first()?.size()) == Some(1);
        self.model.mixes_rows() || self.model.inputs().iter().any(is_single)
    }

    /// The output's last dimension. A graph that does not declare it is run once.
    pub(crate) fn width(&self) -> Result<usize> {
        if let Some(declared) = dims(&self.output).and_then(|dims| dims.last()?.size()) {
            return Ok(declared);
        }
        let output = self.output_for(&[&Encoding::new(vec![0.into()], None, None)], None)?;
        Ok(output.shape().last().copied().unwrap_or(0))
    }

    /// Runs a batch, and hands `read` each text's own part of the output, as rows of `width`.
    /// With no `padding`, the texts must be of one length.
    pub(crate) fn run<T>(
        &self,
        texts: &[&Encoding],
        padding: Option<Padding>,
        width: usize,
        read: impl Fn(&[f32]) -> T,
    ) -> Result<Vec<T>> {
        let longest = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let expected = match self.head {
            Head::TokenVectors => vec![texts.len(), longest, width],
            Head::SentenceEmbedding | Head::Logits => vec![texts.len(), width],
        };
        let output = self.output_for(texts, padding)?;
        if output.shape() != expected || output.is_empty() {
            let (name, found) = (&self.output.name, output.shape());
            return Err(Error::Invalid(format!(
                "output {name:?} has shape {found:?}, but {} would have {expected:?}",
                self.head.content()
            )));
        }
        let parts = output.as_slice::<f32>()?.chunks(output.len() / texts.len());
        let own = parts.zip(texts).map(|(part, text)| match (self.head, padding) {
            (Head::SentenceEmbedding | Head::Logits, _) => part,
            (_, Some(Padding { side: Side::Left, .. })) => &part[(longest - text.len()) * width..],
            _ => &part[..text.len() * width],
        });
        Ok(own.map(read).collect())
    }

    fn output_for(&self, texts: &[&Encoding], padding: Option<Padding>) -> Result<Tensor> {
        let mut inputs = Vec::with_capacity(self.feeds.len());
        for ((name, _, dtype), array) in self.feeds.iter().zip(self.batchify(texts, padding)?) {
            inputs.push((name, array.cast(*dtype, self.memory())?));
        }
        let outputs = self.model.run(inputs)?;
        let name = self.output.name.as_str();
        let output = outputs[name].as_tensor();
        let output =
            output.ok_or_else(|| Error::Invalid(format!("output {name:?} is not a tensor")))?;
        Ok(output.cast(DType::F32, self.memory())?)
    }

    /// An int64 matrix for each feed. All but the ids are padded with zeros, which makes the mask.
    fn batchify(&self, texts: &[&Encoding], padding: Option<Padding>) -> Result<Vec<Tensor>> {
        let mut batchifier = PaddingStackBatchifier::builder().memory(self.memory().clone());
        if let Some(Padding { id, side }) = padding {
            for (array, (_, feed, _)) in self.feeds.iter().enumerate() {
                let pad = Pad::array(array).with_value(if *feed == Feed::Ids { id } else { 0 });
                batchifier = batchifier.pad(if side == Side::Left { pad.on_left() } else { pad });
            }
        }
        let sample = |text: &&Encoding| {
            self.feeds.iter().map(|(_, feed, _)| Tensor::vector(feed.values(text))).collect()
        };
        let samples: Vec<Vec<Tensor>> = texts.iter().map(sample).collect();
        Ok(batchifier.build()?.batchify(&samples)?)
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
            _ => Err(Error::Unsupported(format!(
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
