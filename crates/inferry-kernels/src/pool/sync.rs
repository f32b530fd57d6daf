//! How the queue's threads signal and wait. `tests/pool_model` puts loom's versions in its place.

pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};
pub(super) use std::thread::park;
use std::time::{Duration, Instant};
use std::{hint, thread};

/// How long an idle worker spins: enough to bridge the serial steps between a model's kernels,
/// since waking a parked thread takes tens of microseconds.
const SPIN_TIME: Duration = Duration::from_micros(500);

/// Spins between offers to give up the core, which matter when threads outnumber cores.
const SPINS_PER_YIELD: usize = 512;

/// Spins until `done` holds.
pub(super) fn spin_until(done: impl Fn() -> bool) {
    while !spin_briefly(&done) {}
}

/// Spins until `done` holds, or for as long as is worthwhile. Tells whether it holds.
pub(super) fn spin_while_idle(done: impl Fn() -> bool) -> bool {
    let mut idle_since = None;
    while !spin_briefly(&done) {
        if idle_since.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return false;
        }
    }
    true
}

/// Spins for some microseconds. Yields the core and returns false if `done` stayed false.
fn spin_briefly(done: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS_PER_YIELD {
        if done() {
            return true;
        }
        hint::spin_loop();
    }
    thread::yield_now();
    false
}
