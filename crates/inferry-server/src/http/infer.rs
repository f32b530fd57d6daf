//! Inference over HTTP: JSON, with tensors in it or as bytes after it.

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use inferry::Tensor;
use inferry::tensor::Memory;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fields::{Capped, from_json};
use super::{json_data, model_in, path_after, reply};
use crate::call::Call;
use crate::catalog::VERSION;
use crate::refusal::{Cause, Result, bad_request};
use crate::tensors::Named;
use crate::wire::{self, HIGHEST_RANK, Header, MOST_TENSORS};

/// The length of the JSON, where bytes follow it.
const JSON_LENGTH: &str = "inference-header-content-length";

/// About what printing a number takes: its text, and that again in the whole answer.
const JSON_ELEMENT_BYTES: usize = 24;

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    inputs: Capped<Input<'a>, MOST_TENSORS>,
    outputs: Option<Capped<Wanted, MOST_TENSORS>>,
}

#[derive(Deserialize)]
struct Input<'a> {
    name: String,
    datatype: String,
    shape: Capped<i64, { HIGHEST_RANK + 1 }>,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Wanted {
    name: String,
    parameters: Option<Parameters>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    shared_memory_region: Option<IgnoredAny>,
    classification: Option<IgnoredAny>,
}

/// How the caller wants its answer.
pub(crate) struct Form {
    id: Option<String>,
    outputs: Vec<String>,
    /// For each of `outputs`.
    binary: Vec<bool>,
    binary_by_default: bool,
}

#[derive(Serialize)]
struct Answer {
    model_name: String,
    model_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    outputs: Vec<Output>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    datatype: &'static str,
    shape: Vec<usize>,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Contents {
    Data(Box<RawValue>),
    Parameters { binary_data_size: usize },
}

pub(super) async fn infer(call: Arc<Call>, parts: Parts, mut body: Bytes) -> Result<Response> {
    let path = path_after("/v2/models/", &parts.uri);
    let path =
        path.strip_suffix("/infer").ok_or_else(|| Cause::NotFound.because("no such route"))?;
    let (name, version) = model_in(&call.service, path);
    let served = call.service.catalog.get(name, version)?;
    call.admit(served)?;
    let (model, size) = (served.tensors()?, body.len());
    let length = match parts.headers.get(JSON_LENGTH) {
        None => Some(size),
        Some(stated) => stated.to_str().ok().and_then(|text| text.parse().ok()),
    };
    let length = length.filter(|&length| length <= size).ok_or_else(|| {
        bad_request!(
            "Inference-Header-Content-Length must be a number within the body's {size} bytes"
        )
    })?;
    let binary = body.split_off(length);
    let decode = move |call: &Call| {
        decode(&body, &binary, &call.service.wire_memory, &|bytes| call.hold(bytes))
    };
    let (inputs, form) = call.offload(size, decode).await?;
    let (outputs, name) = (model.infer(&call, inputs, &form.outputs).await?, served.name.clone());
    let encoded_size = |(at, (_, tensor)): (usize, &Named)| match form.is_binary(at) {
        true => tensor.size_in_bytes(),
        false => tensor.size_in_bytes() + tensor.len() * JSON_ELEMENT_BYTES,
    };
    let size = outputs.iter().enumerate().map(encoded_size).sum();
    call.hold(size)?;
    call.offload(size, move |call| encode(name, form, outputs, &call.service.wire_memory)).await
}

impl Form {
    fn is_binary(&self, output: usize) -> bool {
        self.binary.get(output).copied().unwrap_or(self.binary_by_default)
    }
}

/// Tells `hold` how much memory each input takes, before it takes that.
pub(crate) fn decode(
    json: &[u8],
    mut binary: &[u8],
    memory: &Memory,
    hold: &dyn Fn(usize) -> Result<()>,
) -> Result<(Vec<Named>, Form)> {
    let request: Request = from_json(json)?;
    let mut inputs = Vec::new();
    for input in request.inputs.all("inputs")? {
        let tensor = input.tensor(&mut binary, memory, hold);
        let tensor = tensor.map_err(|refusal| refusal.about("input", &input.name))?;
        inputs.push((input.name, tensor));
    }
    if !binary.is_empty() {
        return Err(bad_request!("{} bytes after the JSON belong to no input", binary.len()));
    }
    let binary_by_default = checked(request.parameters)?.binary_data_output.unwrap_or(false);
    let mut form =
        Form { id: request.id, outputs: Vec::new(), binary: Vec::new(), binary_by_default };
    let wanted = request.outputs.map(|outputs| outputs.all("outputs")).transpose()?;
    for Wanted { name, parameters } in wanted.into_iter().flatten() {
        form.binary.push(checked(parameters)?.binary_data.unwrap_or(binary_by_default));
        form.outputs.push(name);
    }
    Ok((inputs, form))
}

impl Input<'_> {
    /// Takes its bytes, if it has any, from the start of `binary`.
    fn tensor(
        &self,
        binary: &mut &[u8],
        memory: &Memory,
        hold: &dyn Fn(usize) -> Result<()>,
    ) -> Result<Tensor> {
        let header = Header::new(&self.datatype, &self.shape.items)?;
        match (self.data, checked(self.parameters)?.binary_data_size) {
            (Some(data), None) => {
                hold(header.decoded_size(data.get().len(), true))?;
                header.narrow(json_data::read(data, &header)?, memory)
            }
            (None, Some(size)) => {
                let left = binary.len();
                let short =
                    || bad_request!("binary_data_size is {size}, but {left} bytes are left");
                let raw = binary.split_off(..size).ok_or_else(short)?;
                hold(header.decoded_size(size, false))?;
                header.decode(raw, memory)
            }
            _ => Err(bad_request!("it needs either data or the parameter binary_data_size")),
        }
    }
}

fn checked(parameters: Option<Parameters>) -> Result<Parameters> {
    let parameters = parameters.unwrap_or_default();
    wire::check_parameters(|name| match name {
        "classification" => parameters.classification.is_some(),
        _ => parameters.shared_memory_region.is_some(),
    })?;
    Ok(parameters)
}

pub(crate) fn encode(
    model_name: String,
    form: Form,
    tensors: Vec<Named>,
    memory: &Memory,
) -> Result<Response> {
    let (mut outputs, mut binary, mut has_binary) = (Vec::new(), Vec::new(), false);
    for (at, (name, tensor)) in tensors.into_iter().enumerate() {
        let contents = if form.is_binary(at) {
            let start = binary.len();
            wire::encode(&tensor, &mut binary)?;
            has_binary = true;
            Contents::Parameters { binary_data_size: binary.len() - start }
        } else {
            let data = json_data::write(&tensor, memory);
            Contents::Data(data.map_err(|refusal| refusal.about("output", &name))?)
        };
        let (datatype, shape) = (wire::datatype(tensor.dtype())?, tensor.shape().to_vec());
        outputs.push(Output { name, datatype, shape, contents });
    }
    let answer = Answer { model_name, model_version: VERSION, id: form.id, outputs };
    if !has_binary {
        return Ok(reply::json(&answer));
    }
    let mut body = serde_json::to_vec(&answer)?;
    let length = [(JSON_LENGTH, body.len().to_string())];
    body.extend(binary);
    Ok((length, [(CONTENT_TYPE, "application/octet-stream")], body).into_response())
}
