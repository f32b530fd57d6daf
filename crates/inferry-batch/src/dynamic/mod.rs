//! Merges the requests of concurrent callers into batches.

mod queue;
mod ticket;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::Duration;

use self::queue::Queue;
pub use self::ticket::Ticket;

/// Why a request has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError<E> {
    /// The queue is full. The request was not accepted, and may be tried again.
    #[error("the queue is full: {0} requests are waiting")]
    QueueFull(usize),
    /// The caller stopped waiting.
    #[error("the request timed out")]
    TimedOut,
    /// The handler refused this very request.
    #[error("{0}")]
    Refused(E),
    /// The handler panicked on this very request, or did not give one answer for it.
    #[error("the handler failed: {0}")]
    HandlerFailed(String),
}

/// The limits of a [`Batcher`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatcherBuilder {
    max_batch: usize,
    token_budget: usize,
    max_wait: Duration,
    queue_capacity: usize,
}

impl Default for BatcherBuilder {
    fn default() -> BatcherBuilder {
        BatcherBuilder {
            max_batch: 32,
            token_budget: usize::MAX,
            max_wait: Duration::ZERO,
            queue_capacity: 1024,
        }
    }
}

impl BatcherBuilder {
    /// The most requests in a batch; 32 by default.
    pub fn max_batch(self, count: usize) -> Self {
        BatcherBuilder { max_batch: count.max(1), ..self }
    }

    /// The most that the [sizes](Batcher::submit_sized) in a batch add up to; no limit by default.
    /// A request that exceeds it runs alone.
    pub fn token_budget(self, tokens: usize) -> Self {
        BatcherBuilder { token_budget: tokens, ..self }
    }

    /// How long a request may be held back for a batch to fill; not at all by default, so batches
    /// are what arrives while the handler is busy. A lone request on an idle handler never waits.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        BatcherBuilder { max_wait, ..self }
    }

    /// The most requests that wait; 1,024 by default. More are refused.
    pub fn queue_capacity(self, count: usize) -> Self {
        BatcherBuilder { queue_capacity: count.max(1), ..self }
    }

    /// Starts the thread that calls `handler`, which gives an answer for each request in order.
    ///
    /// If it fails or panics on a batch, each half is tried by itself, until the fault lies with
    /// single requests. So it must be safe to call again on the same requests.
    pub fn spawn<Q, A, E>(
        self,
        mut handler: impl FnMut(&[Q]) -> Result<Vec<A>, E> + Send + 'static,
    ) -> std::io::Result<Batcher<Q, A, E>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        E: Send + 'static,
    {
        self.spawn_workers([move |requests: &[Q], _: &Arc<AtomicBool>| handler(requests)])
    }

    /// Like [`spawn`](Self::spawn), with a thread for each handler, so that several batches run at once.
    ///
    /// A handler also gets a flag, which is set once nobody waits for its batch any more.
    pub fn spawn_workers<Q, A, E, H>(
        self,
        handlers: impl IntoIterator<Item = H>,
    ) -> std::io::Result<Batcher<Q, A, E>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        E: Send + 'static,
        H: FnMut(&[Q], &Arc<AtomicBool>) -> Result<Vec<A>, E> + Send + 'static,
    {
        let mut batcher = Batcher { queue: Arc::new(Queue::new(self)), workers: Vec::new() };
        for handler in handlers {
            let (queue, thread) = (batcher.queue.clone(), std::thread::Builder::new());
            let thread = thread.name("inferry-batcher".into());
            batcher.workers.push(thread.spawn(move || worker::serve(&queue, handler))?);
        }
        if batcher.workers.is_empty() {
            return Err(std::io::Error::other("a batcher needs at least one handler"));
        }
        Ok(batcher)
    }
}

/// Runs the requests of concurrent callers in batches, on a thread of its own.
///
/// Dropping it answers the requests that it has accepted, and then ends the thread.
///
/// ```
/// let doubler = inferry_batch::BatcherBuilder::default()
///     .spawn(|numbers: &[i32]| Ok::<_, String>(numbers.iter().map(|number| number * 2).collect()))?;
/// assert_eq!(doubler.submit(21)?.wait()?, 42); // or `.await`, on any async runtime
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Batcher<Q, A, E> {
    queue: Arc<Queue<Q, A, E>>,
    workers: Vec<JoinHandle<()>>,
}

impl<Q, A, E> Batcher<Q, A, E> {
    /// Queues a request of size 1, or refuses it at once if the queue is full.
    pub fn submit(&self, request: Q) -> Result<Ticket<A, E>, RequestError<E>> {
        self.submit_sized(request, 1)
    }

    /// Queues a request that counts as `tokens` against a batch's budget.
    pub fn submit_sized(&self, request: Q, tokens: usize) -> Result<Ticket<A, E>, RequestError<E>> {
        self.queue.push(request, tokens)
    }

    /// The requests that are waiting for a batch.
    pub fn queue_len(&self) -> usize {
        self.queue.len()
    }
}

impl<Q, A, E> Drop for Batcher<Q, A, E> {
    fn drop(&mut self) {
        self.queue.close();
        // The handler itself may hold the last reference, and a thread cannot wait for itself.
        let own = std::thread::current().id();
        for worker in self.workers.drain(..).filter(|worker| worker.thread().id() != own) {
            let _ = worker.join();
        }
    }
}
