//! `/tokenize`

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;

use super::any_pipeline;
use crate::call::Call;
use crate::http::fields::{self, Fields};
use crate::http::reply;
use crate::refusal::Result;
use crate::texts::{Text, check_lengths};

/// About what a token takes, in memory and as JSON.
const TOKEN_BYTES: usize = 160;

pub(crate) struct Request {
    model: Option<String>,
    texts: Vec<Text>,
    add_special_tokens: bool,
}

#[derive(Serialize)]
struct Token {
    id: u32,
    text: String,
    special: bool,
    /// The API allows null for these, and the tokenizer keeps no offsets.
    start: (),
    stop: (),
}

pub(crate) fn read(fields: &mut Fields) -> Result<Request> {
    Ok(Request {
        model: fields.take("model")?,
        texts: fields.need_texts("inputs", "")?.into_iter().map(Text::single).collect(),
        add_special_tokens: fields.take("add_special_tokens")?.unwrap_or(true),
    })
}

pub(in crate::http) async fn tokenize(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let (size, request) = (body.len(), fields::parse(&call, body, read).await?);
    check_lengths(&request.texts)?;
    let work = move |call: &Call| {
        let (served, model) = any_pipeline(&call.service.catalog, request.model.as_deref())?;
        call.admit(served)?;
        let tokenizer = model.tokenizer();
        let token = |id| {
            let text = tokenizer.id_to_token(id).unwrap_or_default();
            Token { id, text, special: tokenizer.is_special(id), start: (), stop: () }
        };
        let tokens = |text: &Text| {
            let ids = match request.add_special_tokens {
                true => tokenizer.tokenize(&text.first)?,
                false => tokenizer.encode_bare(&text.first, usize::MAX)?,
            };
            call.hold(ids.len() * TOKEN_BYTES)?;
            Ok(Vec::from_iter(ids.into_iter().map(token)))
        };
        Ok(reply::json(&request.texts.iter().map(tokens).collect::<Result<Vec<_>>>()?))
    };
    call.offload(size, work).await
}
