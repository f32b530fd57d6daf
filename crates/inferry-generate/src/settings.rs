//! How one request is answered.

use inferry_source::error::bad_input;

use crate::Result;

/// How tokens are chosen, and when to stop. Start from [`Generator::settings`](crate::Generator::settings),
/// which has the model's own.
///
/// The penalty applies first, and then the temperature, `top_k`, `top_p` and `min_p`, as in transformers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens to write. The model's context is always a limit too.
    pub max_new_tokens: Option<usize>,
    /// The most tokens with the prompt's. It counts only where `max_new_tokens` is `None`.
    pub max_length: Option<usize>,
    /// Divides the logits. At 0, the likeliest token is always taken.
    pub temperature: f32,
    /// Keeps only this many of the likeliest tokens, and any that tie with the last. 0 keeps all.
    pub top_k: usize,
    /// Keeps the fewest of the likeliest tokens that have this much of the probability.
    pub top_p: f32,
    /// Keeps the tokens that have at least this share of the likeliest one's probability.
    pub min_p: f32,
    /// Above 1, it makes the tokens of the prompt and of the answer so far less likely.
    pub repetition_penalty: f32,
    /// Makes the random choices repeatable.
    pub seed: Option<u64>,
    /// The answer ends before the first of these strings.
    pub stop: Vec<String>,
    /// The answer ends with the first of these tokens.
    pub end_tokens: Vec<u32>,
    /// Whether to give the log-probability of each token that is written.
    pub logprobs: bool,
    /// Whether to give those of the prompt's tokens too, for which all of it is read anew.
    pub prompt_logprobs: bool,
    /// How many of the likeliest tokens each [`Token`](crate::Token) lists.
    pub top_logprobs: usize,
    /// A JSON Schema that the answer must match.
    pub json_schema: Option<serde_json::Value>,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let shares = 0.0..=1.0;
        let Settings { temperature, top_p, min_p, repetition_penalty: penalty, .. } = *self;
        let rules = [
            ("temperature", temperature, (0.0..=f32::MAX).contains(&temperature), "0 or more"),
            ("top_p", top_p, shares.contains(&top_p), "from 0 to 1"),
            ("min_p", min_p, shares.contains(&min_p), "from 0 to 1"),
            ("repetition_penalty", penalty, penalty.is_normal() && penalty > 0.0, "above 0"),
        ];
        if let Some((name, value, _, range)) = rules.into_iter().find(|(_, _, holds, _)| !holds) {
            return Err(bad_input(format!("{name} is {value}, but must be {range}")));
        }
        if self.max_new_tokens == Some(0) {
            return Err(bad_input("max_new_tokens must be at least 1".into()));
        }
        if self.stop.iter().any(String::is_empty) {
            return Err(bad_input("a stop string cannot be empty".into()));
        }
        Ok(())
    }
}
