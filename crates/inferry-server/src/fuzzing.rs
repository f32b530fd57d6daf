//! The way in for a fuzzer, which needs the decoders without a socket.

use inferry::tensor::Memory;

use crate::inference::{ModelInferRequest, ModelInferResponse};
use crate::{grpc, http};

/// Decodes `body` as each kind of request, and encodes any tensors in it as answers. Binary data
/// for HTTP follows the first newline.
pub fn decode_request(body: &[u8], memory: &Memory) {
    let mut parts = body.splitn(2, |&byte| byte == b'\n');
    let (json, binary) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if let Ok((tensors, form)) = http::infer::decode(json, binary, memory) {
        http::infer::encode(String::new(), form, tensors, memory).ok();
    }
    if let Ok(text) = str::from_utf8(body) {
        http::openai::texts(text).ok();
        http::tei::texts(text).ok();
    }
    if let Ok(request) = grpc::codec::decode::<ModelInferRequest>(body.to_vec().into())
        && let Ok(tensors) =
            grpc::infer::decode(request.inputs, &request.raw_input_contents, memory)
    {
        grpc::infer::encode(ModelInferResponse::default(), tensors, false, memory).ok();
    }
}
