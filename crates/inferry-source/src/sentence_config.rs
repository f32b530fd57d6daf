//! `sentence_bert_config.json`: the arguments of sentence-transformers' Transformer module.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Result, Source};

type Object = Map<String, Value>;

/// Early releases named the file after the architecture. The first that is not empty counts.
const OLDER_NAMES: [&str; 6] =
    ["roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"];

/// Arguments that say where files are found or how PyTorch runs, and leave the answer alone.
const LOADING_ARGUMENTS: [&str; 14] = [
    "attn_implementation",
    "backend",
    "cache_dir",
    "device_map",
    "dtype",
    "local_files_only",
    "low_cpu_mem_usage",
    "revision",
    "subfolder",
    "token",
    "torch_dtype",
    "trust_remote_code",
    "unpad_inputs",
    "use_safetensors",
];

/// `sentence_bert_config.json`
#[derive(Default, Deserialize)]
pub struct SentenceConfig {
    pub(crate) max_seq_length: Option<usize>,
    pub(crate) do_lower_case: Option<bool>,
    query_length: Option<usize>,
    document_length: Option<usize>,
    // Of each pair of names the older, which comes first, wins.
    tokenizer_args: Option<Object>,
    processor_kwargs: Option<Object>,
    model_args: Option<Object>,
    model_kwargs: Option<Object>,
    config_args: Option<Object>,
    config_kwargs: Option<Object>,
    #[serde(flatten)]
    others: Object,
}

impl SentenceConfig {
    /// Reads the file, and refuses what it asks for that cannot be done.
    pub(crate) fn read(source: &Source, prefix: &str) -> Result<SentenceConfig> {
        let store = source.files();
        let mut file = format!("{prefix}sentence_bert_config.json");
        let mut keys: Object = store.json(&file)?.unwrap_or_default();
        for name in OLDER_NAMES {
            if keys.is_empty() {
                file = format!("{prefix}sentence_{name}_config.json");
                keys = store.rare_json(&file)?.unwrap_or_default();
            }
        }
        let config: SentenceConfig =
            serde_json::from_value(keys.into()).map_err(|why| store.malformed(&file, why))?;
        if let Some(what) = config.others.iter().find_map(|(key, value)| objection(key, value)) {
            return Err(store.unsupported(&file, what));
        }
        // The graph was exported with `config.json`, so it cannot follow an argument that differs.
        let exported: Value = store.json(&format!("{prefix}config.json"))?.unwrap_or_default();
        let of_model = config.model_args.as_ref().or(config.model_kwargs.as_ref());
        let of_config = config.config_args.as_ref().or(config.config_kwargs.as_ref());
        for (key, value) in of_model.into_iter().chain(of_config).flatten() {
            if !LOADING_ARGUMENTS.contains(&&**key) && exported[key] != *value {
                let what =
                    format_args!("the argument {key} = {value} cannot be applied to a graph");
                return Err(store.unsupported(&file, what));
            }
        }
        Ok(config)
    }

    /// What takes the place of keys in `tokenizer_config.json`.
    pub(crate) fn tokenizer_arguments(&self) -> Object {
        self.tokenizer_args.as_ref().or(self.processor_kwargs.as_ref()).cloned().unwrap_or_default()
    }

    /// The token limit that goes with the prompt of this name, if it has one of its own.
    pub fn length_for(&self, prompt_name: &str) -> Option<usize> {
        match prompt_name {
            "query" => self.query_length,
            "document" => self.document_length,
            _ => None,
        }
    }
}

/// Why a key cannot be obeyed. sentence-transformers also fails on one that it does not know.
fn objection(key: &str, value: &Value) -> Option<String> {
    let is_one_of = |value: &Value, names: [&str; 2]| {
        let only = value.as_array().filter(|path| path.len() == 1).map_or(value, |path| &path[0]);
        names.iter().any(|name| only == name)
    };
    let is_plain = match key {
        _ if value.is_null() || LOADING_ARGUMENTS.contains(&key) => true,
        "transformer_task" => is_one_of(value, ["feature-extraction", "sequence-classification"]),
        "module_output_name" => is_one_of(value, ["token_embeddings", "scores"]),
        "modality_config" if value.get("message").is_some() => {
            return Some("texts go through a chat template, which cannot be run".into());
        }
        "modality_config" => {
            value["text"]["method"] == "forward"
                && is_one_of(&value["text"]["method_output_name"], ["last_hidden_state", "logits"])
        }
        "processing_kwargs" => value.as_object().is_some_and(Object::is_empty),
        _ => false,
    };
    (!is_plain).then(|| format!("{key} = {value} cannot be applied"))
}
