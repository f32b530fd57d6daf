//! The JSON files in which transformers and sentence-transformers state a model's settings.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::sentence_config::SentenceConfig;
use crate::store::Store;
use crate::tokenizer::TokenizerConfig;
use crate::{Result, Source, error, module_list};

/// The settings of a transformer and its tokenizer. A file that is absent states nothing.
pub struct Config {
    /// What the names of the transformer's files start with: nothing, or a folder and a slash.
    pub prefix: String,
    /// The transformer's.
    pub model: ModelConfig,
    /// The tokenizer's.
    pub tokenizer: TokenizerConfig,
    /// Those that sentence-transformers adds.
    pub sentence: SentenceConfig,
}

/// `config.json`
#[derive(Default, Deserialize)]
pub struct ModelConfig {
    /// The classes that it was saved by.
    pub architectures: Option<Vec<String>>,
    model_type: Option<String>,
    tokenizer_class: Option<String>,
    /// Negative where there is no limit.
    max_position_embeddings: Option<i64>,
    /// The id that the model takes for padding.
    pub pad_token_id: Option<i64>,
    /// A classifier's labels.
    pub id2label: Option<BTreeMap<usize, String>>,
    /// What a classifier was trained for.
    pub problem_type: Option<Problem>,
    /// What a cross-encoder states.
    pub sentence_transformers: Option<CrossEncoderConfig>,
    /// The older place of its activation.
    pub sbert_ce_default_activation_function: Option<String>,
    rope_theta: Option<Value>,
    rope_parameters: Option<Value>,
}

/// What the scores of a classifier mean.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    /// Each is a quantity.
    Regression,
    /// One label is right.
    SingleLabelClassification,
    /// Any number of labels are.
    MultiLabelClassification,
}

/// The `sentence_transformers` of `config.json`.
#[derive(Deserialize)]
pub struct CrossEncoderConfig {
    /// The class that its logits go through.
    pub activation_fn: Option<String>,
}

/// `config_sentence_transformers.json`
#[derive(Default, Deserialize)]
pub struct PipelineConfig {
    prompts: Option<BTreeMap<String, Option<String>>>,
    default_prompt_name: Option<String>,
    /// The class that a cross-encoder's logits go through.
    pub activation_fn: Option<String>,
    /// How many of the first values of a vector are kept.
    pub truncate_dim: Option<usize>,
}

impl Config {
    /// What transformers reads.
    pub fn read(source: &Source, prefix: &str) -> Result<Config> {
        Config::read_with(source, prefix, SentenceConfig::default())
    }

    /// What sentence-transformers reads.
    pub fn read_sentence(source: &Source, prefix: &str) -> Result<Config> {
        Config::read_with(source, prefix, SentenceConfig::read(source, prefix)?)
    }

    fn read_with(source: &Source, prefix: &str, sentence: SentenceConfig) -> Result<Config> {
        let store = source.files();
        let model: ModelConfig = store.json(&format!("{prefix}config.json"))?.unwrap_or_default();
        let mut tokenizer = TokenizerConfig::read(store, prefix, sentence.tokenizer_arguments())?;
        tokenizer.model_type.clone_from(&model.model_type);
        tokenizer.tokenizer_class = tokenizer.tokenizer_class.or(model.tokenizer_class.clone());
        tokenizer.lower_case_first = sentence.do_lower_case == Some(true);
        Ok(Config { prefix: prefix.into(), model, tokenizer, sentence })
    }

    /// What sentence-transformers reads for a cross-encoder.
    pub fn read_cross_encoder(source: &Source) -> Result<Config> {
        Config::read_sentence(source, &module_list::cross_encoder_prefix(source.files())?)
    }

    /// The stated limit, or else the tokenizer's within the model's positions. The positions alone
    /// do not give one, because some architectures reserve a few.
    pub fn max_tokens(&self, asked: Option<usize>) -> Result<usize> {
        let of_tokenizer = self.tokenizer.max_length();
        let stated = if self.sentence.tokenizer_arguments().contains_key("model_max_length") {
            of_tokenizer
        } else {
            self.sentence.max_seq_length
        };
        if let Some(limit) = asked.or(stated) {
            return Ok(limit);
        }
        let limit = of_tokenizer.ok_or_else(error::max_tokens_not_stated)?;
        let positions = self.model.max_position_embeddings.and_then(|most| most.try_into().ok());
        Ok(positions.map_or(limit, |most: usize| most.min(limit)))
    }
}

impl ModelConfig {
    /// Whether positions are rotary, so that only the distances between tokens count.
    pub fn has_relative_positions(&self) -> bool {
        self.rope_theta.is_some() || self.rope_parameters.is_some()
    }
}

impl PipelineConfig {
    /// Reads the file, if there is one.
    pub fn read(store: &Store) -> Result<PipelineConfig> {
        Ok(store.json("config_sentence_transformers.json")?.unwrap_or_default())
    }

    /// Every model has the prompts `query` and `document`, which are empty unless it states them.
    pub fn prompt(&self, name: &str) -> Result<&str> {
        let mut known = BTreeMap::from([("document", ""), ("query", "")]);
        let stated = self.prompts.iter().flatten();
        known.extend(stated.map(|(name, text)| (name.as_str(), text.as_deref().unwrap_or(""))));
        known.get(name).copied().ok_or_else(|| {
            error::bad_input(format!("the model has no prompt {name:?}; it has {:?}", known.keys()))
        })
    }

    /// What comes before a text where no prompt is chosen.
    pub fn default_prompt(&self) -> Result<&str> {
        self.default_prompt_name.as_deref().map_or(Ok(""), |name| self.prompt(name))
    }
}
