//! Health, metadata and metrics. None of them waits for a queue.

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::reply::{self, Dialect};
use super::{Shared, model_in};
use crate::inference::model_metadata_response::TensorMetadata;
use crate::metadata;
use crate::service::Service;

pub(super) async fn server() -> Response {
    let server = metadata::of_server();
    reply::json(
        &json!({ "name": server.name, "version": server.version, "extensions": server.extensions }),
    )
}

pub(super) async fn ready(State(service): Shared) -> Response {
    readiness(&service, json!({ "ready": service.is_ready() }))
}

pub(super) async fn model_ready(State(service): Shared, uri: Uri) -> Response {
    let (name, version) = model_in(uri.path());
    match service.catalog.get(name, version) {
        Ok(_) => readiness(&service, json!({ "name": name, "ready": service.is_ready() })),
        Err(refusal) => Dialect::Protocol.refuse(&refusal),
    }
}

pub(super) async fn model(State(service): Shared, uri: Uri) -> Response {
    let (name, version) = model_in(uri.path());
    let tensors = |tensors: &[TensorMetadata]| -> Vec<Value> {
        let one = |tensor: &TensorMetadata| json!({ "name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape });
        tensors.iter().map(one).collect()
    };
    match metadata::of_model(&service, name, version).await {
        Ok(model) => reply::json(&json!({
            "name": model.name,
            "versions": model.versions,
            "platform": model.platform,
            "inputs": tensors(&model.inputs),
            "outputs": tensors(&model.outputs),
        })),
        Err(refusal) => Dialect::Protocol.refuse(&refusal),
    }
}

pub(super) async fn metrics(State(service): Shared) -> impl IntoResponse {
    for model in service.catalog.iter() {
        service.metrics.queue_depth(&model.name).set(model.queue_depth() as i64);
    }
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], service.metrics.render())
}

fn readiness(service: &Service, body: Value) -> Response {
    let status = if service.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, reply::json(&body)).into_response()
}
