//! Sends an answer piece by piece, so that one that is not read can be dropped.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::call::Call;
use crate::refusal::{Cause, Result};

/// The connection gets copies of this size, so it cannot keep the whole answer alive.
const PIECE: usize = 32 << 10;

/// Sends a finished answer within the call's limits on time and memory.
pub(crate) fn deliver(call: Arc<Call>, response: Response) -> Response {
    let size = response.body().size_hint().exact();
    if size.is_some_and(|size| size <= PIECE as u64) {
        return response;
    }
    response.map(|mut source| {
        let (outlet, body) = Outlet::open(call, size);
        tokio::spawn(async move {
            while let Some(frame) = source.frame().await {
                outlet.send(frame.map_err(|error| Cause::Internal.because(error))?).await?;
            }
            outlet.finish().await;
            Result::Ok(())
        });
        body
    })
}

/// The writing end of a body. Dropping it unfinished breaks the answer off, as the client can tell.
pub(crate) struct Outlet {
    call: Arc<Call>,
    /// `None` is the end.
    frames: Sender<Option<Frame<Bytes>>>,
}

impl Outlet {
    pub(crate) fn open(call: Arc<Call>, size: Option<u64>) -> (Outlet, Body) {
        let (frames, receiver) = mpsc::channel(1);
        call.reset_pace();
        (Outlet { call, frames }, Body::new(Delivered { frames: receiver, left: size }))
    }

    pub(crate) async fn send(&self, frame: Frame<Bytes>) -> Result<()> {
        let lose = |refusal: &crate::refusal::Refusal| self.call.lose(refusal.cause);
        let data = match frame.into_data() {
            Ok(data) => data,
            Err(trailers) => return self.put(0, Some(trailers)).await.inspect_err(lose),
        };
        for piece in data.chunks(PIECE) {
            let frame = Frame::data(Bytes::copy_from_slice(piece));
            self.put(piece.len(), Some(frame)).await.inspect_err(lose)?;
        }
        Ok(())
    }

    /// A connection that knows the length does not wait for this.
    pub(crate) async fn finish(self) {
        self.put(0, None).await.ok();
    }

    /// Completes once the client has gone.
    pub(crate) async fn closed(&self) {
        self.frames.closed().await;
    }

    async fn put(&self, bytes: usize, frame: Option<Frame<Bytes>>) -> Result<()> {
        let sent = self.call.within_time(self.call.await_client(bytes, self.frames.send(frame)));
        sent.await?.map_err(|_| Cause::Abandoned.because("the client has gone"))
    }
}

struct Delivered {
    frames: Receiver<Option<Frame<Bytes>>>,
    left: Option<u64>,
}

impl HttpBody for Delivered {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(frame) = ready!(self.frames.poll_recv(context)) else {
            return Poll::Ready(Some(Err(io::Error::other("the answer was not read in time"))));
        };
        let bytes = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.left = self.left.map(|left| left - bytes as u64);
        Poll::Ready(frame.map(Ok))
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
