use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use inferry_batch::{Batcher, BatcherBuilder, RequestError, Ticket};

const FOREVER: Duration = Duration::from_secs(3600);

/// A handler that negates, and is busy with the request 0 until it is released.
struct Rig {
    release: Sender<()>,
    batcher: Batcher<i32, i32, String>,
    batches: Receiver<Vec<i32>>,
}

impl Rig {
    fn busy(limits: BatcherBuilder) -> Rig {
        let ((release, released), (report, batches)) = (channel(), channel());
        let handler = move |batch: &[i32]| {
            let _ = report.send(batch.to_vec());
            if batch == [0] {
                let _ = released.recv();
            }
            assert!(!batch.contains(&13), "unlucky");
            if batch.contains(&-1) {
                Err("negative".into())
            } else {
                Ok(batch.iter().map(|n| -n).collect())
            }
        };
        let batcher = limits.spawn(handler).unwrap();
        let _first = batcher.submit(0).unwrap();
        assert_eq!(batches.recv().unwrap(), [0]);
        Rig { release, batcher, batches }
    }

    fn submit<const N: usize>(&self, requests: [i32; N]) -> [Ticket<i32, String>; N] {
        requests.map(|request| {
            self.batcher.submit_sized(request, request.unsigned_abs() as usize).unwrap()
        })
    }

    fn finish(self) -> Vec<Vec<i32>> {
        drop((self.release, self.batcher));
        self.batches.iter().collect()
    }
}

#[test]
fn waiting_requests_merge_up_to_the_count_and_the_budget() {
    let rig = Rig::busy(BatcherBuilder::default().max_batch(3).token_budget(10));
    let tickets = rig.submit([1, 1, 1, 2, 7, 50, 3]);
    assert_eq!(rig.finish(), [vec![1, 1, 1], vec![2, 7], vec![50], vec![3]]);
    assert_eq!(tickets.map(|ticket| ticket.wait().unwrap()), [-1, -1, -1, -2, -7, -50, -3]);
}

#[test]
fn a_lone_caller_never_waits() {
    let batcher = BatcherBuilder::default()
        .max_wait(FOREVER)
        .spawn(|batch: &[i32]| Ok::<_, ()>(batch.to_vec()))
        .unwrap();
    (0..100).for_each(|request| assert_eq!(batcher.submit(request).unwrap().wait(), Ok(request)));
}

#[test]
fn under_load_a_batch_waits_to_fill() {
    let rig = Rig::busy(BatcherBuilder::default().max_batch(2).max_wait(FOREVER));
    let [first] = rig.submit([1]);
    rig.release.send(()).unwrap();
    let [second] = rig.submit([2]);
    assert_eq!((first.wait(), second.wait()), (Ok(-1), Ok(-2)));
    assert_eq!(rig.finish(), [[1, 2]]);
}

#[test]
fn a_full_queue_refuses_until_a_request_is_cancelled() {
    let rig = Rig::busy(BatcherBuilder::default().queue_capacity(2));
    let [_kept, impatient] = rig.submit([1, 2]);
    assert!(matches!(rig.batcher.submit(3), Err(RequestError::QueueFull(2))));
    assert_eq!(impatient.wait_timeout(Duration::ZERO), Err(RequestError::TimedOut));
    assert_eq!(rig.batcher.queue_len(), 1);
    let _accepted = rig.submit([4]);
    assert_eq!(rig.finish(), [[1, 4]]);
}

#[test]
fn an_error_or_a_panic_fails_only_its_own_request() {
    let rig = Rig::busy(BatcherBuilder::default());
    let tickets = rig.submit([1, -1, 2, 13, 3]);
    rig.finish();
    let (refused, failed) =
        (RequestError::Refused("negative".into()), RequestError::HandlerFailed("unlucky".into()));
    assert_eq!(tickets.map(Ticket::wait), [Ok(-1), Err(refused), Ok(-2), Err(failed), Ok(-3)]);
}

#[test]
fn a_ticket_wakes_its_task() {
    struct Signal(Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let (rig, (signal, woken)) = (Rig::busy(BatcherBuilder::default()), channel());
    let ([ticket], waker) = (rig.submit([5]), Waker::from(Arc::new(Signal(signal))));
    let mut ticket = std::pin::pin!(ticket);
    assert!(ticket.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    rig.release.send(()).unwrap();
    woken.recv().unwrap();
    assert_eq!(ticket.poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(-5)));
}

#[test]
fn a_batch_that_nobody_awaits_is_told_and_not_tried_again() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    let (report, batches) = channel();
    let handler = move |batch: &[i32], is_abandoned: &Arc<AtomicBool>| {
        report.send(batch.to_vec()).unwrap();
        while !is_abandoned.load(Ordering::Relaxed) {
            std::thread::yield_now();
        }
        Err::<Vec<i32>, _>("cancelled")
    };
    let batcher = BatcherBuilder::default().spawn_workers([handler]).unwrap();
    let first = batcher.submit(0).unwrap();
    assert_eq!(batches.recv().unwrap(), [0]);
    let others = [1, 2, 3].map(|request| batcher.submit(request).unwrap());
    drop(first);
    assert_eq!(batches.recv().unwrap(), [1, 2, 3]);
    drop((others, batcher));
    assert_eq!(batches.iter().count(), 0);
}
