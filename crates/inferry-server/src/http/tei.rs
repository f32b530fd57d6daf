//! `/rerank` and `/predict`, as clients of text-embeddings-inference call them.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{body, reply};
use crate::call::{Call, offload};
use crate::refusal::{Cause, Result, bad_request};
use crate::texts::{Scorer, Text, TextModel, check_count};

/// The fields of both routes.
#[derive(Deserialize)]
struct Request {
    model: Option<String>,
    inputs: Option<Box<RawValue>>,
    query: Option<String>,
    texts: Option<Vec<String>>,
    truncate: Option<bool>,
    truncation_direction: Option<Side>,
    #[serde(default)]
    raw_scores: bool,
    #[serde(default)]
    return_text: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Side {
    #[serde(alias = "left")]
    Left,
    #[serde(alias = "right")]
    Right,
}

#[derive(Serialize)]
struct Rank {
    index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    score: f32,
}

#[derive(Serialize)]
struct Prediction<'a> {
    score: f32,
    label: &'a str,
}

pub(super) async fn rerank(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let mut request: Request = body::parse(body).await?;
    let (Some(query), Some(texts)) = (request.query.take(), request.texts.take()) else {
        return Err(bad_request!("the request needs the fields query and texts"));
    };
    let (served, scorer) =
        call.service.catalog.pipeline(request.model.as_deref(), "a reranker", |model| {
            model.scorer().filter(|scorer| scorer.classifier.labels().len() == 1)
        })?;
    call.admit(served)?;
    check_count(texts.len())?;
    let mut returned = if request.return_text { texts.clone() } else { Vec::new() }.into_iter();
    let query: Arc<str> = format!("{}{query}", scorer.prompt).into();
    let pairs = texts.into_iter().map(|text| Text { first: query.clone(), second: Some(text) });
    let logits = request.logits(scorer, pairs.collect()).await?;
    let rank = |(index, logits): (usize, Vec<f32>)| Rank {
        index,
        text: returned.next(),
        score: logits[0],
    };
    let mut ranks: Vec<Rank> = logits.into_iter().enumerate().map(rank).collect();
    // Before the sigmoid, which rounds high scores to one value.
    ranks.sort_by(|a, b| b.score.total_cmp(&a.score));
    if !request.raw_scores {
        ranks.iter_mut().for_each(|rank| rank.score = 1.0 / (1.0 + (-rank.score).exp()));
    }
    Ok(reply::json(&ranks))
}

pub(super) async fn predict(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let mut request: Request = body::parse(body).await?;
    let inputs =
        request.inputs.take().ok_or_else(|| bad_request!("the request needs the field inputs"))?;
    let (catalog, name) = (&call.service.catalog, request.model.as_deref());
    // A reranker is a classifier too, but not the one that is meant where there is another.
    let with_labels = catalog.pipeline(name, "a classifier", |model| {
        model.scorer().filter(|scorer| scorer.classifier.labels().len() > 1)
    });
    let (served, scorer) =
        with_labels.or_else(|_| catalog.pipeline(name, "a classifier", TextModel::scorer))?;
    call.admit(served)?;
    let (texts, is_batch) = offload(inputs.get().len(), move || texts(inputs.get())).await?;
    let predictions = |logits: Vec<f32>| {
        let classifier = &scorer.classifier;
        let scores =
            if request.raw_scores { logits } else { classifier.classification(&logits).scores };
        let labelled = scores.into_iter().zip(classifier.labels());
        let mut predictions: Vec<_> =
            labelled.map(|(score, label)| Prediction { score, label }).collect();
        predictions.sort_by(|a, b| b.score.total_cmp(&a.score));
        predictions
    };
    let all: Vec<_> = request.logits(scorer, texts).await?.into_iter().map(predictions).collect();
    Ok(if is_batch { reply::json(&all) } else { reply::json(&all[0]) })
}

/// A text, a list that is one text or pair, or a batch of such lists; and whether it is a batch.
pub(crate) fn texts(inputs: &str) -> Result<(Vec<Text>, bool)> {
    let wrong =
        || bad_request!("inputs must be a text, a pair, or a list of [text] and [text, text]");
    let text = |parts: Vec<String>| {
        let mut parts = parts.into_iter();
        match (parts.next(), parts.next(), parts.next()) {
            (Some(first), second, None) => Ok(Text { first: first.into(), second }),
            _ => Err(wrong()),
        }
    };
    if let Ok(single) = serde_json::from_str(inputs) {
        return Ok((vec![Text::single(single)], false));
    }
    if let Ok(parts) = serde_json::from_str(inputs) {
        return Ok((vec![text(parts)?], false));
    }
    let batch: Vec<&RawValue> = serde_json::from_str(inputs).map_err(|_| wrong())?;
    check_count(batch.len())?;
    let one = |parts: &RawValue| text(serde_json::from_str(parts.get()).map_err(|_| wrong())?);
    Ok((batch.into_iter().map(one).collect::<Result<_>>()?, true))
}

impl Request {
    /// Refuses to answer for a text that was cut against the caller's wish.
    async fn logits(&self, scorer: &Scorer, texts: Vec<Text>) -> Result<Vec<Vec<f32>>> {
        let answers = scorer.logits.answer(texts).await?;
        if let Some(index) = answers.iter().position(|answer| answer.truncated) {
            let long =
                format!("text {index} has more than {} tokens", scorer.classifier.max_tokens());
            let side = if scorer.classifier.truncates_left() { Side::Left } else { Side::Right };
            if self.truncate == Some(false) {
                return Err(Cause::TooLarge.because(long));
            } else if self.truncation_direction.is_some_and(|asked| asked != side) {
                return Err(bad_request!("{long}, and this model cuts them on the other side"));
            }
        }
        reply::check_finite(answers.iter().flat_map(|answer| answer.value.iter().copied()))?;
        Ok(answers.into_iter().map(|answer| answer.value).collect())
    }
}
