//! `config.json`, and the keys of it that mean the same for every architecture.

use inferry_tensor::{Memory, ToSize};
use serde_json::{Map, Value};

use super::Task;
use super::files::{self, ADAPTER_CONFIG, CONFIG, Files};
use crate::error::{invalid, unsupported};
use crate::{Result, describe_foreign_file};

pub(super) const ADAPTER: &str = "it has an adapter_config.json, and adapters cannot be applied; \
    merge it into its base model with PEFT's merge_and_unload, and save that";

/// Keys that transformers obeys in any model, and what a model that has one is.
const REFUSED_KEYS: [(&str, &str); 4] = [
    (
        "quantization_config",
        "its weights are quantised; use the original model, whose weights can be rounded at load",
    ),
    (
        "quantization",
        "its weights are quantised; use the original model, whose weights can be rounded at load",
    ),
    ("per_layer_config", "its layers have settings of their own, which cannot be applied"),
    (
        "transformers_weights",
        "its weights are in a file of another name; rename that to model.safetensors",
    ),
];

pub(super) struct Config(Map<String, Value>);

impl Config {
    pub(super) fn read(files: &dyn Files, memory: &Memory) -> Result<Config> {
        if files.has(ADAPTER_CONFIG)? {
            return Err(unsupported!("{ADAPTER}"));
        }
        if !files.has(CONFIG)? {
            return Err(invalid!(
                "safetensors files hold only weights, and there is no {CONFIG} beside them"
            ));
        }
        let bytes = files::read(files, CONFIG, memory)?;
        let config = serde_json::from_slice(&bytes).map(Config).map_err(|error| {
            invalid!(
                "{CONFIG}: {}",
                describe_foreign_file(&bytes).map_or(error.to_string(), String::from)
            )
        })?;
        match REFUSED_KEYS.iter().find(|(key, _)| config.is_set(key)) {
            Some((key, what)) => Err(unsupported!("{CONFIG} has {key}, so {what}")),
            None => Ok(config),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Whether the key holds more than null or an empty dictionary.
    pub(super) fn is_set(&self, key: &str) -> bool {
        let is_empty =
            |value: &Value| value.is_null() || value.as_object().is_some_and(Map::is_empty);
        !self.get(key).is_none_or(is_empty)
    }

    pub(super) fn model_type(&self) -> Result<&str> {
        self.text("model_type").ok_or_else(|| invalid!("{CONFIG} states no model_type"))
    }

    /// The task that is `asked` for, or else that of the class which saved the checkpoint.
    pub(super) fn task(&self, asked: Option<Task>) -> Result<Task> {
        let classes = self.get("architectures").and_then(Value::as_array).into_iter().flatten();
        let classes: Vec<&str> = classes.filter_map(Value::as_str).collect();
        let classifies = classes.iter().any(|class| class.ends_with("ForSequenceClassification"));
        let generates = classes
            .iter()
            .any(|class| class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel"));
        match asked {
            // Another head may have weights of the same names and shapes.
            Some(Task::TextClassification) if !classifies && !classes.is_empty() => {
                Err(unsupported!(
                    "{CONFIG} has architectures = {classes:?}; scores for a text need a class that ends in ForSequenceClassification"
                ))
            }
            Some(task) => Ok(task),
            None if classifies => Ok(Task::TextClassification),
            None if generates => Ok(Task::TextGeneration),
            None => Ok(Task::FeatureExtraction),
        }
    }

    /// How many scores a classifier gives.
    pub(super) fn label_count(&self) -> usize {
        let stated = self.get("num_labels").and_then(Value::as_u64).map(|count| count.to_size());
        stated.or(self.get("id2label").and_then(Value::as_object).map(Map::len)).unwrap_or(2)
    }
}
