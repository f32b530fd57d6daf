//! The routes of the HTTP port, and what every request for inference goes through.

mod body;
pub(crate) mod infer;
mod json_data;
pub(crate) mod openai;
mod reply;
mod status;
pub(crate) mod tei;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Version, header};
use axum::middleware::map_response_with_state;
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use bytes::Bytes;

use self::reply::Dialect;
use crate::call::Call;
use crate::refusal::{Cause, Result};
use crate::service::Service;

type Shared = State<Arc<Service>>;

pub(crate) fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new()
        .route("/v2", get(status::server))
        .route("/v2/health/live", get(async || ()))
        .route("/v2/health/ready", get(status::ready))
        .route("/health", get(status::ready))
        .route("/metrics", get(status::metrics))
        .route("/v1/embeddings", inference("embeddings", Dialect::OpenAi, openai::embeddings))
        .route("/rerank", inference("rerank", Dialect::Tei, tei::rerank))
        .route("/predict", inference("predict", Dialect::Tei, tei::predict));
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router
            .route(model, get(status::model))
            .route(&format!("{model}/ready"), get(status::model_ready))
            .route(
                &format!("{model}/infer"),
                inference("http_infer", Dialect::Protocol, infer::infer),
            );
    }
    router
        .fallback(async || Dialect::Protocol.refuse(&Cause::NotFound.because("no such route")))
        .layer(map_response_with_state(service.clone(), close_when_stopping))
        .with_state(service)
}

/// Gives `handler` the whole, decompressed body, and words its refusals in `dialect`.
fn inference<F: Future<Output = Result<Response>> + Send + 'static>(
    endpoint: &'static str,
    dialect: Dialect,
    handler: fn(Arc<Call>, Parts, Bytes) -> F,
) -> MethodRouter<Arc<Service>> {
    post(move |State(service): Shared, request: Request| async move {
        let (call, (parts, body)) = (Call::begin(service, endpoint), request.into_parts());
        let answer = call.within_time(async {
            let body = body::read(&call, &parts.headers, body).await?;
            handler(call.clone(), parts, body).await
        });
        answer.await.unwrap_or_else(|refusal| dialect.refuse(&refusal))
    })
}

/// A client that is told so sends its next request elsewhere, not into a closing connection.
async fn close_when_stopping(
    State(service): Shared,
    version: Version,
    mut response: Response,
) -> Response {
    if !service.is_ready() && version <= Version::HTTP_11 {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// The model's name and version in a path under `/v2/models/`. Neither ever needs escaping.
fn model_in(path: &str) -> (&str, &str) {
    match path.split('/').collect::<Vec<_>>()[..] {
        [_, _, _, name, "versions", version, ..] => (name, version),
        [_, _, _, name, ..] => (name, ""),
        _ => ("", ""),
    }
}
