//! A request's body. Its content type is not consulted, because clients send none or any.

use std::io::Read;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::call::{Call, offload};
use crate::refusal::{Result, bad_request};

pub(super) async fn read(call: &Arc<Call>, headers: &HeaderMap, body: Body) -> Result<Bytes> {
    let sent = call.read(body).await?;
    let encoding =
        headers.get(header::CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
    let is_gzip = match encoding.as_deref() {
        None | Some(b"identity") => return Ok(sent),
        Some(b"gzip") => true,
        Some(b"deflate") => false,
        Some(_) => return Err(bad_request!("the Content-Encoding must be gzip or deflate")),
    };
    let call = call.clone();
    offload(usize::MAX, move || {
        let decoder: Box<dyn Read> = match is_gzip {
            true => Box::new(MultiGzDecoder::new(&*sent)),
            false => Box::new(ZlibDecoder::new(&*sent)),
        };
        let (mut plain, limit) = (Vec::new(), call.service.limits.max_body as u64);
        let read = decoder.take(limit.saturating_add(1)).read_to_end(&mut plain);
        read.map_err(|error| bad_request!("cannot decompress the body: {error}"))?;
        call.check_size(plain.len())?;
        call.hold(plain.len())?;
        Ok(plain.into())
    })
    .await
}

/// A file that is posted as it was saved may start with a byte-order mark.
pub(super) fn from_json<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    Ok(serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))?)
}

pub(super) async fn parse<T: DeserializeOwned + Send + 'static>(body: Bytes) -> Result<T> {
    offload(body.len(), move || from_json(&body)).await
}
