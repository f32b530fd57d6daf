//! The requests that wait, and the choice of the next batch among them.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::ticket::{self, Reply};
use super::{BatcherBuilder, RequestError, Ticket};

/// Requests, each with where its answer goes.
pub(super) type Batch<Q, A, E> = Vec<(Q, Reply<A, E>)>;

pub(super) struct Queue<Q, A, E> {
    limits: BatcherBuilder,
    state: Mutex<State<Q, A, E>>,
    changed: Condvar,
}

struct State<Q, A, E> {
    waiting: VecDeque<Entry<Q, A, E>>,
    /// The handler has given all its answers and taken no new batch.
    idle: bool,
    closed: bool,
}

struct Entry<Q, A, E> {
    request: Q,
    tokens: usize,
    reply: Reply<A, E>,
    arrival: Instant,
    found_idle: bool,
}

impl<Q, A, E> State<Q, A, E> {
    fn drop_cancelled(&mut self) {
        self.waiting.retain(|entry| !entry.reply.is_cancelled());
    }
}

impl<Q, A, E> Queue<Q, A, E> {
    pub(super) fn new(limits: BatcherBuilder) -> Self {
        let state = Mutex::new(State { waiting: VecDeque::new(), idle: true, closed: false });
        Queue { limits, state, changed: Condvar::new() }
    }

    pub(super) fn push(&self, request: Q, tokens: usize) -> Result<Ticket<A, E>, RequestError<E>> {
        let mut state = self.lock();
        if state.waiting.len() >= self.limits.queue_capacity {
            state.drop_cancelled();
        }
        if state.waiting.len() >= self.limits.queue_capacity {
            return Err(RequestError::QueueFull(state.waiting.len()));
        }
        let ((ticket, reply), found_idle) = (ticket::pair(), state.idle);
        state.waiting.push_back(Entry {
            request,
            tokens,
            reply,
            arrival: Instant::now(),
            found_idle,
        });
        self.changed.notify_one();
        Ok(ticket)
    }

    pub(super) fn len(&self) -> usize {
        self.lock().waiting.iter().filter(|entry| !entry.reply.is_cancelled()).count()
    }

    pub(super) fn close(&self) {
        self.lock().closed = true;
        self.changed.notify_all();
    }

    /// Call it before the last answers go out, or a caller's next request would find the handler busy.
    pub(super) fn mark_idle(&self) {
        self.lock().idle = true;
    }

    /// Blocks until a batch is due; `None` once the queue is closed and empty.
    pub(super) fn next_batch(&self) -> Option<Batch<Q, A, E>> {
        let mut state = self.lock();
        loop {
            state.drop_cancelled();
            let Some(oldest) = state.waiting.front() else {
                if state.closed {
                    return None;
                }
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let (count, full) = self.fitting(&state.waiting);
            let patience = self.limits.max_wait.saturating_sub(oldest.arrival.elapsed());
            if full || oldest.found_idle || state.closed || patience.is_zero() {
                state.idle = false;
                return Some(
                    state
                        .waiting
                        .drain(..count)
                        .map(|entry| (entry.request, entry.reply))
                        .collect(),
                );
            }
            state = self
                .changed
                .wait_timeout(state, patience)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// How many of the oldest requests fit in a batch, and whether that leaves no room.
    fn fitting(&self, waiting: &VecDeque<Entry<Q, A, E>>) -> (usize, bool) {
        let BatcherBuilder { max_batch, token_budget, queue_capacity, .. } = self.limits;
        let (mut count, mut tokens) = (0, 0usize);
        for entry in waiting.iter().take(max_batch) {
            tokens = tokens.saturating_add(entry.tokens);
            count += usize::from(count == 0 || tokens <= token_budget);
        }
        (count, count == max_batch.min(queue_capacity) || tokens >= token_budget)
    }

    fn lock(&self) -> MutexGuard<'_, State<Q, A, E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
