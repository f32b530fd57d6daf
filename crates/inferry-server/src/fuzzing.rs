//! The way in for a fuzzer, which needs the decoders without a socket.

use inferry::tensor::Memory;

use crate::http::fields::{Fields, from_json};
use crate::http::{openai, tei};
use crate::inference::ModelInferResponse;
use crate::refusal::Result;
use crate::{grpc, http};

/// Decodes `body` as each kind of request, and encodes any tensors in it as answers. Binary data
/// for HTTP follows the first newline.
pub fn decode_request(body: &[u8], memory: &Memory) {
    let hold = |bytes| Ok(memory.check(bytes, 1)?);
    let mut parts = body.splitn(2, |&byte| byte == b'\n');
    let (json, binary) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if let Ok((tensors, form)) = http::infer::decode(json, binary, memory, &hold) {
        http::infer::encode(String::new(), form, tensors, memory).ok();
    }
    read(body, openai::embeddings::read);
    read(body, openai::request::Request::chat);
    read(body, openai::request::Request::completion);
    read(body, tei::read_embed);
    read(body, tei::scores::read_predict);
    read(body, tei::scores::read_rerank);
    read(body, tei::tokens::read);
    if let Ok(request) = grpc::codec::decode(body.to_vec().into(), &hold)
        && let Ok(tensors) =
            grpc::infer::decode(request.inputs, &request.raw_input_contents, memory, &hold)
    {
        grpc::infer::encode(ModelInferResponse::default(), tensors, false, memory).ok();
    }
}

fn read<T>(body: &[u8], request: fn(&mut Fields<'_>) -> Result<T>) {
    from_json::<Fields>(body).and_then(|fields| fields.read(request)).ok();
}
