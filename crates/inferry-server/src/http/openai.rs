//! `/v1/embeddings`, as OpenAI's clients call it.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use inferry::ndarray::{Array1, s};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{body, reply};
use crate::call::{Call, offload};
use crate::refusal::{Result, bad_request};
use crate::texts::{Text, TextModel, check_count};

#[derive(Deserialize)]
struct Request {
    input: Box<RawValue>,
    model: Option<String>,
    encoding_format: Option<Format>,
    dimensions: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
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

pub(super) async fn embeddings(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let Request { input, model, encoding_format, dimensions } = body::parse(body).await?;
    let (served, queue) =
        call.service.catalog.pipeline(model.as_deref(), "an embedder", TextModel::embedder)?;
    call.admit(served)?;
    let texts = offload(input.get().len(), move || texts(input.get())).await?;
    let (answers, model) = (queue.answer(texts).await?, served.name.clone());
    let bytes = answers.iter().map(|answer| answer.value.len() * size_of::<f32>()).sum();
    offload(bytes, move || {
        let tokens = answers.iter().map(|answer| answer.tokens).sum();
        let mut data = Vec::new();
        for (index, answer) in answers.into_iter().enumerate() {
            let vector = shortened(answer.value, dimensions)?;
            reply::check_finite(vector.iter().copied())?;
            let embedding = match encoding_format.unwrap_or(Format::Float) {
                Format::Float => Vector::Float(vector.to_vec()),
                Format::Base64 => {
                    let bytes: Vec<u8> = vector.iter().flat_map(|x| x.to_le_bytes()).collect();
                    Vector::Base64(BASE64_STANDARD.encode(bytes))
                }
            };
            data.push(Embedding { index, embedding });
        }
        Ok(reply::json(&List {
            data,
            model,
            usage: Usage { prompt_tokens: tokens, total_tokens: tokens },
        }))
    })
    .await
}

pub(crate) fn texts(input: &str) -> Result<Vec<Text>> {
    let is_list = input.starts_with('[');
    let texts = if is_list {
        serde_json::from_str(input)
    } else {
        serde_json::from_str(input).map(|one| vec![one])
    };
    // Token ids would be those of OpenAI's vocabulary, not of this model's.
    let texts: Vec<String> = texts
        .map_err(|_| bad_request!("input must be a string or a list of strings, not token ids"))?;
    check_count(texts.len())?;
    Ok(texts.into_iter().map(Text::single).collect())
}

/// The first `dimensions`, scaled to length 1, which is what the API means by them.
fn shortened(vector: Array1<f32>, dimensions: Option<usize>) -> Result<Array1<f32>> {
    let (full, kept) = (vector.len(), dimensions.unwrap_or(vector.len()));
    if kept == full {
        return Ok(vector);
    }
    if !(1..full).contains(&kept) {
        return Err(bad_request!("dimensions is {kept}, but this model has 1 to {full}"));
    }
    let start = vector.slice(s![..kept]);
    Ok(&start / start.dot(&start).sqrt().max(f32::MIN_POSITIVE))
}
