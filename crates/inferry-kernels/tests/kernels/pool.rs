//! The thread pool's promises.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use inferry_kernels::ThreadPool;

fn assert_each_task_runs_once(pool: &ThreadPool, tasks: usize) {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    pool.run(tasks, |task| {
        counts[task].fetch_add(1, Relaxed);
    });
    assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
}

#[test]
fn each_task_runs_once() {
    for threads in 0..5 {
        let pool = ThreadPool::new(threads);
        assert_eq!(pool.threads(), threads.max(1));
        (0..2000).for_each(|round| assert_each_task_runs_once(&pool, round % 19));
    }
}

#[test]
fn parked_workers_wake_and_take_part() {
    let (pool, all_threads) = (ThreadPool::new(3), Barrier::new(3));
    for _ in 0..3 {
        pool.run(3, |_| {
            all_threads.wait();
        });
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn nested_and_concurrent_callers_finish() {
    let pool = ThreadPool::new(3);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                (0..200).for_each(|_| pool.run(4, |_| assert_each_task_runs_once(&pool, 5)));
            });
        }
    });
}

#[test]
fn a_panic_reaches_the_caller_and_spares_the_workers() {
    let (pool, all_threads) = (ThreadPool::new(2), Barrier::new(2));
    for _ in 0..2 {
        let failing = || {
            pool.run(2, |_| {
                all_threads.wait();
                panic!("task failed");
            });
        };
        let payload = catch_unwind(AssertUnwindSafe(failing)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"task failed"));
    }
}

#[test]
fn chunks_cover_the_data() {
    let pool = ThreadPool::new(3);
    for (len, chunk_len) in [(0, 0), (1, 4), (12, 4), (13, 4), (5, usize::MAX)] {
        let mut data = vec![0; len];
        pool.for_each_chunk(&mut data, chunk_len, |offset, chunk| {
            assert_eq!(chunk.len(), chunk_len.min(len - offset));
            chunk.iter_mut().zip(offset + 1..).for_each(|(item, value)| *item += value);
        });
        assert!(data.into_iter().eq(1..=len));
    }
}

#[test]
fn callers_at_once_each_get_a_worker() {
    let (pool, all_threads) = (ThreadPool::new(4), Barrier::new(4));
    let both_entered = Barrier::new(2);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let _caller = pool.enter();
                both_entered.wait();
                pool.run(2, |_| _ = all_threads.wait());
            });
        }
    });
}

#[test]
fn workers_rest_when_callers_fill_the_cores() {
    let (pool, caller) = (ThreadPool::new(2), thread::current().id());
    let _callers = [pool.enter(), pool.enter()];
    pool.run(1000, |_| assert_eq!(thread::current().id(), caller));
}

#[cfg(unix)]
#[test]
#[expect(unsafe_code, reason = "there is no safe fork")]
fn a_forked_child_gets_workers_of_its_own() {
    let pool = ThreadPool::new(2);
    let meet = || {
        let both = Barrier::new(2);
        pool.run(2, |_| _ = both.wait());
    };
    meet();
    let _caller_of_the_parent = [pool.enter(), pool.enter()];
    // SAFETY: the child uses only the pool and the allocator, and ends without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(catch_unwind(AssertUnwindSafe(meet)).is_err()));
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}
