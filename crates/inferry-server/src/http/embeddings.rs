//! What the routes for embeddings share, and the cutting of long texts on all text routes.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use inferry::ndarray::{Array1, s};
use inferry::pipeline::{Answer, Tokenizer};
use serde::Deserialize;

use super::fields::Fields;
use super::reply;
use crate::call::Call;
use crate::refusal::{Cause, Result, bad_request};
use crate::texts::Text;

/// The header that counts the texts that were cut.
const TRUNCATED: &str = "x-truncated-texts";

pub(super) type CutHeader = Option<[(&'static str, usize); 1]>;

/// About what a number takes in an answer, as a float and as text.
const ELEMENT_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Side {
    #[serde(alias = "left")]
    Left,
    #[serde(alias = "right")]
    Right,
}

/// What the caller wants done with a text that is over the limit.
#[derive(Clone, Copy)]
pub(super) struct Truncation {
    is_allowed: bool,
    side: Option<Side>,
}

impl Truncation {
    pub(super) fn read(fields: &mut Fields) -> Result<Truncation> {
        let is_allowed = fields.take("truncate")?.unwrap_or(true);
        Ok(Truncation { is_allowed, side: fields.take("truncation_direction")? })
    }

    /// Refuses to answer for a text that was cut against the caller's wish. Gives the header that tells of cuts.
    pub(super) fn check<T>(
        self,
        answers: &[Answer<T>],
        tokenizer: &Tokenizer,
    ) -> Result<CutHeader> {
        let Some(index) = answers.iter().position(|answer| answer.truncated) else {
            return Ok(None);
        };
        let long = format!("text {index} has more than {} tokens", answers[index].tokens);
        let side = if tokenizer.truncates_left() { Side::Left } else { Side::Right };
        if !self.is_allowed {
            return Err(Cause::TooLarge.because(long));
        } else if self.side.is_some_and(|asked| asked != side) {
            return Err(bad_request!("{long}, and this model cuts them on the other side"));
        }
        Ok(Some([(TRUNCATED, answers.iter().filter(|answer| answer.truncated).count())]))
    }
}

pub(crate) struct Request {
    texts: Vec<String>,
    pub(super) normalize: bool,
    model: Option<String>,
    prompt_name: Option<String>,
    dimensions: Option<usize>,
    truncation: Truncation,
}

/// What a route makes its answer of.
pub(super) struct Embedded {
    pub(super) vectors: Vec<Vec<f32>>,
    pub(super) tokens: usize,
    pub(super) model: String,
}

impl Request {
    /// The fields that both families of clients may send.
    pub(super) fn read(texts: Vec<String>, fields: &mut Fields) -> Result<Request> {
        Ok(Request {
            texts,
            normalize: true,
            model: fields.take("model")?,
            prompt_name: fields.take("prompt_name")?,
            dimensions: fields.take("dimensions")?,
            truncation: Truncation::read(fields)?,
        })
    }

    pub(super) async fn answer(
        self,
        call: &Arc<Call>,
        write: impl FnOnce(Embedded) -> Response + Send + 'static,
    ) -> Result<Response> {
        let Request { texts, normalize, model, prompt_name, dimensions, truncation } = self;
        let (served, model) =
            call.service
                .catalog
                .of_kind(model.as_deref(), "an embedder", |it| it.texts.as_ref()?.embedder())?;
        call.admit(served)?;
        let (embedder, prompt_name) = (&model.embedder, prompt_name.map(Arc::<str>::from));
        let (full, kept) = (embedder.dimension(), dimensions.unwrap_or(embedder.dimension()));
        if !(1..=full).contains(&kept) {
            return Err(bad_request!("dimensions is {kept}, but this model has 1 to {full}"));
        } else if !normalize && embedder.normalizes() {
            return Err(bad_request!(
                "normalize is false, but this model scales its own vectors to length 1"
            ));
        }
        prompt_name.as_ref().map(|name| embedder.with_prompt_name(name)).transpose()?;
        let bytes = texts.len().saturating_mul(full * ELEMENT_BYTES);
        call.hold(bytes)?;
        let text = |text| Text { prompt_name: prompt_name.clone(), ..Text::single(text) };
        let answers = model.vectors.answer(texts.into_iter().map(text).collect()).await?;
        let (header, model) =
            (truncation.check(&answers, embedder.tokenizer())?, served.name.clone());
        let finish = move |_: &Call| {
            let tokens = answers.iter().map(|answer| answer.tokens).sum();
            let vectors =
                answers.into_iter().map(|answer| shortened(&answer.value, kept, normalize));
            let vectors = vectors.collect::<Result<_>>()?;
            Ok((header, write(Embedded { vectors, tokens, model })).into_response())
        };
        call.offload(bytes, finish).await
    }
}

/// The start of a vector, which with `normalize` is scaled to length 1 unless it is zeros.
fn shortened(vector: &Array1<f32>, kept: usize, normalize: bool) -> Result<Vec<f32>> {
    let start = vector.slice(s![..kept]);
    reply::check_finite(start.iter().copied())?;
    let length = start.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    let divisor = if normalize && length > 0.0 { length } else { 1.0 };
    Ok(start.iter().map(|&x| (f64::from(x) / divisor) as f32).collect())
}
