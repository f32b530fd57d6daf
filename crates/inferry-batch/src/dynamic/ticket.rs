//! The two ends of one request's answer.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::RequestError;

type Answer<A, E> = Result<A, RequestError<E>>;

/// The answer once it is there, and until then the task that awaits it.
type State<A, E> = (Option<Answer<A, E>>, Option<Waker>);

struct Slot<A, E> {
    state: Mutex<State<A, E>>,
    filled: Condvar,
    /// Shared with the other requests of its batch, once that runs.
    interest: Mutex<Option<Arc<Interest>>>,
}

/// Sets its flag when the last ticket of a batch has gone.
struct Interest(Arc<AtomicBool>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A flag that is set once none of these answers is awaited.
pub(super) fn watch<A, E>(replies: &[Reply<A, E>]) -> Arc<AtomicBool> {
    let interest = Arc::new(Interest(Arc::default()));
    for slot in replies.iter().filter_map(|reply| reply.0.upgrade()) {
        *slot.interest.lock().unwrap_or_else(PoisonError::into_inner) = Some(interest.clone());
    }
    interest.0.clone()
}

impl<A, E> Slot<A, E> {
    fn lock(&self) -> MutexGuard<'_, State<A, E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request's answer to come. Wait for it or await it.
///
/// Dropping it cancels the request. A handler that already has it is
/// [told](super::BatcherBuilder::spawn_workers) when the last ticket of its batch is dropped.
#[must_use = "dropping a ticket cancels its request"]
pub struct Ticket<A, E>(Arc<Slot<A, E>>);

/// Where the worker puts an answer.
pub(super) struct Reply<A, E>(Weak<Slot<A, E>>);

pub(super) fn pair<A, E>() -> (Ticket<A, E>, Reply<A, E>) {
    let slot = Arc::new(Slot {
        state: Mutex::new((None, None)),
        filled: Condvar::new(),
        interest: None.into(),
    });
    let reply = Reply(Arc::downgrade(&slot));
    (Ticket(slot), reply)
}

impl<A, E> Ticket<A, E> {
    /// Blocks until the answer is there.
    pub fn wait(self) -> Answer<A, E> {
        self.wait_timeout(Duration::MAX)
    }

    /// Blocks until the answer is there, or cancels the request after `timeout`.
    pub fn wait_timeout(self, timeout: Duration) -> Answer<A, E> {
        let waited = self
            .0
            .filled
            .wait_timeout_while(self.0.lock(), timeout, |(answer, _)| answer.is_none());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.0.take().unwrap_or(Err(RequestError::TimedOut))
    }
}

impl<A, E> Future for Ticket<A, E> {
    type Output = Answer<A, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (answer, waker) = &mut *self.0.lock();
        *waker = answer.is_none().then(|| context.waker().clone());
        answer.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<A, E> Reply<A, E> {
    pub(super) fn is_cancelled(&self) -> bool {
        self.0.strong_count() == 0
    }

    pub(super) fn send(&self, answer: Answer<A, E>) {
        let Some(slot) = self.0.upgrade() else { return };
        let (_, waker) = std::mem::replace(&mut *slot.lock(), (Some(answer), None));
        slot.filled.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}
