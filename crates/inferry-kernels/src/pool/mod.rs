//! The threads that kernels share.

mod fork;
mod queue;
mod sync;

use std::num::NonZero;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread::{self, JoinHandle};
use std::{env, fmt, panic, ptr};

use self::queue::{Queue, Tasks};

/// A fixed set of threads that run numbered tasks.
///
/// The calling thread works too. Workers start on first use, spin briefly when idle, then park.
/// Any number of callers may share a pool, and so its workers. In a process that was forked, it
/// starts new ones.
pub struct ThreadPool {
    threads: usize,
    /// Null until the first use, and then a leaked box that lives as long as the pool.
    workers: AtomicPtr<Workers>,
}

impl ThreadPool {
    /// A pool of `threads` threads, the caller included. Zero counts as one.
    pub const fn new(threads: usize) -> Self {
        let threads = if threads == 0 { 1 } else { threads };
        Self { threads, workers: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The pool of the whole process. It has a thread for each core that the process may use, by its
    /// affinity and its cgroups' quotas, and no more than `OMP_NUM_THREADS` says.
    pub fn global() -> Arc<ThreadPool> {
        static GLOBAL: LazyLock<Arc<ThreadPool>> = LazyLock::new(|| {
            let cores = thread::available_parallelism().map_or(1, NonZero::get);
            let limit = env::var("OMP_NUM_THREADS").ok().and_then(|text| outermost_count(&text));
            Arc::new(ThreadPool::new(cores.min(limit.unwrap_or(cores))))
        });
        GLOBAL.clone()
    }

    /// A pool that runs everything on the calling thread.
    pub const fn serial() -> Self {
        Self::new(1)
    }

    /// The number of threads, the caller included.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Says that this thread will compute until the result is dropped. For each such caller after
    /// the first a worker rests, so that no more than [`threads`](Self::threads) want a core.
    pub fn enter(&self) -> Caller<'_> {
        let queue = (self.threads > 1).then(|| &*self.workers().queue);
        Caller(queue.inspect(|queue| queue.enter()))
    }

    /// Calls `f` once for each index below `tasks`, in no set order, and waits for all calls.
    ///
    /// # Panics
    /// If a task panics, with that task's payload. The pool stays usable.
    pub fn run(&self, tasks: usize, f: impl Fn(usize) + Sync) {
        self.run_erased(tasks, &f);
    }

    /// Calls `f` with each chunk of `chunk_len` items (the last may be shorter) and its offset.
    ///
    /// # Panics
    /// If `chunk_len` is zero while `data` has items, or if `f` panics.
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        f: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = data.len();
        if len == 0 {
            return;
        }
        assert!(chunk_len > 0, "chunks must hold at least one item");
        let data = SharedMut::new(data);
        self.run(len.div_ceil(chunk_len), |task| {
            let offset = task * chunk_len;
            // SAFETY: each task runs once, and its chunk lies in `data` apart from all others.
            let chunk = unsafe {
                std::slice::from_raw_parts_mut(data.ptr().add(offset), chunk_len.min(len - offset))
            };
            f(offset, chunk);
        });
    }

    fn run_erased(&self, count: usize, f: &(dyn Fn(usize) + Sync)) {
        if count <= 1 || self.threads == 1 {
            return (0..count).for_each(f);
        }
        let (workers, tasks) = (self.workers(), Tasks::new(count, f));
        let threads = workers.threads.get_or_init(|| start(&workers.queue, self.threads - 1));
        workers.queue.complete(&tasks, |worker| {
            threads.get(worker).inspect(|handle| handle.thread().unpark());
        });
        if let Some(payload) = tasks.into_panic() {
            panic::resume_unwind(payload);
        }
    }

    fn workers(&self) -> &Workers {
        let (generation, mut current) = (fork::generation(), self.workers.load(Acquire));
        loop {
            // SAFETY: a pointer that was stored is freed only when the pool is dropped.
            match unsafe { current.as_ref() } {
                Some(workers) if workers.generation == generation => return workers,
                // After a fork, the old threads are gone and may have held anything, so it is leaked.
                _ => {}
            }
            let queue = Arc::new(Queue::new(self.threads));
            let new =
                Box::into_raw(Box::new(Workers { generation, queue, threads: OnceLock::new() }));
            current = match self.workers.compare_exchange(current, new, AcqRel, Acquire) {
                Ok(_) => new,
                Err(other) => {
                    // SAFETY: no other thread has seen it.
                    drop(unsafe { Box::from_raw(new) });
                    other
                }
            };
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let workers = *self.workers.get_mut();
        // SAFETY: it is null or a leaked box, which nothing borrows any more.
        if unsafe { workers.as_ref() }.is_some_and(|own| own.generation == fork::generation()) {
            // SAFETY: as above.
            let Workers { queue, threads, .. } = *unsafe { Box::from_raw(workers) };
            queue.close();
            for worker in threads.into_inner().into_iter().flatten() {
                worker.thread().unpark();
                // Workers catch their tasks' panics, so there is no error to pass on.
                let _ = worker.join();
            }
        }
    }
}

/// What [`ThreadPool::enter`] gives.
#[must_use]
pub struct Caller<'a>(Option<&'a Queue>);

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.0.inspect(|queue| queue.leave());
    }
}

/// The threads of a pool in one process.
struct Workers {
    generation: usize,
    queue: Arc<Queue>,
    threads: OnceLock<Vec<JoinHandle<()>>>,
}

/// Starts as many of `count` workers as the system allows; callers cover for the rest.
fn start(queue: &Arc<Queue>, count: usize) -> Vec<JoinHandle<()>> {
    let spawn = |worker: usize| {
        let queue = Arc::clone(queue);
        let builder = thread::Builder::new().name(format!("inferry-{}", worker + 1));
        builder.spawn(move || queue.serve(worker)).ok()
    };
    (0..count).map_while(spawn).collect()
}

/// OpenMP's setting is a list, with a count for each level of nesting.
fn outermost_count(list: &str) -> Option<usize> {
    list.split(',').next()?.trim().parse().ok().map(NonZero::get)
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// A buffer that several tasks write to, each in its own part.
pub(crate) struct SharedMut<T>(*mut T);

// SAFETY: this only hands out a raw pointer; whoever writes through it keeps the parts disjoint.
unsafe impl<T: Send> Sync for SharedMut<T> {}

impl<T> SharedMut<T> {
    pub(crate) fn new(data: &mut [T]) -> Self {
        Self(data.as_mut_ptr())
    }

    pub(crate) fn ptr(&self) -> *mut T {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::outermost_count;

    #[test]
    fn the_first_of_openmp_s_counts_is_the_limit() {
        let counts = ["4", " 3 ,2", "0", "", "many"].map(outermost_count);
        assert_eq!(counts, [Some(4), Some(3), None, None, None]);
    }
}
