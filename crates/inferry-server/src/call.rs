//! One request for inference: its share of the limits, and its entry in the metrics.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;

use crate::catalog::Served;
use crate::refusal::{Cause, Refusal, Result, bad_request};
use crate::service::Service;

/// Less is quicker to work through than to hand to another thread.
const INLINE_BYTES: usize = 32 << 10;

pub(crate) struct Call {
    pub(crate) service: Arc<Service>,
    endpoint: &'static str,
    start: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    model: String,
    outcome: Option<&'static str>,
    bytes: usize,
    permits: Vec<OwnedSemaphorePermit>,
}

impl Call {
    pub(crate) fn begin(service: Arc<Service>, endpoint: &'static str) -> Arc<Call> {
        Arc::new(Call { service, endpoint, start: Instant::now(), state: Mutex::default() })
    }

    /// Does `work` within the time limit. The first to finish decides the call's outcome.
    pub(crate) async fn within_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.service.limits.timeout;
        let late = |_| Err(Cause::TimedOut.because(format_args!("no answer within {limit:?}")));
        let left = limit.saturating_sub(self.start.elapsed());
        let result = tokio::time::timeout(left, work).await.unwrap_or_else(late);
        let outcome = result.as_ref().map_or_else(|refusal| refusal.cause.label(), |_| "ok");
        self.set_outcome(outcome);
        result
    }

    pub(crate) fn set_outcome(&self, outcome: &'static str) {
        self.state().outcome.get_or_insert(outcome);
    }

    /// Takes a place in a model's queue until the call ends.
    pub(crate) fn admit(&self, model: &Served) -> Result<()> {
        let mut state = self.state();
        state.model.clone_from(&model.name);
        let full = format_args!("the queue of {:?} is full; try again later", model.name);
        let place = model.places.clone().try_acquire_owned();
        state.permits.push(place.map_err(|_| Cause::Overloaded.because(full))?);
        Ok(())
    }

    /// Counts `bytes` against what all requests may hold, until the call ends.
    pub(crate) fn hold(&self, bytes: usize) -> Result<()> {
        let mut state = self.state();
        let more = (state.bytes + bytes).div_ceil(1024) - state.bytes.div_ceil(1024);
        state.bytes += bytes;
        if more > 0 {
            let more = u32::try_from(more).unwrap_or(u32::MAX);
            let permit = self.service.buffers.clone().try_acquire_many_owned(more);
            let full = |_| Cause::Overloaded.because("too many large requests; try again later");
            state.permits.push(permit.map_err(full)?);
        }
        Ok(())
    }

    /// Memory is taken as the bytes arrive, not on the word of a header.
    pub(crate) async fn read(&self, mut body: Body) -> Result<Bytes> {
        self.check_size(axum::body::HttpBody::size_hint(&body).lower() as usize)?;
        let mut whole = BytesMut::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| bad_request!("cannot read the body: {error}"))?;
            let Some(data) = frame.data_ref() else { continue };
            self.check_size(whole.len() + data.len())?;
            self.hold(data.len())?;
            whole.extend_from_slice(data);
        }
        Ok(whole.freeze())
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        match self.service.limits.max_body {
            limit if bytes <= limit => Ok(()),
            limit => Err(Cause::TooLarge
                .because(format_args!("the request is larger than the limit of {limit} bytes"))),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let state = self.state();
        let outcome = state.outcome.unwrap_or("abandoned");
        self.service.metrics.record(&state.model, self.endpoint, outcome, self.start.elapsed());
    }
}

/// Works through about so many `bytes`, off the async threads if that would hold them up.
pub(crate) async fn offload<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes < INLINE_BYTES {
        return work();
    }
    let failed =
        |_| Err::<T, Refusal>(Cause::Internal.because("the server failed on this request"));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(failed)
}
