//! One request, from its headers to its answer's last byte: its share of the limits, and its record.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::Extensions;
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::catalog::Served;
use crate::connection::Busy;
use crate::refusal::{Cause, Result, bad_request};
use crate::service::{Service, Visit};
use crate::statistics::Statistics;

/// A smaller body is quicker to parse on the async thread than to hand to another.
const INLINE_BYTES: usize = 32 << 10;

/// While memory is short, a client must send or read a 32nd of its buffered bytes in this time.
const PACE: Duration = Duration::from_secs(2);

pub(crate) struct Call {
    pub(crate) service: Arc<Service>,
    endpoint: &'static str,
    start: Instant,
    state: Mutex<State>,
    _connection: Option<Arc<Busy>>,
}

#[derive(Default)]
struct State {
    model: String,
    statistics: Option<Arc<Statistics>>,
    place: Option<(OwnedSemaphorePermit, Visit)>,
    outcome: Option<&'static str>,
    held: usize,
    /// The time limit counts from this long after the start.
    extension: Duration,
    /// When the client's pace was last judged, and the bytes that it has sent or read since.
    judged: Duration,
    moved: usize,
}

impl Call {
    pub(crate) fn begin(
        service: Arc<Service>,
        endpoint: &'static str,
        of: &Extensions,
    ) -> Arc<Call> {
        let (start, _connection) = (Instant::now(), of.get().cloned());
        Arc::new(Call { service, endpoint, start, state: Mutex::default(), _connection })
    }

    /// Does `work` within what is left of the time limit. Beyond it, the work is dropped.
    pub(crate) async fn within_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.service.limits.timeout;
        let late = |_| Err(Cause::TimedOut.because(format_args!("no answer within {limit:?}")));
        let left =
            limit.saturating_add(self.state().extension).saturating_sub(self.start.elapsed());
        timeout(left, work).await.unwrap_or_else(late).map_err(|refusal| {
            let had_company =
                || self.state().place.as_ref().is_some_and(|place| !place.1.was_alone());
            match refusal.cause {
                Cause::OutOfMemory if had_company() => Cause::Overloaded
                    .because("other requests hold the memory that this one needs; try again later"),
                _ => refusal,
            }
        })
    }

    /// Starts the time limit again, as each token of a stream does.
    pub(crate) fn renew_time(&self) {
        self.state().extension = self.start.elapsed();
    }

    /// Ends the model's part. The first outcome stands.
    pub(crate) fn conclude(&self, refused: Option<Cause>) {
        let mut state = self.state();
        state.outcome.get_or_insert(refused.map_or("ok", Cause::label));
        state.place = None;
        if let Some(statistics) = state.statistics.take() {
            statistics.record(refused.is_none(), self.start.elapsed());
        }
    }

    /// Records that an answer did not reach its client.
    pub(crate) fn lose(&self, cause: Cause) {
        self.conclude(Some(cause));
        self.state().outcome = Some(cause.label());
    }

    /// Takes a place in a model's queue.
    pub(crate) fn admit(&self, model: &Served) -> Result<()> {
        let mut state = self.state();
        state.model.clone_from(&model.name);
        state.statistics = Some(model.statistics.clone());
        let full = format_args!("the queue of {:?} is full; try again later", model.name);
        let place = model.places.clone().try_acquire_owned();
        let place = place.map_err(|_| Cause::Overloaded.because(full))?;
        state.place = Some((place, Visit::begin(&self.service)));
        Ok(())
    }

    /// Counts `bytes` more against what all requests may hold. Call it before allocating them.
    pub(crate) fn hold(&self, bytes: usize) -> Result<()> {
        self.change_held(|held| held.saturating_add(bytes))
    }

    /// Counts only `bytes` from now on.
    pub(crate) fn hold_only(&self, bytes: usize) -> Result<()> {
        self.change_held(|_| bytes)
    }

    fn change_held(&self, change: impl FnOnce(usize) -> usize) -> Result<()> {
        let mut state = self.state();
        let held = change(state.held);
        self.service.buffers.resize(state.held, held).map(|()| state.held = held)
    }

    /// Memory is taken as the bytes arrive, not on the word of a header.
    pub(crate) async fn read(&self, mut body: Body) -> Result<Bytes> {
        self.check_size(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let (mut whole, mut moved) = (BytesMut::new(), 0);
        while let Some(frame) = self.await_client(moved, body.frame()).await? {
            let frame = frame.map_err(|error| bad_request!("cannot read the body: {error}"))?;
            let data = frame.into_data().unwrap_or_default();
            self.check_size(whole.len() + data.len())?;
            self.hold(data.len())?;
            whole.extend_from_slice(&data);
            moved = data.len();
        }
        Ok(whole.freeze())
    }

    /// Waits for a client that has just `moved` some bytes, unless it stalls while others need its memory.
    pub(crate) async fn await_client<T>(
        &self,
        moved: usize,
        step: impl Future<Output = T>,
    ) -> Result<T> {
        self.state().moved += moved;
        let mut step = pin!(step);
        loop {
            if let Ok(done) = timeout(self.judge_pace()?, step.as_mut()).await {
                return Ok(done);
            }
        }
    }

    /// The time that the server takes does not count against the client's pace.
    pub(crate) fn reset_pace(&self) {
        let mut state = self.state();
        (state.judged, state.moved) = (self.start.elapsed(), 0);
    }

    /// Fails if the client is too slow, and else gives the time until the next check.
    fn judge_pace(&self) -> Result<Duration> {
        let (mut state, now) = (self.state(), self.start.elapsed());
        if now >= state.judged + PACE {
            if state.moved <= state.held / 32 && self.service.buffers.wants_back(state.held) {
                return Err(Cause::Stalled.because("the client is too slow for a busy server"));
            }
            (state.judged, state.moved) = (now, 0);
        }
        Ok((state.judged + PACE).saturating_sub(now))
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        match self.service.limits.max_body {
            limit if bytes <= limit => Ok(()),
            limit => Err(Cause::TooLarge
                .because(format_args!("the request is larger than the limit of {limit} bytes"))),
        }
    }

    /// Works through about so many `bytes`, off the async threads if that would hold them up. What
    /// the call holds stays counted until the work ends.
    pub(crate) async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        work: impl FnOnce(&Call) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if bytes < INLINE_BYTES {
            return work(self);
        }
        let (turn, call) = (self.service.blocking.clone().acquire_owned().await, self.clone());
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&call)
        });
        let failed = |_| Err(Cause::Internal.because("the server failed on this request"));
        done.await.unwrap_or_else(failed)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.conclude(Some(Cause::Abandoned));
        self.hold_only(0).ok();
        let (state, endpoint, time) = (self.state(), self.endpoint, self.start.elapsed());
        let (model, outcome) = (&*state.model, state.outcome.unwrap_or_default());
        self.service.metrics.record(model, endpoint, outcome, time);
        // A refusal's message may quote the request, so only its kind is logged.
        if outcome == Cause::Internal.label() {
            tracing::error!(model, endpoint, outcome, ?time, "request");
        } else {
            tracing::info!(model, endpoint, outcome, ?time, "request");
        }
    }
}
