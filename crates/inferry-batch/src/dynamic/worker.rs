//! Calls the handler, and keeps one request's fault from the others.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::RequestError;
use super::queue::Queue;

pub(super) fn serve<Q, A, E>(
    queue: &Queue<Q, A, E>,
    mut handler: impl FnMut(&[Q]) -> Result<Vec<A>, E>,
) {
    while let Some((requests, replies)) = queue.next_batch() {
        let answers = answer(&requests, &mut handler);
        queue.mark_idle();
        replies.iter().zip(answers).for_each(|(reply, answer)| reply.send(answer));
    }
}

/// An answer for each request. Halving finds one bad request among `n` in `2 log n` more calls.
fn answer<Q, A, E>(
    requests: &[Q],
    handler: &mut impl FnMut(&[Q]) -> Result<Vec<A>, E>,
) -> Vec<Result<A, RequestError<E>>> {
    let error = match catch_unwind(AssertUnwindSafe(|| handler(requests))) {
        Ok(Ok(answers)) if answers.len() == requests.len() => {
            return answers.into_iter().map(Ok).collect();
        }
        Ok(Ok(answers)) => {
            RequestError::HandlerFailed(format!("it gave {} answers to one request", answers.len()))
        }
        Ok(Err(error)) => RequestError::Refused(error),
        Err(panic) => RequestError::HandlerFailed(panic_message(&*panic)),
    };
    if requests.len() == 1 {
        return vec![Err(error)];
    }
    requests.chunks(requests.len().div_ceil(2)).flat_map(|half| answer(half, handler)).collect()
}

fn panic_message(panic: &dyn Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    text.unwrap_or("it panicked").into()
}
