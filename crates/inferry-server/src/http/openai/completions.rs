//! `/v1/chat/completions` and `/v1/completions`, whole or as server-sent events.

use std::fmt::Display;
use std::sync::Arc;

use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::Frame;
use inferry::generate::Progress;

use super::choices::Writer;
use super::request::Request;
use crate::call::Call;
use crate::delivery::Outlet;
use crate::generation::Generation;
use crate::http::fields;
use crate::http::reply::{self, Dialect};
use crate::refusal::{Cause, Result};

/// About what a token takes until it is sent, and what each log-probability takes on its way into JSON.
const TOKEN_BYTES: usize = 96;
const LOGPROB_BYTES: usize = 1024;

pub(in crate::http) async fn chat(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    complete(&call, fields::parse(&call, body, Request::chat).await?).await
}

pub(in crate::http) async fn completions(
    call: Arc<Call>,
    _: Parts,
    body: Bytes,
) -> Result<Response> {
    complete(&call, fields::parse(&call, body, Request::completion).await?).await
}

async fn complete(call: &Arc<Call>, request: Request) -> Result<Response> {
    let (served, model) =
        call.service
            .catalog
            .of_kind(request.model.as_deref(), "a language model", |it| it.language.as_ref())?;
    call.admit(served)?;
    let writer = Writer::new(&served.name, model.clone(), &request);
    let (settings, model) = (request.settings(model.generator.settings()), model.clone());
    let Request { prompts, is_streamed, streams_usage, logprobs, .. } = request;
    let choices = prompts.len();
    let mut generation = call.offload(usize::MAX, move |_| model.start(prompts, &settings)).await?;
    if !is_streamed {
        let token_bytes =
            TOKEN_BYTES + logprobs.map_or(0, |likeliest| (1 + likeliest) * LOGPROB_BYTES);
        return whole(call, generation, writer, choices, token_bytes).await;
    }
    // Until the first token, a failure can still have a status of its own.
    let first = next(&mut generation).await?;
    let (outlet, body) = Outlet::open(call.clone(), None);
    let events = Events { call: call.clone(), outlet, writer };
    tokio::spawn(events.run(first, generation, streams_usage));
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-cache"),
        // Otherwise nginx holds the events back.
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, body).into_response())
}

/// `None` once every choice has ended.
async fn next(generation: &mut Generation) -> Result<Option<(usize, Progress)>> {
    match generation.recv().await {
        Some((_, Progress::End(Err(error)))) => Err(error.into()),
        other => Ok(other),
    }
}

async fn whole(
    call: &Arc<Call>,
    mut generation: Generation,
    mut writer: Writer,
    choices: usize,
    token_bytes: usize,
) -> Result<Response> {
    let (mut choices, mut bytes) = (vec![(Vec::new(), None); choices], 0);
    while let Some((index, progress)) = next(&mut generation).await? {
        match progress {
            Progress::Token(token) => {
                call.hold(token_bytes)?;
                bytes += token_bytes;
                choices[index].0.push(token);
            }
            Progress::End(completion) => choices[index].1 = Some(writer.count(&completion?)),
        }
    }
    let write = move |_: &Call| {
        let choices = choices.iter().enumerate();
        let choices =
            choices.map(|(index, (tokens, end))| writer.choice(index, tokens, *end)).collect();
        Ok(reply::json(&writer.answer(choices, true)))
    };
    call.offload(bytes, write).await
}

/// A streamed answer.
struct Events {
    call: Arc<Call>,
    outlet: Outlet,
    writer: Writer,
}

impl Events {
    async fn run(
        mut self,
        first: Option<(usize, Progress)>,
        generation: Generation,
        with_usage: bool,
    ) {
        let outcome = self.relay(first, generation, with_usage).await;
        self.call.conclude(outcome.as_ref().err().map(|refusal| refusal.cause));
        self.call.renew_time();
        let last = match outcome {
            Ok(()) => "[DONE]".into(),
            Err(refusal) => Dialect::OpenAi.error(&refusal).to_string(),
        };
        if self.send(last).await.is_ok() {
            self.outlet.finish().await;
        }
    }

    /// However it ends, the generation is dropped, which cancels what is left of it.
    async fn relay(
        &mut self,
        mut event: Option<(usize, Progress)>,
        mut generation: Generation,
        with_usage: bool,
    ) -> Result<()> {
        while let Some((index, progress)) = event {
            self.call.renew_time();
            self.call.reset_pace();
            let choice = match progress {
                Progress::Token(token) if !self.writer.shows(&token) => None,
                Progress::Token(token) => Some(self.writer.choice(index, &[token], None)),
                Progress::End(completion) => {
                    let end = self.writer.count(&completion?);
                    Some(self.writer.choice(index, &[], Some(end)))
                }
            };
            if let Some(choice) = choice {
                self.send(self.writer.answer(vec![choice], false)).await?;
            }
            event = tokio::select! {
                event = self.call.within_time(next(&mut generation)) => event?,
                () = self.outlet.closed() => return Err(Cause::Abandoned.because("the client has gone")),
            };
        }
        if with_usage { self.send(self.writer.answer(Vec::new(), true)).await } else { Ok(()) }
    }

    /// JSON escapes line ends, so no text can end the event.
    async fn send(&self, data: impl Display) -> Result<()> {
        self.outlet.send(Frame::data(format!("data: {data}\n\n").into())).await
    }
}
