//! Protobuf for tonic, with a count of a message's parts before it is decoded.
//!
//! An empty tensor takes two bytes on the wire and hundreds in memory, so the limit on a message's
//! size does not bound what decoding it allocates.

use std::marker::PhantomData;

use bytes::{Buf, Bytes};
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost::{DecodeError, Message};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// Inputs, their raw contents, outputs and parameters together.
const MOST_FIELDS: usize = 4096;

pub(crate) struct CountingCodec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for CountingCodec<Out, In> {
    fn default() -> Self {
        CountingCodec(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for CountingCodec<Out, In> {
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

impl<Out: Message, In> Encoder for CountingCodec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.reserve(message.encoded_len());
        message.encode(out).map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Out, In: Message + Default> Decoder for CountingCodec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        decode(source.copy_to_bytes(source.remaining())).map(Some)
    }
}

pub(crate) fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, Status> {
    let malformed = |error: DecodeError| Status::invalid_argument(error.to_string());
    if has_too_many_fields(&bytes).map_err(malformed)? {
        let message = format!("a request has at most {MOST_FIELDS} tensors and parameters");
        return Err(Status::resource_exhausted(message));
    }
    M::decode(bytes).map_err(malformed)
}

fn has_too_many_fields(mut message: &[u8]) -> Result<bool, DecodeError> {
    for _ in 0..MOST_FIELDS {
        if message.is_empty() {
            break;
        }
        let (tag, wire_type) = decode_key(&mut message)?;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
    }
    Ok(!message.is_empty())
}
