//! The routes of the HTTP port, and what every request for inference goes through.

mod embeddings;
pub(crate) mod fields;
pub(crate) mod infer;
mod json_data;
pub(crate) mod openai;
mod reply;
mod status;
pub(crate) mod tei;

use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Version, header};
use axum::middleware::{Next, from_fn_with_state, map_response_with_state};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use bytes::Bytes;
use http_body::Body;

use self::reply::Dialect;
use crate::call::Call;
use crate::delivery::deliver;
use crate::inflate::inflate;
use crate::refusal::{Cause, Result};
use crate::service::Service;

type Shared = State<Arc<Service>>;

pub(crate) fn router(service: Arc<Service>) -> Router {
    use Dialect::{OpenAi, Protocol, Tei};
    let infer = inference("http_infer", Protocol, infer::infer);
    Router::new()
        .route("/v2", get(status::server))
        .route("/v2/models/{*rest}", infer.get(status::model))
        .route("/metrics", get(status::metrics))
        .route("/v1/models", get(openai::models))
        .route("/v1/models/{*name}", get(openai::model))
        .route("/v1/embeddings", inference("embeddings", OpenAi, openai::embeddings))
        .route("/v1/chat/completions", inference("chat", OpenAi, openai::chat))
        .route("/v1/completions", inference("completions", OpenAi, openai::completions))
        .route("/", inference("embed", Tei, tei::embed))
        .route("/embed", inference("embed", Tei, tei::embed))
        .route("/rerank", inference("rerank", Tei, tei::rerank))
        .route("/predict", inference("predict", Tei, tei::predict))
        .route("/tokenize", inference("tokenize", Tei, tei::tokenize))
        .route("/info", get(tei::info))
        .route_layer(from_fn_with_state(service.clone(), authorize))
        .route("/v2/health/live", get(status::live))
        .route("/v2/health/ready", get(status::ready))
        .route("/health", get(status::ready))
        .fallback(async || Protocol.refuse(&Cause::NotFound.because("no such route")))
        .layer(map_response_with_state(service.clone(), close_when_stopping))
        .with_state(service)
}

/// Gives `handler` the whole, decompressed body, and words its refusals in `dialect`. The content type
/// is not consulted, because clients send none or any.
fn inference<F: Future<Output = Result<Response>> + Send + 'static>(
    endpoint: &'static str,
    dialect: Dialect,
    handler: fn(Arc<Call>, Parts, Bytes) -> F,
) -> MethodRouter<Arc<Service>> {
    route(
        endpoint,
        dialect,
        Arc::new(move |call, parts, body| Box::pin(handler(call, parts, body))),
    )
}

/// Its future is boxed, so that the code around it is compiled once for all routes.
type Handler = dyn Fn(Arc<Call>, Parts, Bytes) -> Pin<Box<dyn Future<Output = Result<Response>> + Send>>
    + Send
    + Sync;

fn route(
    endpoint: &'static str,
    dialect: Dialect,
    handler: Arc<Handler>,
) -> MethodRouter<Arc<Service>> {
    post(move |State(service): Shared, request: Request| async move {
        let (parts, body) = request.into_parts();
        let call = Call::begin(service, endpoint, &parts.extensions);
        let answer = call.within_time(async {
            let encoding = parts.headers.get(header::CONTENT_ENCODING);
            let body = inflate(&call, encoding, call.read(body).await?).await?;
            let response = handler(call.clone(), parts, body).await?;
            // A stream has no size, and sees to its own delivery.
            let Some(size) = response.body().size_hint().exact() else { return Ok(response) };
            call.hold_only(size as usize)?;
            call.conclude(None);
            Ok(deliver(call.clone(), response))
        });
        answer.await.unwrap_or_else(|refusal| {
            call.conclude(Some(refusal.cause));
            dialect.refuse(&refusal)
        })
    })
}

async fn authorize(State(service): Shared, request: Request, next: Next) -> Response {
    match service.authorize(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) if request.uri().path().starts_with("/v1/") => {
            Dialect::OpenAi.refuse(&refusal)
        }
        Err(refusal) => Dialect::Protocol.refuse(&refusal),
    }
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

/// The name and the version in `NAME` or `NAME/versions/VERSION`. A name may hold slashes.
fn model_in<'a>(service: &Service, path: &'a str) -> (&'a str, &'a str) {
    let versioned =
        path.rsplit_once("/versions/").filter(|_| service.catalog.get(path, "").is_err());
    versioned.unwrap_or((path, ""))
}

/// What follows `prefix` in a path. Of the characters in a name, clients escape only the slash.
fn path_after(prefix: &str, uri: &axum::http::Uri) -> String {
    unescaped(uri.path().strip_prefix(prefix).unwrap_or_default())
}

fn unescaped(name: &str) -> String {
    name.replace("%2F", "/").replace("%2f", "/")
}
