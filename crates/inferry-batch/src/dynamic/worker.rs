//! Calls the handler, and keeps one request's fault from the others.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::RequestError;
use super::queue::{Batch, Queue};
use super::ticket::{self, Reply};

type Answers<A, E> = Vec<(Reply<A, E>, Result<A, RequestError<E>>)>;

pub(super) fn serve<Q, A, E>(
    queue: &Queue<Q, A, E>,
    mut handler: impl FnMut(&[Q], &Arc<AtomicBool>) -> Result<Vec<A>, E>,
) {
    while let Some(batch) = queue.next_batch() {
        let answers = answer(batch, &mut handler);
        queue.mark_idle();
        answers.into_iter().for_each(|(reply, answer)| reply.send(answer));
    }
}

/// An answer for each request that is still awaited. Halving finds one bad request among `n` in
/// `2 log n` more calls.
fn answer<Q, A, E>(
    batch: Batch<Q, A, E>,
    handler: &mut impl FnMut(&[Q], &Arc<AtomicBool>) -> Result<Vec<A>, E>,
) -> Answers<A, E> {
    let awaited = batch.into_iter().filter(|(_, reply)| !reply.is_cancelled());
    let (requests, replies): (Vec<Q>, Vec<_>) = awaited.unzip();
    if requests.is_empty() {
        return Vec::new();
    }
    let is_abandoned = ticket::watch(&replies);
    let error = match catch_unwind(AssertUnwindSafe(|| handler(&requests, &is_abandoned))) {
        Ok(Ok(answers)) if answers.len() == requests.len() => {
            return replies.into_iter().zip(answers.into_iter().map(Ok)).collect();
        }
        Ok(Ok(answers)) => {
            RequestError::HandlerFailed(format!("it gave {} answers to one request", answers.len()))
        }
        Ok(Err(error)) => RequestError::Refused(error),
        Err(panic) => RequestError::HandlerFailed(panic_message(&*panic)),
    };
    if requests.len() == 1 {
        return replies.into_iter().zip([Err(error)]).collect();
    }
    let mut first = Vec::from_iter(requests.into_iter().zip(replies));
    let second = first.split_off(first.len().div_ceil(2));
    [first, second].into_iter().flat_map(|half| answer(half, handler)).collect()
}

fn panic_message(panic: &dyn Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    text.unwrap_or("it panicked").into()
}
