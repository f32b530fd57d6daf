//! The fields of a request for a completion, and the settings that they stand for.

use inferry::generate::{Message, Prompt, Settings};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::http::fields::{Capped, Fields, from_json};
use crate::refusal::{Cause, Result, bad_request};

const MOST_MESSAGES: usize = 4096;
const MOST_PROMPTS: usize = 64;

/// As in OpenAI's API.
const MOST_TOP_LOGPROBS: usize = 20;
const TOKENS_OF_A_COMPLETION: usize = 16;

/// Each token is compared with every stop string, so all of them together have a limit.
const MOST_STOP_BYTES: usize = 4096;

pub(crate) struct Request {
    pub(super) model: Option<String>,
    pub(super) prompts: Vec<Prompt>,
    pub(super) is_streamed: bool,
    pub(super) streams_usage: bool,
    /// If log-probabilities are wanted, of how many of the likeliest tokens.
    pub(super) logprobs: Option<usize>,
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    top_p: Option<f32>,
    top_k: Option<usize>,
    min_p: Option<f32>,
    repetition_penalty: Option<f32>,
    seed: Option<u64>,
    stop: Vec<String>,
    ignores_end: bool,
    json_schema: Option<Value>,
}

impl Request {
    pub(crate) fn chat(fields: &mut Fields) -> Result<Request> {
        let messages =
            fields.need::<Capped<&RawValue, MOST_MESSAGES>>("messages")?.all("messages")?;
        let read = |(at, raw): (usize, &RawValue)| {
            let message = from_json::<Fields>(raw.get().as_bytes()).and_then(|it| it.read(message));
            message.map_err(|why| why.cause.because(format_args!("message {at}: {why}")))
        };
        let messages = messages.into_iter().enumerate().map(read).collect::<Result<_>>()?;
        let logprobs = match (fields.take("logprobs")?, fields.take("top_logprobs")?) {
            (Some(true), top) => Some(top.unwrap_or(0)),
            (_, None | Some(0)) => None,
            _ => return Err(bad_request!("top_logprobs needs \"logprobs\": true")),
        };
        fields.allow_only("tools", &[json!([])])?;
        fields.allow_only("tool_choice", &[json!("none"), json!("auto")])?;
        fields.allow_only("modalities", &[json!(["text"])])?;
        fields.allow_only("store", &[json!(false)])?;
        fields.ignore(&[
            "parallel_tool_calls",
            "metadata",
            "prompt_cache_key",
            "safety_identifier",
        ]);
        let newer_limit = fields.take("max_completion_tokens")?;
        let request = Request::read(vec![Prompt::Chat(messages)], logprobs, fields)?;
        Ok(Request { max_tokens: newer_limit.or(request.max_tokens), ..request })
    }

    pub(crate) fn completion(fields: &mut Fields) -> Result<Request> {
        let prompts = fields.need_texts("prompt", ", not token ids")?;
        if prompts.len() > MOST_PROMPTS {
            return Err(Cause::TooLarge
                .because(format_args!("a request has at most {MOST_PROMPTS} prompts")));
        }
        fields.allow_only("best_of", &[json!(1)])?;
        fields.allow_only("echo", &[json!(false)])?;
        fields.allow_only("suffix", &[json!("")])?;
        let prompts = prompts.into_iter().map(Prompt::Text).collect();
        let request = Request::read(prompts, fields.take("logprobs")?, fields)?;
        Ok(Request { max_tokens: request.max_tokens.or(Some(TOKENS_OF_A_COMPLETION)), ..request })
    }

