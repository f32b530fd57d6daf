//! The routes under `/v1`, as OpenAI's clients call them.

mod choices;
mod completions;
pub(crate) mod embeddings;
pub(crate) mod request;

use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use serde_json::{Value, json};

pub(super) use self::completions::{chat, completions};
pub(super) use self::embeddings::embeddings;
use super::reply::{self, Dialect};
use super::{Shared, path_after};
use crate::catalog::Served;

/// Lists the models that these routes can call.
pub(super) async fn models(State(service): Shared) -> Response {
    let is_callable = |model: &&Served| {
        model.language.is_some() || model.texts.as_ref().is_some_and(|it| it.embedder().is_some())
    };
    let data = Value::from_iter(service.catalog.iter().filter(is_callable).map(describe));
    reply::json(&json!({ "object": "list", "data": data }))
}

pub(super) async fn model(State(service): Shared, uri: Uri) -> Response {
    match service.catalog.get(&path_after("/v1/models/", &uri), "") {
        Ok(model) => reply::json(&describe(model)),
        Err(refusal) => Dialect::OpenAi.refuse(&refusal),
    }
}

fn describe(model: &Served) -> Value {
    json!({ "id": model.name, "object": "model", "created": model.loaded_at, "owned_by": "inferry" })
}
