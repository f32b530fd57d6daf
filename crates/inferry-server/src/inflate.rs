//! Compressed requests, on both transports.

use std::io::Read;
use std::sync::Arc;

use axum::http::HeaderValue;
use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};

use crate::buffers::SMALL;
use crate::call::Call;
use crate::refusal::{Result, bad_request};

/// Decompresses `sent` as the header says. Each piece meets the limits before the next is made.
pub(crate) async fn inflate(
    call: &Arc<Call>,
    encoding: Option<&HeaderValue>,
    sent: Bytes,
) -> Result<Bytes> {
    let is_gzip = match encoding.map(|name| name.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"identity") => return Ok(sent),
        Some(b"gzip") => true,
        Some(b"deflate") => false,
        Some(_) => return Err(bad_request!("the encoding must be gzip or deflate")),
    };
    let work = move |call: &Call| {
        let mut decoder: Box<dyn Read> = match is_gzip {
            true => Box::new(MultiGzDecoder::new(&*sent)),
            false => Box::new(ZlibDecoder::new(&*sent)),
        };
        let mut plain = Vec::new();
        loop {
            match decoder.by_ref().take(SMALL as u64).read_to_end(&mut plain) {
                Ok(0) => return call.hold_only(plain.len()).map(|()| plain.into()),
                Ok(more) => call.check_size(plain.len()).and_then(|()| call.hold(more))?,
                Err(error) => return Err(bad_request!("cannot decompress the body: {error}")),
            }
        }
    };
    call.offload(usize::MAX, work).await
}
