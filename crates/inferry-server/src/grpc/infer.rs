//! Inference over gRPC. Raw contents are answered with raw contents, and typed with typed.

use std::sync::Arc;

use axum::body::Body;
use axum::http::HeaderValue;
use bytes::Bytes;
use inferry::tensor::{Element, Memory};
use inferry::{DType, Tensor};

use super::codec;
use crate::call::Call;
use crate::catalog::VERSION;
use crate::inference::model_infer_request::InferInputTensor;
use crate::inference::model_infer_response::InferOutputTensor;
use crate::inference::{InferTensorContents, ModelInferRequest, ModelInferResponse};
use crate::inflate::inflate;
use crate::refusal::{Result, bad_request};
use crate::tensors::Named;
use crate::wire::{self, Header};

pub(super) async fn infer(
    call: &Arc<Call>,
    encoding: Option<&HeaderValue>,
    body: Body,
) -> Result<ModelInferResponse> {
    let (message, is_compressed) = codec::unframe(call.read(body).await?)?;
    let message = inflate(call, encoding.filter(|_| is_compressed), message).await?;
    let size = message.len();
    let request =
        call.offload(size, |call| codec::decode(message, &|bytes| call.hold(bytes))).await?;
    let ModelInferRequest {
        model_name,
        model_version,
        id,
        inputs,
        outputs,
        raw_input_contents,
        ..
    } = request;
    let served = call.service.catalog.get(&model_name, &model_version)?;
    call.admit(served)?;
    let model = served.tensors()?;
    outputs.iter().try_for_each(|output| {
        wire::check_parameters(|name| output.parameters.contains_key(name))
    })?;
    let wanted: Vec<String> = outputs.into_iter().map(|output| output.name).collect();
    let is_raw = !raw_input_contents.is_empty();
    let decode = move |call: &Call| {
        decode(inputs, &raw_input_contents, &call.service.wire_memory, &|bytes| call.hold(bytes))
    };
    let outputs = model.infer(call, call.offload(size, decode).await?, &wanted).await?;
    let response =
        ModelInferResponse { model_name, model_version: VERSION.into(), id, ..Default::default() };
    // The answer is held as a message and as its encoding, in which an integer may take ten bytes.
    let size = wire::size_in_bytes(&outputs);
    let elements = if is_raw { 0 } else { outputs.iter().map(|(_, tensor)| tensor.len()).sum() };
    call.hold(size + 10 * elements)?;
    call.offload(size, move |call| encode(response, outputs, is_raw, &call.service.wire_memory))
        .await
}

pub(crate) fn decode(
    inputs: Vec<InferInputTensor>,
    raw: &[Bytes],
    memory: &Memory,
    hold: &dyn Fn(usize) -> Result<()>,
) -> Result<Vec<Named>> {
    if !raw.is_empty() && raw.len() != inputs.len() {
        let (contents, inputs) = (raw.len(), inputs.len());
        return Err(bad_request!("there are {contents} raw_input_contents for {inputs} inputs"));
    }
    let one = |(at, mut input): (usize, InferInputTensor)| {
        let tensor = tensor(&mut input, raw.get(at), memory, hold);
        let tensor = tensor.map_err(|refusal| refusal.about("input", &input.name))?;
        Ok((input.name, tensor))
    };
    inputs.into_iter().enumerate().map(one).collect()
}

fn tensor(
    input: &mut InferInputTensor,
    raw: Option<&Bytes>,
    memory: &Memory,
    hold: &dyn Fn(usize) -> Result<()>,
) -> Result<Tensor> {
    wire::check_parameters(|name| input.parameters.contains_key(name))?;
    let header = Header::new(&input.datatype, &input.shape)?;
    let typed = input.contents.take().unwrap_or_default();
    if let Some(raw) = raw {
        if typed != InferTensorContents::default() {
            return Err(bad_request!("it has contents beside raw_input_contents"));
        }
        hold(header.decoded_size(raw.len(), false))?;
        return header.decode(raw, memory);
    }
    let elements = match header.dtype {
        DType::Bool => Tensor::vector(typed.bool_contents),
        DType::I8 | DType::I16 | DType::I32 => Tensor::vector(typed.int_contents),
        DType::I64 => Tensor::vector(typed.int64_contents),
        DType::U8 | DType::U16 | DType::U32 => Tensor::vector(typed.uint_contents),
        DType::U64 => Tensor::vector(typed.uint64_contents),
        DType::F32 => Tensor::vector(typed.fp32_contents),
        DType::F64 => Tensor::vector(typed.fp64_contents),
        DType::String => Tensor::from_strings(typed.bytes_contents),
        other => return Err(bad_request!("{other} can be sent only in raw_input_contents")),
    };
    if elements.dtype() != header.dtype {
        hold(2 * elements.size_in_bytes())?;
    }
    header.narrow(elements, memory)
}

pub(crate) fn encode(
    mut response: ModelInferResponse,
    outputs: Vec<Named>,
    is_raw: bool,
    memory: &Memory,
) -> Result<ModelInferResponse> {
    // Half precision has no typed list, and a response may not mix the two forms.
    let is_raw = is_raw
        || outputs.iter().any(|(_, tensor)| matches!(tensor.dtype(), DType::F16 | DType::BF16));
    for (name, tensor) in outputs {
        let datatype = wire::datatype(tensor.dtype())?.into();
        let shape = tensor.shape().iter().map(|&size| size as i64).collect();
        let mut output = InferOutputTensor { name, datatype, shape, ..Default::default() };
        if is_raw {
            let mut raw = Vec::new();
            wire::encode(&tensor, &mut raw)?;
            response.raw_output_contents.push(raw);
        } else {
            output.contents = Some(typed(&tensor, memory)?);
        }
        response.outputs.push(output);
    }
    Ok(response)
}

fn typed(tensor: &Tensor, memory: &Memory) -> Result<InferTensorContents> {
    fn list<T: Element>(tensor: &Tensor, memory: &Memory) -> Result<Vec<T>> {
        Ok(tensor.cast(T::DTYPE, memory)?.as_slice()?.to_vec())
    }
    let mut typed = InferTensorContents::default();
    match tensor.dtype() {
        DType::Bool => typed.bool_contents = list(tensor, memory)?,
        DType::I8 | DType::I16 | DType::I32 => typed.int_contents = list(tensor, memory)?,
        DType::I64 => typed.int64_contents = list(tensor, memory)?,
        DType::U8 | DType::U16 | DType::U32 => typed.uint_contents = list(tensor, memory)?,
        DType::U64 => typed.uint64_contents = list(tensor, memory)?,
        DType::F32 => typed.fp32_contents = list(tensor, memory)?,
        DType::F64 => typed.fp64_contents = list(tensor, memory)?,
        _ => typed.bytes_contents = tensor.as_strings()?.iter().map(<[u8]>::to_vec).collect(),
    }
    Ok(typed)
}
