//! The threads that kernels share.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, hint, ptr};

/// How long an idle worker spins: enough to bridge the serial steps between a model's kernels,
/// since waking a parked thread takes tens of microseconds.
const SPIN_TIME: Duration = Duration::from_micros(500);

/// Spins between offers to give up the core, which matter when threads outnumber cores.
const SPINS_PER_YIELD: usize = 512;

/// A fixed set of threads that run numbered tasks.
///
/// The calling thread works too. Workers start on first use, spin briefly when idle, then park.
/// One caller has the workers at a time; others run their tasks themselves instead of waiting.
pub struct ThreadPool {
    threads: usize,
    busy: AtomicBool,
    crew: OnceLock<Crew>,
}

impl ThreadPool {
    /// A pool of `threads` threads, the caller included. Zero counts as one.
    pub const fn new(threads: usize) -> Self {
        let threads = if threads == 0 { 1 } else { threads };
        Self { threads, busy: AtomicBool::new(false), crew: OnceLock::new() }
    }

    /// A pool that runs everything on the calling thread.
    pub const fn serial() -> Self {
        Self::new(1)
    }

    /// The number of threads, the caller included.
    pub fn threads(&self) -> usize {
        self.threads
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

    fn run_erased(&self, tasks: usize, f: &(dyn Fn(usize) + Sync)) {
        if tasks <= 1 || self.threads == 1 || self.busy.swap(true, Acquire) {
            return (0..tasks).for_each(f);
        }
        let job = Job { f, tasks, panic: Mutex::new(None) };
        self.crew.get_or_init(|| Crew::start(self.threads - 1)).complete(&job);
        self.busy.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }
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

struct Job<'a> {
    f: &'a (dyn Fn(usize) + Sync),
    tasks: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// What the caller and the workers share, in one cache line so that a dispatch moves only one.
///
/// A thread reads `job` only after it has claimed a task, and the caller waits only for claimed
/// tasks. So a worker that is asleep or late delays nobody and never sees a finished job.
#[derive(Default)]
#[repr(align(128))]
struct Board {
    job: AtomicPtr<()>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    sleepers: AtomicUsize,
    closed: AtomicBool,
}

impl Board {
    /// Runs tasks until none is left to claim.
    fn drain(&self) {
        while let Ok(left) = self.unclaimed.fetch_update(Acquire, Relaxed, |n| n.checked_sub(1)) {
            {
                // SAFETY: the claim saw the job's publication, and the caller keeps the job alive
                // until this task is counted as finished below.
                let job = unsafe { &*self.job.load(Relaxed).cast::<Job<'_>>() };
                let task = AssertUnwindSafe(|| (job.f)(job.tasks - left));
                if let Err(payload) = panic::catch_unwind(task) {
                    let mut first = job.panic.lock().unwrap_or_else(PoisonError::into_inner);
                    match *first {
                        None => *first = Some(payload),
                        // Dropping a payload may itself panic, and nothing may unwind from here.
                        Some(_) => std::mem::forget(payload),
                    }
                }
            }
            self.unfinished.fetch_sub(1, Release);
        }
    }

    fn needs_attention(&self) -> bool {
        self.unclaimed.load(SeqCst) > 0 || self.closed.load(SeqCst)
    }

    fn serve(&self) {
        while !self.closed.load(Relaxed) {
            self.drain();
            let mut idle_since = None;
            while !spin_until(|| self.needs_attention()) {
                if idle_since.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
                    self.sleep();
                    break;
                }
            }
        }
    }

    fn sleep(&self) {
        // Either the caller sees this count, or the check below sees the caller's tasks.
        self.sleepers.fetch_add(1, SeqCst);
        if !self.needs_attention() {
            thread::park();
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }
}

/// Spins for some microseconds. Yields the core and returns false if `done` stayed false.
fn spin_until(done: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS_PER_YIELD {
        if done() {
            return true;
        }
        hint::spin_loop();
    }
    thread::yield_now();
    false
}

struct Crew {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
}

impl Crew {
    /// Starts as many of `count` workers as the system allows; the caller covers for the rest.
    fn start(count: usize) -> Self {
        let board = Arc::new(Board::default());
        let spawn = |index| {
            let board = Arc::clone(&board);
            let builder = thread::Builder::new().name(format!("inferry-{index}"));
            builder.spawn(move || board.serve()).ok()
        };
        let workers = (1..=count).map_while(spawn).collect();
        Self { board, workers }
    }

    /// Publishes `job`, helps with it, and returns when every task has ended. Never unwinds.
    fn complete(&self, job: &Job<'_>) {
        let board = &*self.board;
        board.job.store(ptr::from_ref(job).cast_mut().cast(), Relaxed);
        board.unfinished.store(job.tasks, Relaxed);
        board.unclaimed.store(job.tasks, SeqCst);
        if board.sleepers.load(SeqCst) > 0 {
            self.workers.iter().take(job.tasks - 1).for_each(|worker| worker.thread().unpark());
        }
        board.drain();
        while !spin_until(|| board.unfinished.load(Acquire) == 0) {}
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // Workers catch their tasks' panics, so there is no error to pass on.
            let _ = worker.join();
        }
    }
}
