//! The thread pool's protocol under loom, which tries the orders in which threads can interleave and
//! the stale values that they may read.

#![allow(unsafe_code, reason = "the queue hands tasks over by pointer")]

#[path = "../../src/pool/queue.rs"]
mod queue;

/// What the queue takes from `src/pool/sync.rs` in a real build.
mod sync {
    pub(crate) use loom::sync::Mutex;
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};
    pub(crate) use loom::thread::park;

    pub(crate) fn spin_until(done: impl Fn() -> bool) {
        while !done() {
            loom::thread::yield_now();
        }
    }

    /// A worker that gives up at once goes to sleep at every chance.
    pub(crate) fn spin_while_idle(_: impl Fn() -> bool) -> bool {
        false
    }
}

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex, Notify};
use loom::thread::{self, Thread};

use self::queue::{Queue, Tasks};

/// A value whose accesses loom checks for races.
struct Plain(UnsafeCell<usize>);

// SAFETY: the model fails if two threads reach the value without an order between them.
unsafe impl Sync for Plain {}

impl Plain {
    fn add(&self, term: usize) -> usize {
        self.0.with_mut(|value| {
            // SAFETY: as above.
            let value = unsafe { &mut *value };
            *value += term;
            *value
        })
    }
}

/// Tries `test` on a queue of `threads`, of which one is a worker that really runs.
fn check(threads: usize, preemptions: usize, test: fn(&Arc<Queue>, &Thread)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let queue = Arc::new(Queue::new(threads));
        let served = queue.clone();
        let worker = thread::spawn(move || served.serve(0));
        test(&queue, worker.thread());
        queue.close();
        worker.thread().unpark();
        worker.join().unwrap();
    });
}

/// Each task must run once, after what the caller did before and before what it does next.
fn run_tasks(count: usize, queue: &Queue, worker: &Thread) {
    let runs = Vec::from_iter((0..count).map(|_| Plain(UnsafeCell::new(0))));
    let note = |task: usize| _ = runs[task].add(1);
    let tasks = Tasks::new(count, &note);
    queue.complete(&tasks, |_| worker.unpark());
    assert!(tasks.into_panic().is_none());
    assert!(runs.iter().all(|runs| runs.add(0) == 1));
}

#[test]
fn a_slot_is_safely_used_again() {
    check(2, 2, |queue, worker| (0..2).for_each(|_| run_tasks(2, queue, worker)));
}

#[test]
fn two_callers_share_a_worker() {
    check(3, 1, |queue, worker| {
        let shared = (queue.clone(), worker.clone());
        let other = thread::spawn(move || run_tasks(1, &shared.0, &shared.1));
        run_tasks(2, queue, worker);
        other.join().unwrap();
    });
}

#[test]
fn a_worker_may_be_sent_to_rest_at_any_time() {
    check(2, 1, |queue, worker| {
        queue.enter();
        let shared = queue.clone();
        let other = thread::spawn(move || shared.enter());
        run_tasks(2, queue, worker);
        other.join().unwrap();
        queue.leave();
    });
}

/// The first task waits for the second, so a wake-up that is lost shows as a deadlock.
#[test]
fn a_worker_never_sleeps_through_tasks() {
    check(2, 3, |queue, worker| {
        let second_ran = Notify::new();
        let meet = |task: usize| if task == 0 { second_ran.wait() } else { second_ran.notify() };
        queue.complete(&Tasks::new(2, &meet), |_| worker.unpark());
    });
}

/// Each of the four tasks waits for all others, so two callers that wake the same worker deadlock.
#[test]
fn two_callers_wake_different_workers() {
    let mut model = loom::model::Builder::new();
    // With four threads, one preemption would take minutes to explore.
    model.preemption_bound = Some(0);
    model.check(|| {
        let queue = Arc::new(Queue::new(3));
        let workers = [0, 1].map(|worker| {
            let served = queue.clone();
            thread::spawn(move || served.serve(worker))
        });
        let threads = workers.each_ref().map(|worker| worker.thread().clone());
        let (shared, meeting) = (queue.clone(), Arc::new((Mutex::new(0), Condvar::new())));
        let call = move || {
            let meet = |_| {
                let (count, arrival) = &*meeting;
                let mut count = count.lock().unwrap();
                *count += 1;
                while *count < 4 {
                    count = arrival.wait(count).unwrap();
                }
                arrival.notify_all();
            };
            shared.complete(&Tasks::new(2, &meet), |worker| threads[worker].unpark());
        };
        let other = thread::spawn(call.clone());
        // Lets the workers fall asleep.
        thread::yield_now();
        call();
        other.join().unwrap();
        queue.close();
        for worker in workers {
            worker.thread().unpark();
            worker.join().unwrap();
        }
    });
}
