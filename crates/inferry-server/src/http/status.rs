//! Health, metadata and metrics. None of them waits for a queue.

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::reply::{self, Dialect};
use super::{Shared, model_in, path_after};
use crate::inference::model_metadata_response::TensorMetadata;
use crate::inference::{DataType, ModelConfig, ModelStatistics, StatisticDuration};
use crate::metadata;
use crate::refusal::Result;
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

pub(super) async fn live() -> Response {
    reply::json(&json!({ "live": true }))
}

/// All that can be asked under `/v2/models/`.
pub(super) async fn model(State(service): Shared, uri: Uri) -> Response {
    let answer = describe(&service, &path_after("/v2/models/", &uri));
    answer.unwrap_or_else(|refusal| Dialect::Protocol.refuse(&refusal))
}

fn describe(service: &Service, path: &str) -> Result<Response> {
    let (model, question) = match path.rsplit_once('/').unwrap_or(("", path)) {
        asked @ (_, "ready" | "config" | "stats") if service.catalog.get(path, "").is_err() => {
            asked
        }
        _ => (path, ""),
    };
    let (name, version) = model_in(service, model);
    Ok(reply::json(&match question {
        "ready" => {
            service.catalog.get(name, version)?;
            return Ok(readiness(service, json!({ "name": name, "ready": service.is_ready() })));
        }
        "config" => configuration(&metadata::configuration(service, name, version)?),
        "stats" => {
            let models = metadata::statistics(service, name, version)?;
            json!({ "model_stats": Value::from_iter(models.iter().map(statistics)) })
        }
        _ => {
            let model = metadata::of_model(service, name, version)?;
            let tensor = |it: &TensorMetadata| json!({ "name": it.name, "datatype": it.datatype, "shape": it.shape });
            json!({
                "name": model.name,
                "versions": model.versions,
                "platform": model.platform,
                "inputs": Value::from_iter(model.inputs.iter().map(tensor)),
                "outputs": Value::from_iter(model.outputs.iter().map(tensor)),
            })
        }
    }))
}

fn configuration(config: &ModelConfig) -> Value {
    let tensor = |name: &str, data_type: DataType, dims: &[i64]| json!({ "name": name, "data_type": data_type.as_str_name(), "dims": dims });
    let inputs = config.input.iter().map(|input| {
        let mut fields = tensor(&input.name, input.data_type(), &input.dims);
        (fields["optional"], fields["format"]) = (input.optional.into(), "FORMAT_NONE".into());
        fields
    });
    let outputs = config.output.iter().map(|it| tensor(&it.name, it.data_type(), &it.dims));
    json!({
        "name": config.name,
        "platform": config.platform,
        "max_batch_size": config.max_batch_size,
        "input": Value::from_iter(inputs),
        "output": Value::from_iter(outputs),
    })
}

fn statistics(model: &ModelStatistics) -> Value {
    let total = |total: Option<StatisticDuration>| {
        total.map(|it| json!({ "count": it.count, "ns": it.ns }))
    };
    let requests = model.inference_stats.unwrap_or_default();
    json!({
        "name": model.name,
        "version": model.version,
        "last_inference": model.last_inference,
        "inference_count": model.inference_count,
        "execution_count": model.execution_count,
        "inference_stats": { "success": total(requests.success), "fail": total(requests.fail) },
    })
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
