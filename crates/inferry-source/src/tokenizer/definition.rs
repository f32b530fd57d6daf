//! A `tokenizer.json` whose steps can be changed before it is loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::class::Class;
use super::config::{AddedToken, TokenizerConfig, is_set};
use crate::{Error, Result, error};

/// The vocabulary and the merges can have many megabytes, so they stay the text that they were.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

const LARGE_FIELDS: [&str; 2] = ["vocab", "merges"];

#[derive(Serialize)]
pub(super) struct Definition<'a> {
    /// All but the model: `normalizer`, `pre_tokenizer`, `added_tokens` and so on.
    #[serde(flatten)]
    pub(super) steps: Value,
    pub(super) model: Model<'a>,
}

#[derive(Serialize)]
pub(super) struct Model<'a> {
    #[serde(flatten)]
    pub(super) options: Value,
    #[serde(flatten)]
    large: Fields<'a>,
}

impl<'a> Definition<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Definition<'a>> {
        let values = |fields: Fields<'_>| -> Result<Value> {
            let parse = |(key, raw): (_, &RawValue)| Ok((key, raw.get().parse::<Value>()?));
            fields.into_iter().map(parse).collect::<serde_json::Result<_>>().map_err(invalid)
        };
        let mut steps: Fields<'a> = serde_json::from_str(text).map_err(invalid)?;
        let model = steps.remove("model").ok_or_else(|| invalid("it has no model"))?;
        let model: Fields<'a> = serde_json::from_str(model.get()).map_err(invalid)?;
        let (large, options) =
            model.into_iter().partition(|(key, _)| LARGE_FIELDS.contains(&&**key));
        Ok(Definition { steps: values(steps)?, model: Model { options: values(options)?, large } })
    }

    /// `BPE`, `Unigram`, `WordPiece` or `WordLevel`. Early files do not say, but their fields do.
    pub(super) fn model_type(&self) -> &str {
        let Model { options, large } = &self.model;
        match options["type"].as_str() {
            Some(stated) => stated,
            None if large.contains_key("merges") => "BPE",
            None if options.get("continuing_subword_prefix").is_some() => "WordPiece",
            None if options.get("unk_id").is_some() => "Unigram",
            None => "WordLevel",
        }
    }

    /// The id of `token` in the vocabulary of a Unigram model.
    pub(super) fn unigram_id(&self, token: &str) -> Option<usize> {
        let vocabulary = self.model.large.get("vocab")?.get();
        let scored: Vec<(String, IgnoredAny)> = serde_json::from_str(vocabulary).ok()?;
        scored.iter().position(|(piece, _)| piece == token)
    }

    /// The step of this type in `slot`, such as `normalizer`, whether alone or in a sequence.
    pub(super) fn step(&self, slot: &str, kind: &str) -> Option<&Value> {
        members(&self.steps[slot]).iter().find(|step| step["type"] == kind)
    }

    /// Whether it is a BPE whose tokens come from its merges alone, wherever a word starts or ends.
    pub(super) fn has_plain_merges(&self) -> bool {
        let options =
            ["continuing_subword_prefix", "end_of_word_suffix", "ignore_merges", "dropout"];
        self.model_type() == "BPE" && !options.iter().any(|key| is_set(self.model.options.get(key)))
    }

    /// Lower-casing is a step of the tokenizer, so that it spares special tokens such as `[SEP]`.
    pub(super) fn lower_case_first(&mut self) {
        if self.step("normalizer", "Lowercase").is_none() {
            let steps = [&[json!({ "type": "Lowercase" })], members(&self.steps["normalizer"])];
            self.steps["normalizer"] = json!({ "type": "Sequence", "normalizers": steps.concat() });
        }
    }

    /// Makes the added tokens those that the settings list, and those that they name as `special`.
    pub(super) fn add_tokens(
        &mut self,
        config: &TokenizerConfig,
        class: Class,
        special: &[AddedToken],
    ) -> Result<()> {
        let own = Option::<Vec<AddedToken>>::deserialize(&self.steps["added_tokens"]);
        let own = own.map_err(invalid)?.unwrap_or_default();
        let named: BTreeSet<&str> = special.iter().map(|token| &*token.content).collect();
        let mut listed = BTreeMap::new();
        for (content, &id) in &config.older_added_tokens {
            let (content, special) = (content.clone(), named.contains(&**content));
            listed.insert(id, AddedToken { content, special, ..AddedToken::default() });
        }
        match &config.added_tokens_decoder {
            Some(stated) => {
                for (id, token) in stated {
                    let not_an_id =
                        |_| invalid(format_args!("added_tokens_decoder has the id {id:?}"));
                    listed.insert(id.parse().map_err(not_an_id)?, token.clone());
                }
            }
            None => listed.extend(own.iter().map(|token| (token.id, token.clone()))),
        }

        // A token that the vocabulary lacks gets the next free id, so the order counts.
        let mut tokens = if class.is_rebuilt() { Vec::new() } else { own };
        let mut places: BTreeMap<String, usize> =
            tokens.iter().map(|token| token.content.clone()).zip(0..).collect();
        let listed = listed.into_values().map(|token| (token, true));
        for (token, replaces) in listed.chain(special.iter().map(|token| (token.clone(), false))) {
            match *places.entry(token.content.clone()).or_insert(tokens.len()) {
                place if place == tokens.len() => tokens.push(token),
                place if replaces => tokens[place] = token,
                _ => {}
            }
        }
        for token in &mut tokens {
            token.normalized.get_or_insert(!token.special);
            token.special |= named.contains(&*token.content);
        }
        self.steps["added_tokens"] = json!(tokens);
        Ok(())
    }

    pub(super) fn build(&self) -> Result<tokenizers::Tokenizer> {
        tokenizers::from_str(&serde_json::to_string(self).map_err(invalid)?).map_err(invalid)
    }
}

/// The steps of a sequence, or a step that is alone.
fn members(step: &Value) -> &[Value] {
    match step["normalizers"].as_array().or(step["pretokenizers"].as_array()) {
        Some(members) => members,
        None if step.is_null() => &[],
        None => std::slice::from_ref(step),
    }
}

fn invalid(why: impl fmt::Display) -> Error {
    error::invalid(why.to_string())
}
