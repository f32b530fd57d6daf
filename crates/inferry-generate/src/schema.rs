//! Rules out the tokens that would not match a JSON Schema.

use std::fmt::Display;
use std::sync::Arc;

use inferry_source::{Tokenizer, error};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use serde_json::Value;

use crate::{Error, Result};

/// Enough to indent with. Without a limit, a small model may write white space for ever.
const WHITE_SPACE: &str = r"[\x20\x0A\x0D\x09]{1,40}";

/// A model's tokens, arranged for matching.
pub(crate) struct Vocabulary(ParserFactory);

/// How far one answer has come in its schema.
pub(crate) struct Constraint(Matcher);

fn refusal(why: impl Display) -> Error {
    let why = why.to_string();
    error::bad_input(format!(
        "the JSON Schema cannot be applied: {}",
        why.lines().next().unwrap_or("")
    ))
}

impl Vocabulary {
    pub(crate) fn new(tokenizer: &Tokenizer, size: usize) -> Result<Vocabulary> {
        let mut tokens = tokenizer.token_bytes(size);
        // The end of a text is a token of its own here, since a model may have several or none.
        tokens.push([&[TokTrie::SPECIAL_TOKEN_MARKER], &b"end"[..]].concat());
        let trie = TokTrie::from(&TokRxInfo::new(size as u32 + 1, size as u32), &tokens);
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&environment).map_err(refusal)?;
        factory.quiet();
        Ok(Vocabulary(factory))
    }

    pub(crate) fn constraint(&self, schema: &Value) -> Result<Constraint> {
        let mut schema = match schema {
            Value::Bool(true) => Value::Object(Default::default()),
            Value::Object(_) => schema.clone(),
            _ => return Err(refusal("it must be an object")),
        };
        let whitespace_pattern = Some(WHITE_SPACE.into());
        JsonCompileOptions { whitespace_pattern, ..Default::default() }.apply_to(&mut schema);
        let parser =
            self.0.create_parser(TopLevelGrammar::from_json_schema(schema)).map_err(refusal)?;
        Ok(Constraint(Matcher::new(Ok(parser))))
    }
}

impl Constraint {
    /// Sets the logits of tokens that cannot come next to -inf.
    pub(crate) fn mask(&mut self, logits: &mut [f32], end_tokens: &[u32]) -> Result<()> {
        let allowed = self.0.compute_mask().map_err(refusal)?;
        let may_end = allowed.is_allowed(logits.len() as u32);
        for (logit, id) in logits.iter_mut().zip(0..) {
            if !(if end_tokens.contains(&id) { may_end } else { allowed.is_allowed(id) }) {
                *logit = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    /// Takes the token that was chosen, and says whether the answer is now complete.
    pub(crate) fn advance(&mut self, token: u32) -> Result<bool> {
        self.0.consume_token(token).map_err(refusal)?;
        Ok(self.0.is_stopped())
    }
}
