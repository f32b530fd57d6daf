//! `/v1/embeddings`

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::http::embeddings::{Embedded, Request};
use crate::http::fields::{self, Fields};
use crate::http::reply;
use crate::refusal::Result;

/// Clients make token ids with OpenAI's vocabulary, which is not the model's.
const NOT_TOKEN_IDS: &str = ", not token ids; in LangChain, set check_embedding_ctx_length=False";

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Float,
    Base64,
}

#[derive(Serialize)]
#[serde(tag = "object", rename = "list")]
struct List {
    data: Vec<Embedding>,
    model: String,
    usage: Usage,
}

#[derive(Serialize)]
#[serde(tag = "object", rename = "embedding")]
struct Embedding {
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Float(Vec<f32>),
    Base64(String),
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: usize,
    total_tokens: usize,
}

pub(crate) fn read(fields: &mut Fields) -> Result<(Request, Format)> {
    fields.ignore(&["user"]);
    let format = fields.take("encoding_format")?.unwrap_or(Format::Float);
    Ok((Request::read(fields.need_texts("input", NOT_TOKEN_IDS)?, fields)?, format))
}

pub(in crate::http) async fn embeddings(
    call: Arc<Call>,
    _: Parts,
    body: Bytes,
) -> Result<Response> {
    let (request, format) = fields::parse(&call, body, read).await?;
    let entry = move |(index, vector): (usize, Vec<f32>)| {
        let embedding = match format {
            Format::Float => Vector::Float(vector),
            Format::Base64 => {
                let bytes: Vec<u8> = vector.iter().flat_map(|x| x.to_le_bytes()).collect();
                Vector::Base64(BASE64_STANDARD.encode(bytes))
            }
        };
        Embedding { index, embedding }
    };
    let write = move |Embedded { vectors, tokens, model }| {
        let data = vectors.into_iter().enumerate().map(entry).collect();
        reply::json(&List {
            data,
            model,
            usage: Usage { prompt_tokens: tokens, total_tokens: tokens },
        })
    };
    request.answer(&call, write).await
}
