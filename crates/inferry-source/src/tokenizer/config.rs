//! `tokenizer_config.json`, with the older files and the arguments that add to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::class::Class;
use crate::Result;
use crate::store::Store;

type Object = Map<String, Value>;

/// transformers writes 1e30 for a tokenizer with no limit.
const LARGEST_REAL_LIMIT: f64 = 1e9;

/// Keys that make transformers read another vocabulary, or split words in a way of its own.
const REFUSED_KEYS: [&str; 6] =
    ["fast_tokenizer_files", "fix_mistral_regex", "gguf_file", "init_inputs", "merges", "vocab"];

/// The same, but only as arguments: transformers ignores them in the file.
const REFUSED_ARGUMENTS: [&str; 3] = ["mistral_format", "tokenizer_file", "tokenizer_type"];

/// Where tokens with no role are listed, under the newer name and the older.
const EXTRA_TOKENS: [&str; 2] = ["extra_special_tokens", "additional_special_tokens"];

/// `tokenizer_config.json`
#[derive(Default, Deserialize)]
pub struct TokenizerConfig {
    pub(crate) tokenizer_class: Option<String>,
    /// From `config.json`. It implies a class where none is named.
    #[serde(skip)]
    pub(crate) model_type: Option<String>,
    /// sentence-transformers' own `do_lower_case`, which works with any class.
    #[serde(skip)]
    pub(crate) lower_case_first: bool,
    model_max_length: Option<f64>,
    max_len: Option<f64>,
    pub(super) model_input_names: Option<Vec<String>>,
    pub(super) truncation_side: Option<Side>,
    pub(super) split_special_tokens: Option<bool>,
    pub(super) added_tokens_decoder: Option<BTreeMap<String, AddedToken>>,
    /// `added_tokens.json`: each token's id.
    #[serde(skip)]
    pub(super) older_added_tokens: BTreeMap<String, u32>,
    /// The special tokens, and the keys whose meaning depends on the class.
    #[serde(flatten)]
    pub(super) others: Object,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Left,
    Right,
}

/// A token that is looked for in a text before the rest is split into words.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct AddedToken {
    pub(super) id: u32,
    pub(super) content: String,
    pub(super) single_word: bool,
    pub(super) lstrip: bool,
    pub(super) rstrip: bool,
    /// Unless it is stated, true of all but special tokens.
    pub(super) normalized: Option<bool>,
    pub(super) special: bool,
}

impl TokenizerConfig {
    /// Reads the files whose names start with `prefix`. `arguments` replace their keys.
    pub(crate) fn read(store: &Store, prefix: &str, arguments: Object) -> Result<TokenizerConfig> {
        let file = format!("{prefix}tokenizer_config.json");
        let mut keys: Object = store.json(&file)?.unwrap_or_default();
        // Beside a tokenizer.json, transformers takes these two only as arguments.
        keys.retain(|key, _| key != "add_bos_token" && key != "add_eos_token");
        let mut older_added_tokens = BTreeMap::new();
        if !keys.contains_key("added_tokens_decoder") {
            let tokens = store.rare_json(&format!("{prefix}special_tokens_map.json"))?;
            keys.extend::<Object>(tokens.unwrap_or_default());
            let added = store.rare_json(&format!("{prefix}added_tokens.json"))?;
            older_added_tokens = added.unwrap_or_default();
        }
        let refused_argument = REFUSED_ARGUMENTS.iter().find(|key| is_set(arguments.get(**key)));
        keys.extend(arguments.into_iter().filter(|(key, _)| key != "tokenizer_class"));
        if let Some(key) =
            refused_argument.or(REFUSED_KEYS.iter().find(|key| is_set(keys.get(**key))))
        {
            return Err(store.unsupported(&file, format_args!("{key} cannot be applied")));
        }
        let config = serde_json::from_value(keys.into()).map_err(|why| store.malformed(&file, why));
        Ok(TokenizerConfig { older_added_tokens, ..config? })
    }

    pub(crate) fn max_length(&self) -> Option<usize> {
        let stated = self.model_max_length.or(self.max_len);
        stated.filter(|limit| *limit < LARGEST_REAL_LIMIT).map(|limit| limit as usize)
    }

    /// The chat template: the only one, or the one named `default`.
    pub fn chat_template(&self) -> Option<&str> {
        match self.others.get("chat_template")? {
            Value::Array(all) => {
                all.iter().find(|one| one["name"] == "default")?["template"].as_str()
            }
            only => only.as_str(),
        }
    }

    /// The text of each special token that has a role, by that role: `bos_token` and so on.
    pub fn named_tokens(&self) -> BTreeMap<String, String> {
        let class = Class::named_by(self);
        let stated = self.others.keys().map(String::as_str).filter(|key| key.ends_with("_token"));
        let roles = stated.chain(class.default_tokens().iter().map(|(role, _)| *role));
        roles.filter_map(|role| Some((role.into(), self.token(role, class)?.content))).collect()
    }

    /// A switch, unless it is absent or null. Python takes any value for true or false.
    pub(super) fn switch(&self, key: &str) -> Option<bool> {
        self.others.get(key).filter(|value| !value.is_null()).map(|value| is_set(Some(value)))
    }

    /// The token with a role such as `pad_token`: the stated one, or else the class's.
    pub(super) fn token(&self, role: &str, class: Class) -> Option<AddedToken> {
        match self.others.get(role) {
            Some(stated) => special_token(stated),
            None => {
                let (_, content) = class.default_tokens().iter().find(|(name, _)| *name == role)?;
                special_token(&(*content).into())
            }
        }
    }

    /// Every token that is named as special, in the order in which new ones get their ids.
    pub(super) fn special_tokens(&self, class: Class) -> Vec<AddedToken> {
        let usual =
            ["bos", "eos", "unk", "sep", "pad", "cls", "mask"].map(|r| format!("{r}_token"));
        let own = self.others.keys().filter(|key| key.ends_with("_token") && !usual.contains(key));
        let mut tokens: Vec<_> =
            usual.iter().chain(own).filter_map(|role| self.token(role, class)).collect();
        let mut lists = EXTRA_TOKENS.iter().map(|key| self.others.get(*key));
        match lists.find(|list| is_set(*list)).flatten() {
            Some(Value::Array(extra)) => tokens.extend(extra.iter().filter_map(special_token)),
            Some(Value::Object(extra)) => tokens.extend(extra.values().filter_map(special_token)),
            _ => {}
        }
        tokens
    }
}

/// A token is written as its text, or as an object with its options.
fn special_token(value: &Value) -> Option<AddedToken> {
    let token = match value {
        Value::String(content) => AddedToken { content: content.clone(), ..AddedToken::default() },
        Value::Object(_) => AddedToken::deserialize(value).ok()?,
        _ => return None,
    };
    Some(AddedToken { special: true, ..token }).filter(|token| !token.content.is_empty())
}

/// Python's truth.
pub(super) fn is_set(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => false,
        Some(Value::Bool(on)) => *on,
        Some(Value::Number(number)) => number.as_f64() != Some(0.0),
        Some(Value::String(text)) => !text.is_empty(),
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(keys)) => !keys.is_empty(),
    }
}
