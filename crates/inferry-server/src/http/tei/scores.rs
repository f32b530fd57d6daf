//! `/rerank` and `/predict`

use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::call::Call;
use crate::catalog::Served;
use crate::http::embeddings::{CutHeader, Truncation};
use crate::http::fields::{self, Capped, Fields};
use crate::http::reply;
use crate::refusal::{Result, bad_request};
use crate::texts::{MOST_TEXTS, Scorer, Text};

/// About what a label's score takes, in memory and as JSON.
const SCORE_BYTES: usize = 96;

/// The fields of both routes.
pub(crate) struct Options {
    model: Option<String>,
    truncation: Truncation,
    raw_scores: bool,
}

pub(crate) struct Ranking {
    query: String,
    texts: Vec<String>,
    return_text: bool,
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

pub(crate) fn read_rerank(fields: &mut Fields) -> Result<(Ranking, Options)> {
    let (query, texts) = (fields.need("query")?, fields.need_texts("texts", "")?);
    let return_text = fields.take("return_text")?.unwrap_or(false);
    Ok((Ranking { query, texts, return_text }, Options::read(fields)?))
}

pub(in crate::http) async fn rerank(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let size = body.len();
    let (Ranking { query, texts, return_text }, options) =
        fields::parse(&call, body, read_rerank).await?;
    let (served, scorer) =
        call.service.catalog.of_kind(options.model.as_deref(), "a reranker", |it| {
            scorer(it).filter(|scorer| scorer.classifier.labels().len() == 1)
        })?;
    call.admit(served)?;
    call.hold(if return_text { 2 * size } else { 0 })?;
    let mut returned = if return_text { texts.clone() } else { Vec::new() }.into_iter();
    let query: Arc<str> = format!("{}{query}", scorer.prompt).into();
    let pairs = texts.into_iter().map(|text| Text::pair(query.clone(), Some(text)));
    let (logits, header) = options.logits(scorer, pairs.collect()).await?;
    let rank = |(index, logits): (usize, Vec<f32>)| Rank {
        index,
        text: returned.next(),
        score: logits[0],
    };
    let mut ranks: Vec<Rank> = logits.into_iter().enumerate().map(rank).collect();
    // Before the sigmoid, which rounds high scores to one value.
    ranks.sort_by(|a, b| b.score.total_cmp(&a.score));
    if !options.raw_scores {
        ranks.iter_mut().for_each(|rank| rank.score = 1.0 / (1.0 + (-rank.score).exp()));
    }
    Ok((header, reply::json(&ranks)).into_response())
}

/// Also tells whether the inputs are a batch.
pub(crate) fn read_predict(fields: &mut Fields) -> Result<((Vec<Text>, bool), Options)> {
    Ok((texts(fields.need::<&RawValue>("inputs")?.get())?, Options::read(fields)?))
}

pub(in crate::http) async fn predict(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let ((texts, is_batch), options) = fields::parse(&call, body, read_predict).await?;
    let (catalog, name) = (&call.service.catalog, options.model.as_deref());
    // A reranker is a classifier too, but not the one that is meant where there is another.
    let (served, scorer) = catalog.of_kind(name, "a classifier", scorer).or_else(|_| {
        catalog.of_kind(name, "a classifier", |it| {
            scorer(it).filter(|it| it.classifier.labels().len() > 1)
        })
    })?;
    call.admit(served)?;
    let classifier = &scorer.classifier;
    call.hold(texts.len() * classifier.labels().len() * SCORE_BYTES)?;
    let predictions = |logits: Vec<f32>| {
        let scores =
            if options.raw_scores { logits } else { classifier.classification(&logits).scores };
        let labelled = scores.into_iter().zip(classifier.labels());
        let mut predictions: Vec<_> =
            labelled.map(|(score, label)| Prediction { score, label }).collect();
        predictions.sort_by(|a, b| b.score.total_cmp(&a.score));
        predictions
    };
    let (logits, header) = options.logits(scorer, texts).await?;
    let all: Vec<_> = logits.into_iter().map(predictions).collect();
    Ok((header, if is_batch { reply::json(&all) } else { reply::json(&all[0]) }).into_response())
}

fn scorer(served: &Served) -> Option<&Scorer> {
    served.texts.as_ref()?.scorer()
}

/// A text, a list that is one text or pair, or a batch of such lists; and whether it is a batch.
fn texts(inputs: &str) -> Result<(Vec<Text>, bool)> {
    let wrong =
        || bad_request!("inputs must be a text, a pair, or a list of [text] and [text, text]");
    let text = |parts: Capped<String, 2>| {
        let mut items = parts.items.into_iter();
        let first = items.next().filter(|_| parts.count <= 2).ok_or_else(wrong)?;
        Ok(Text::pair(first.into(), items.next()))
    };
    if let Ok(single) = serde_json::from_str(inputs) {
        return Ok((vec![Text::single(single)], false));
    }
    if let Ok(parts) = serde_json::from_str(inputs) {
        return Ok((vec![text(parts)?], false));
    }
    let batch: Capped<_, MOST_TEXTS> = serde_json::from_str(inputs).map_err(|_| wrong())?;
    Ok((
        fields::some_texts(batch.all("texts")?)?.into_iter().map(text).collect::<Result<_>>()?,
        true,
    ))
}

impl Options {
    fn read(fields: &mut Fields) -> Result<Options> {
        let (model, raw_scores) =
            (fields.take("model")?, fields.take("raw_scores")?.unwrap_or(false));
        Ok(Options { model, raw_scores, truncation: Truncation::read(fields)? })
    }

    async fn logits(
        &self,
        scorer: &Scorer,
        texts: Vec<Text>,
    ) -> Result<(Vec<Vec<f32>>, CutHeader)> {
        let answers = scorer.logits.answer(texts).await?;
        let header = self.truncation.check(&answers, scorer.classifier.tokenizer())?;
        reply::check_finite(answers.iter().flat_map(|answer| answer.value.iter().copied()))?;
        Ok((answers.into_iter().map(|answer| answer.value).collect(), header))
    }
}
