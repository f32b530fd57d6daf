//! The JSON files in which transformers and sentence-transformers state a model's settings.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::source::Store;
use crate::{Error, Result, Source, modules};

/// transformers writes 1e30 for a tokenizer with no limit.
const LARGEST_REAL_LIMIT: f64 = 1e9;

/// The settings of a transformer and its tokenizer. A file that is absent states nothing.
pub(crate) struct Config {
    /// What the names of the transformer's files start with: nothing, or a folder and a slash.
    pub(crate) prefix: String,
    pub(crate) model: ModelConfig,
    pub(crate) tokenizer: TokenizerConfig,
    pub(crate) sentence: SentenceConfig,
}

/// `config.json`
#[derive(Default, Deserialize)]
pub(crate) struct ModelConfig {
    pub(crate) architectures: Option<Vec<String>>,
    /// Negative where there is no limit.
    max_position_embeddings: Option<i64>,
    pub(crate) pad_token_id: Option<i64>,
    pub(crate) id2label: Option<BTreeMap<usize, String>>,
    pub(crate) problem_type: Option<Problem>,
    pub(crate) sentence_transformers: Option<CrossEncoderConfig>,
    pub(crate) sbert_ce_default_activation_function: Option<String>,
    rope_theta: Option<Value>,
    rope_parameters: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Problem {
    Regression,
    SingleLabelClassification,
    MultiLabelClassification,
}

#[derive(Deserialize)]
pub(crate) struct CrossEncoderConfig {
    pub(crate) activation_fn: Option<String>,
}

/// `tokenizer_config.json`
#[derive(Default, Deserialize)]
pub(crate) struct TokenizerConfig {
    model_max_length: Option<f64>,
    pub(crate) truncation_side: Option<Side>,
    pub(crate) padding_side: Option<Side>,
    pub(crate) pad_token: Option<Token>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Left,
    Right,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Token {
    Plain(String),
    Detailed { content: String },
}

/// `sentence_bert_config.json`
#[derive(Default, Deserialize)]
pub(crate) struct SentenceConfig {
    max_seq_length: Option<usize>,
    pub(crate) do_lower_case: Option<bool>,
    modality_config: Option<Map<String, Value>>,
    processing_kwargs: Option<Map<String, Value>>,
}

/// `config_sentence_transformers.json`
#[derive(Default, Deserialize)]
pub(crate) struct PipelineConfig {
    prompts: Option<BTreeMap<String, Option<String>>>,
    default_prompt_name: Option<String>,
    pub(crate) activation_fn: Option<String>,
    pub(crate) truncate_dim: Option<usize>,
}

impl Config {
    /// What transformers reads.
    pub(crate) fn read(source: &Source, prefix: &str) -> Result<Config> {
        let store = &source.weights;
        Ok(Config {
            prefix: prefix.into(),
            model: store.json(&format!("{prefix}config.json"))?.unwrap_or_default(),
            tokenizer: store.json(&format!("{prefix}tokenizer_config.json"))?.unwrap_or_default(),
            sentence: SentenceConfig::default(),
        })
    }

    /// What sentence-transformers reads.
    pub(crate) fn read_sentence(source: &Source, prefix: &str) -> Result<Config> {
        let (store, file) = (&source.settings, format!("{prefix}sentence_bert_config.json"));
        let sentence: SentenceConfig = store.json(&file)?.unwrap_or_default();
        let refuse = |what| Err(Error::Unsupported(format!("{file} in {store}: {what}")));
        if sentence.modality_config.as_ref().is_some_and(|inputs| inputs.contains_key("message")) {
            return refuse("texts go through a chat template, which cannot be run");
        }
        if sentence.processing_kwargs.as_ref().is_some_and(|options| !options.is_empty()) {
            return refuse("processing_kwargs cannot be applied");
        }
        Ok(Config { sentence, ..Config::read(source, prefix)? })
    }

    /// What sentence-transformers reads for a cross-encoder.
    pub(crate) fn read_cross_encoder(source: &Source) -> Result<Config> {
        Config::read_sentence(source, &modules::cross_encoder_prefix(&source.settings)?)
    }

    /// The stated limit, or else the tokenizer's within the model's positions. The positions alone
    /// do not give one, because some architectures reserve a few.
    pub(crate) fn max_tokens(&self, asked: Option<usize>) -> Result<usize> {
        if let Some(limit) = asked.or(self.sentence.max_seq_length) {
            return Ok(limit);
        }
        let stated = self.tokenizer.model_max_length.filter(|limit| *limit < LARGEST_REAL_LIMIT);
        let limit = stated.ok_or(Error::MaxTokensNotStated)? as usize;
        let positions = self.model.max_position_embeddings.and_then(|most| most.try_into().ok());
        Ok(positions.map_or(limit, |most: usize| most.min(limit)))
    }
}

impl ModelConfig {
    /// Whether positions are rotary, so that only the distances between tokens count.
    pub(crate) fn has_relative_positions(&self) -> bool {
        self.rope_theta.is_some() || self.rope_parameters.is_some()
    }
}

impl PipelineConfig {
    pub(crate) fn read(store: &Store) -> Result<PipelineConfig> {
        Ok(store.json("config_sentence_transformers.json")?.unwrap_or_default())
    }

    /// Every model has the prompts `query` and `document`, which are empty unless it states them.
    pub(crate) fn prompt(&self, name: &str) -> Result<&str> {
        let mut known = BTreeMap::from([("document", ""), ("query", "")]);
        let stated = self.prompts.iter().flatten();
        known.extend(stated.map(|(name, text)| (name.as_str(), text.as_deref().unwrap_or(""))));
        known.get(name).copied().ok_or_else(|| {
            Error::BadInput(format!("the model has no prompt {name:?}; it has {:?}", known.keys()))
        })
    }

    pub(crate) fn default_prompt(&self) -> Result<&str> {
        self.default_prompt_name.as_deref().map_or(Ok(""), |name| self.prompt(name))
    }
}
