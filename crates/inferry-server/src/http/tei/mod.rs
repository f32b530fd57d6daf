//! The routes that clients of text-embeddings-inference call.

pub(crate) mod scores;
pub(crate) mod tokens;

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use serde_json::{Map, Value, json};

pub(super) use self::scores::{predict, rerank};
pub(super) use self::tokens::tokenize;
use super::embeddings::Request;
use super::fields::{self, Fields};
use super::reply::{self, Dialect};
use super::{Shared, unescaped};
use crate::call::Call;
use crate::catalog::{Catalog, Served};
use crate::refusal::Result;
use crate::texts::{MOST_TEXTS, TextModel};

pub(crate) fn read_embed(fields: &mut Fields) -> Result<Request> {
    // huggingface_hub's client sends this whether it has any or not.
    fields.allow_only("parameters", &[json!({})])?;
    let mut request = Request::read(fields.need_texts("inputs", "")?, fields)?;
    request.normalize = fields.take("normalize")?.unwrap_or(true);
    Ok(request)
}

pub(super) async fn embed(call: Arc<Call>, _: Parts, body: Bytes) -> Result<Response> {
    let request = fields::parse(&call, body, read_embed).await?;
    request.answer(&call, |embedded| reply::json(&embedded.vectors)).await
}

/// `?model=NAME` chooses among several.
pub(super) async fn info(State(service): Shared, uri: Uri) -> Response {
    let name =
        uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("model=")));
    let (served, model) = match any_pipeline(&service.catalog, name.map(unescaped).as_deref()) {
        Ok(found) => found,
        Err(refusal) => return Dialect::Tei.refuse(&refusal),
    };
    reply::json(&json!({
        "model_id": served.name,
        "served_model_name": served.name,
        "model_dtype": "float32",
        "model_type": model_type(model),
        "max_concurrent_requests": served.capacity,
        "max_input_length": model.max_tokens(),
        "max_batch_tokens": model.max_tokens().saturating_mul(service.limits.max_batch),
        "max_batch_requests": service.limits.max_batch,
        "max_client_batch_size": MOST_TEXTS,
        "auto_truncate": true,
        "tokenization_workers": 1,
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

fn model_type(model: &TextModel) -> Value {
    match model {
        TextModel::Embedder(it) => {
            let modes = Vec::from_iter(it.embedder.pooling().iter().map(|mode| mode.name()));
            json!({ "embedding": { "pooling": modes.join("+") } })
        }
        TextModel::Classifier(it) => {
            let labels = it.classifier.labels().iter().enumerate();
            let by_id =
                Map::from_iter(labels.clone().map(|(id, label)| (id.to_string(), json!(label))));
            let by_label = Map::from_iter(labels.map(|(id, label)| (label.clone(), json!(id))));
            let kind = if by_id.len() == 1 { "reranker" } else { "classifier" };
            json!({ kind: { "id2label": by_id, "label2id": by_label } })
        }
    }
}

/// The pipeline of this name, or the only one, or the only embedder.
fn any_pipeline<'a>(
    catalog: &'a Catalog,
    name: Option<&str>,
) -> Result<(&'a Served, &'a TextModel)> {
    catalog.of_kind(name, "a text pipeline", |it| it.texts.as_ref()).or_else(|refusal| {
        let embedder = |it: &'a Served| it.texts.as_ref().filter(|it| it.embedder().is_some());
        catalog
            .of_kind(None, "an embedder", embedder)
            .ok()
            .filter(|_| name.is_none())
            .ok_or(refusal)
    })
}
