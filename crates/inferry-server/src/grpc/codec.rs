//! Protobuf for tonic, and what a request will take in memory before it is decoded.
//!
//! An empty tensor takes two bytes on the wire and hundreds in memory, so the limit on a message's
//! size does not bound what decoding it allocates.

use std::marker::PhantomData;

use bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::inference::ModelInferRequest;
use crate::refusal::{self, Cause, bad_request};
use crate::wire::MOST_TENSORS;

/// Before each message: whether it is compressed, and its length in four bytes.
pub(super) const FRAME_HEADER: usize = 5;

pub(crate) struct ProstCodec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for ProstCodec<Out, In> {
    fn default() -> Self {
        ProstCodec(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for ProstCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> Encoder for ProstCodec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.reserve(message.encoded_len());
        message.encode(out).map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Out, In: Message + Default> Decoder for ProstCodec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        In::decode(source).map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}

/// The one message of a request's body, and whether it is compressed.
pub(super) fn unframe(body: Bytes) -> refusal::Result<(Bytes, bool)> {
    match body.split_first_chunk::<FRAME_HEADER>() {
        Some((&[flag @ (0 | 1), ref length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len() =>
        {
            Ok((body.slice(FRAME_HEADER..), flag == 1))
        }
        _ => Err(bad_request!("the request is not one gRPC message")),
    }
}

/// Tells `hold` how much memory the decoded request takes, and then decodes it.
pub(crate) fn decode(
    message: Bytes,
    hold: &dyn Fn(usize) -> refusal::Result<()>,
) -> refusal::Result<ModelInferRequest> {
    let malformed = |error: DecodeError| bad_request!("{error}");
    let (fields, bytes) = measure(&message, Part::Request).map_err(malformed)?;
    if fields > MOST_TENSORS {
        let message = format_args!("a request has at most {MOST_TENSORS} tensors and parameters");
        return Err(Cause::TooLarge.because(message));
    }
    hold(bytes)?;
    ModelInferRequest::decode(message).map_err(malformed)
}

#[derive(Clone, Copy)]
enum Part {
    Request,
    Input,
    Contents,
}

/// A message's fields, and a bound on their bytes when decoded. The numbers are the protocol's.
fn measure(mut message: &[u8], part: Part) -> Result<(usize, usize), DecodeError> {
    let (mut fields, mut bytes) = (0, 0usize);
    while !message.is_empty() {
        let (tag, wire_type) = decode_key(&mut message)?;
        let mut value = message;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        value = &value[..value.len() - message.len()];
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value)?;
        }
        let size = match (part, tag, wire_type) {
            // Raw contents stay where they are.
            (Part::Request, 7, _) => 0,
            (Part::Request, 5, WireType::LengthDelimited) => measure(value, Part::Input)?.1,
            (Part::Input, 5, WireType::LengthDelimited) => measure(value, Part::Contents)?.1,
            // Floats and strings keep their size, and one byte of an integer may become eight.
            (Part::Contents, 6..=8, _) => value.len(),
            (Part::Contents, ..) => value.len().saturating_mul(8),
            _ => value.len().saturating_mul(32),
        };
        (fields, bytes) = (fields + 1, bytes.saturating_add(size).saturating_add(64));
    }
    Ok((fields, bytes))
}