    /// The fields of both routes.
    fn read(prompts: Vec<Prompt>, logprobs: Option<usize>, fields: &mut Fields) -> Result<Request> {
        if logprobs.is_some_and(|count| count > MOST_TOP_LOGPROBS) {
            return Err(bad_request!(
                "logprobs lists at most {MOST_TOP_LOGPROBS} tokens for each place"
            ));
        }
        fields.allow_only("n", &[json!(1)])?;
        fields.allow_only("frequency_penalty", &[json!(0)])?;
        fields.allow_only("presence_penalty", &[json!(0)])?;
        fields.allow_only("logit_bias", &[json!({})])?;
        fields.ignore(&["user"]);
        let stop = fields.take_texts("stop", "")?.unwrap_or_default();
        if stop.iter().map(String::len).sum::<usize>() > MOST_STOP_BYTES {
            return Err(bad_request!(
                "the strings of stop may have {MOST_STOP_BYTES} bytes together"
            ));
        }
        let streams_usage = fields.take::<Fields>("stream_options")?.map(|options| {
            options.read(|options| {
                options.allow_only("include_obfuscation", &[json!(false)])?;
                options.take("include_usage")
            })
        });
        let format = fields.take::<Fields>("response_format")?.map(|format| format.read(schema));
        Ok(Request {
            model: fields.take("model")?,
            prompts,
            is_streamed: fields.take("stream")?.unwrap_or(false),
            streams_usage: streams_usage.transpose()?.flatten().unwrap_or(false),
            logprobs,
            max_tokens: fields.take("max_tokens")?,
            temperature: fields.take("temperature")?,
            top_p: fields.take("top_p")?,
            top_k: fields.take("top_k")?,
            min_p: fields.take("min_p")?,
            repetition_penalty: fields.take("repetition_penalty")?,
            seed: fields.take("seed")?.map(|seed: i128| seed as u64),
            stop,
            ignores_end: fields.take("ignore_eos")?.unwrap_or(false),
            json_schema: format.transpose()?.flatten(),
        })
    }

    /// The model's own settings, with those that the request states in their place.
    pub(super) fn settings(&self, mut settings: Settings) -> Settings {
        settings.max_new_tokens = self.max_tokens.or(settings.max_new_tokens);
        settings.temperature = self.temperature.unwrap_or(settings.temperature);
        settings.top_p = self.top_p.unwrap_or(settings.top_p);
        settings.top_k = self.top_k.unwrap_or(settings.top_k);
        settings.min_p = self.min_p.unwrap_or(settings.min_p);
        settings.repetition_penalty =
            self.repetition_penalty.unwrap_or(settings.repetition_penalty);
        settings.seed = self.seed;
        settings.stop.extend(self.stop.iter().cloned());
        settings.end_tokens.retain(|_| !self.ignores_end);
        (settings.logprobs, settings.top_logprobs) =
            (self.logprobs.is_some(), self.logprobs.unwrap_or(0));
        settings.json_schema = self.json_schema.clone();
        settings
    }
}

fn message(fields: &mut Fields) -> Result<Message> {
    let role = match &*fields.need::<String>("role")? {
        "system" | "developer" => "system",
        "user" => "user",
        "assistant" => "assistant",
        other => return Err(bad_request!("the role {other:?} is not supported")),
    };
    fields.allow_only("tool_calls", &[json!([])])?;
    fields.ignore(&["annotations"]);
    let content = fields.need::<&RawValue>("content")?.get().as_bytes();
    if !content.starts_with(b"[") {
        return Ok(Message::new(role, from_json::<String>(content)?));
    }
    let text = |part: &mut Fields| match &*part.need::<String>("type")? {
        "text" => part.need::<String>("text"),
        other => Err(bad_request!("content of the type {other:?} is not supported")),
    };
    let parts =
        from_json::<Capped<&RawValue, MOST_MESSAGES>>(content)?.all("parts of a message")?;
    let texts = parts.iter().map(|part| from_json::<Fields>(part.get().as_bytes())?.read(text));
    Ok(Message::new(role, texts.collect::<Result<Vec<_>>>()?.join("\n")))
}

fn schema(format: &mut Fields) -> Result<Option<Value>> {
    let stated = match &*format.need::<String>("type")? {
        "text" => return Ok(None),
        "json_object" => None,
        "json_schema" => format.need::<Fields>("json_schema")?.read(|fields| {
            // A schema always holds strictly, and the model sees neither it nor its description.
            fields.ignore(&["name", "description", "strict"]);
            fields.take_value("schema")
        })?,
        other => return Err(bad_request!("the response_format {other:?} is not supported")),
    };
    Ok(Some(stated.unwrap_or_else(|| json!({ "type": "object" }))))
}
