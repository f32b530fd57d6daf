//! A completion as OpenAI's API words it, whole or in chunks.

use std::sync::Arc;

use inferry::generate::{Completion, FinishReason, Prompt, Token};
use serde_json::{Map, Value, json};

use super::request::Request;
use crate::generation::LanguageModel;
use crate::statistics::unix_time;

/// What the API gives for a token that cannot occur, since JSON has no infinity.
const LEAST_LOGPROB: f32 = -9999.0;

pub(super) struct Writer {
    model: Arc<LanguageModel>,
    is_chat: bool,
    is_streamed: bool,
    has_logprobs: bool,
    /// The fields that every chunk repeats.
    envelope: Value,
    /// For each choice, the characters of its prompt and of its text so far.
    offsets: Vec<usize>,
    has_begun: bool,
    prompt_tokens: usize,
    completion_tokens: usize,
}

impl Writer {
    pub(super) fn new(name: &str, model: Arc<LanguageModel>, request: &Request) -> Writer {
        let (is_chat, now) = (matches!(request.prompts[0], Prompt::Chat(_)), unix_time());
        let (prefix, object) = match (is_chat, request.is_streamed) {
            (true, true) => ("chatcmpl", "chat.completion.chunk"),
            (true, false) => ("chatcmpl", "chat.completion"),
            (false, _) => ("cmpl", "text_completion"),
        };
        let id = format!("{prefix}-{:x}", now.as_nanos());
        let length = |prompt: &Prompt| {
            if let Prompt::Text(text) = prompt { text.chars().count() } else { 0 }
        };
        Writer {
            model,
            is_chat,
            is_streamed: request.is_streamed,
            has_logprobs: request.logprobs.is_some(),
            envelope: json!({ "id": id, "object": object, "created": now.as_secs(), "model": name }),
            offsets: request.prompts.iter().map(length).collect(),
            has_begun: false,
            prompt_tokens: 0,
            completion_tokens: 0,
        }
    }

    /// Whether a chunk for this token would tell the client anything.
    pub(super) fn shows(&self, token: &Token) -> bool {
        self.has_logprobs || !token.text.is_empty()
    }

    /// Adds a finished choice to the usage.
    pub(super) fn count(&mut self, completion: &Completion) -> FinishReason {
        self.prompt_tokens += completion.prompt_tokens.len();
        self.completion_tokens += completion.tokens.len();
        completion.finish_reason
    }

    pub(super) fn answer(&self, choices: Vec<Value>, with_usage: bool) -> Value {
        let (mut answer, prompt, written) =
            (self.envelope.clone(), self.prompt_tokens, self.completion_tokens);
        answer["choices"] = choices.into();
        if with_usage {
            answer["usage"] = json!({ "prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written });
        }
        answer
    }

    /// The next `tokens` of a choice, and why it ends if it does.
    pub(super) fn choice(
        &mut self,
        index: usize,
        tokens: &[Token],
        end: Option<FinishReason>,
    ) -> Value {
        let text = String::from_iter(tokens.iter().map(|token| &*token.text));
        let mut choice = json!({ "index": index, "finish_reason": end.map(|end| end.to_string()), "logprobs": null });
        if self.has_logprobs {
            // A special token, such as the one that ends an answer, is no part of its text.
            let model = self.model.clone();
            let tokens =
                tokens.iter().filter(|token| !model.generator.tokenizer().is_special(token.id));
            choice["logprobs"] = match self.is_chat {
                true => {
                    json!({ "content": Value::from_iter(tokens.map(|token| self.chat_logprobs(token))) })
                }
                false => self.text_logprobs(index, tokens),
            };
        }
        match (self.is_chat, self.is_streamed, std::mem::replace(&mut self.has_begun, true)) {
            (false, ..) => choice["text"] = text.into(),
            (true, false, _) => choice["message"] = json!({ "role": "assistant", "content": text }),
            (true, true, false) => {
                choice["delta"] = json!({ "role": "assistant", "content": text })
            }
            (true, true, true) => choice["delta"] = json!({ "content": text }),
        }
        choice
    }

    fn chat_logprobs(&self, token: &Token) -> Value {
        let entry = |&(id, logprob): &(u32, f32)| json!({ "token": self.name(id), "bytes": self.model.spell(id), "logprob": logprob.max(LEAST_LOGPROB) });
        let mut own = entry(&(token.id, token.logprob.unwrap_or_default()));
        own["top_logprobs"] = token.likeliest.iter().map(entry).collect();
        own
    }

    fn text_logprobs<'a>(
        &mut self,
        index: usize,
        tokens: impl Iterator<Item = &'a Token>,
    ) -> Value {
        let (mut names, mut logprobs, mut likeliest, mut offsets) =
            (vec![], vec![], vec![], vec![]);
        for token in tokens {
            let own = (token.id, token.logprob.unwrap_or_default());
            let entry =
                |&(id, logprob): &(u32, f32)| (self.name(id), logprob.max(LEAST_LOGPROB).into());
            likeliest.push(Map::from_iter(token.likeliest.iter().chain([&own]).map(entry)));
            names.push(self.name(token.id));
            logprobs.push(own.1.max(LEAST_LOGPROB));
            offsets.push(self.offsets[index]);
            self.offsets[index] += token.text.chars().count();
        }
        json!({ "tokens": names, "token_logprobs": logprobs, "top_logprobs": likeliest, "text_offset": offsets })
    }

    /// A token's text. One that holds part of a character is written as the API does: `bytes:\xe6\xb8`.
    fn name(&self, token: u32) -> String {
        String::from_utf8(self.model.spell(token))
            .unwrap_or_else(|error| format!("bytes:{}", error.as_bytes().escape_ascii()))
    }
}
