//! How callers hand tasks to workers.
//!
//! A caller posts its tasks in a slot of its own, and works on them. Workers claim tasks from any
//! slot. A thread reads a slot's tasks only after it has claimed one, and the caller waits only
//! for claimed ones. So a worker that is asleep or late delays nobody, and never sees tasks that
//! have ended.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{
    AtomicBool, AtomicPtr, AtomicUsize, Mutex, fence, park, spin_until, spin_while_idle,
};

/// A function to call once with each number below `count`.
pub(super) struct Tasks<'a> {
    f: &'a (dyn Fn(usize) + Sync),
    count: usize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> Tasks<'a> {
    pub(super) fn new(count: usize, f: &'a (dyn Fn(usize) + Sync)) -> Self {
        Tasks { f, count, panic: Mutex::new(None) }
    }

    /// The payload of the first task that panicked on being taken from a slot.
    pub(super) fn into_panic(self) -> Option<Box<dyn Any + Send>> {
        self.panic.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Never unwinds.
    fn run(&self, task: usize) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (self.f)(task))) {
            let mut first = self.panic.lock().unwrap_or_else(PoisonError::into_inner);
            match *first {
                None => *first = Some(payload),
                // Dropping a payload may itself panic.
                Some(_) => std::mem::forget(payload),
            }
        }
    }
}

/// What one caller shares with the workers, in one cache line so that a dispatch moves only one.
#[repr(align(128))]
struct Slot {
    is_taken: AtomicBool,
    tasks: AtomicPtr<()>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
}

impl Slot {
    /// Runs tasks until none is left to claim.
    fn drain(&self) {
        while let Ok(left) = self.unclaimed.fetch_update(Acquire, Relaxed, |n| n.checked_sub(1)) {
            {
                // SAFETY: the claim saw the tasks being posted, and their caller keeps them alive
                // until this one is counted as finished below.
                let tasks = unsafe { &*self.tasks.load(Relaxed).cast::<Tasks<'_>>() };
                tasks.run(tasks.count - left);
            }
            self.unfinished.fetch_sub(1, Release);
        }
    }
}

/// The slots of a pool, and the state of its workers.
pub(super) struct Queue {
    slots: Box<[Slot]>,
    /// How many of the first slots have ever been taken. Workers look at no others.
    slots_used: AtomicUsize,
    /// The threads that have said that they compute.
    callers: AtomicUsize,
    is_asleep: Box<[AtomicBool]>,
    is_closed: AtomicBool,
}

impl Queue {
    /// For this many threads, one caller included.
    pub(super) fn new(threads: usize) -> Queue {
        let slot = |_| Slot {
            is_taken: AtomicBool::new(false),
            tasks: AtomicPtr::new(ptr::null_mut()),
            unclaimed: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(0),
        };
        Queue {
            slots: (0..threads).map(slot).collect(),
            slots_used: AtomicUsize::new(0),
            callers: AtomicUsize::new(0),
            is_asleep: (1..threads).map(|_| AtomicBool::new(false)).collect(),
            is_closed: AtomicBool::new(false),
        }
    }

    pub(super) fn enter(&self) {
        self.callers.fetch_add(1, Relaxed);
    }

    pub(super) fn leave(&self) {
        self.callers.fetch_sub(1, Relaxed);
    }

    /// How many of the first workers have a core beside the callers.
    fn workers_on_duty(&self) -> usize {
        self.slots.len().saturating_sub(self.callers.load(Relaxed).max(1))
    }

    /// Runs the tasks with whatever help there is, and returns when all have ended. `wake` unparks
    /// the worker of a number.
    pub(super) fn complete(&self, tasks: &Tasks<'_>, wake: impl Fn(usize)) {
        let on_duty = self.workers_on_duty();
        let Some(slot) = (on_duty > 0).then(|| self.take_slot()).flatten() else {
            return (0..tasks.count).for_each(tasks.f);
        };
        slot.tasks.store(ptr::from_ref(tasks).cast_mut().cast(), Relaxed);
        slot.unfinished.store(tasks.count, Relaxed);
        slot.unclaimed.store(tasks.count, Release);
        // Either this sees that a worker is asleep, or that worker's last look sees the tasks.
        fence(SeqCst);
        let sleepers = (0..on_duty).filter(|&worker| self.claim_sleeper(worker));
        sleepers.take(tasks.count - 1).for_each(wake);
        slot.drain();
        spin_until(|| slot.unfinished.load(Acquire) == 0);
        slot.is_taken.store(false, Release);
    }

    /// Whether this worker is asleep and no one else is about to wake it. Waking takes a while, and
    /// another caller must meanwhile choose another worker.
    fn claim_sleeper(&self, worker: usize) -> bool {
        self.is_asleep[worker].load(Relaxed) && self.is_asleep[worker].swap(false, Relaxed)
    }

    /// `None` if there are as many callers as threads, so that none has a core to spare.
    fn take_slot(&self) -> Option<&Slot> {
        let take = |slot: &Slot| !slot.is_taken.load(Relaxed) && !slot.is_taken.swap(true, Acquire);
        let index = self.slots.iter().position(take)?;
        if self.slots_used.load(Relaxed) <= index {
            self.slots_used.fetch_max(index + 1, Relaxed);
        }
        Some(&self.slots[index])
    }

    /// The life of the worker of this number.
    pub(super) fn serve(&self, worker: usize) {
        let is_on_duty = || worker < self.workers_on_duty();
        let is_closed = || self.is_closed.load(Relaxed);
        while !is_closed() {
            if let Some(slot) = self.slot_with_tasks(worker).filter(|_| is_on_duty()) {
                slot.drain();
            } else if !is_on_duty()
                || !spin_while_idle(|| {
                    is_closed() || !is_on_duty() || self.slot_with_tasks(worker).is_some()
                })
            {
                self.is_asleep[worker].store(true, Relaxed);
                fence(SeqCst);
                if !(is_closed() || is_on_duty() && self.slot_with_tasks(worker).is_some()) {
                    park();
                }
                self.is_asleep[worker].store(false, Relaxed);
            }
        }
    }

    /// Each worker looks at another slot first, so that the workers spread over the callers.
    fn slot_with_tasks(&self, worker: usize) -> Option<&Slot> {
        let used = &self.slots[..self.slots_used.load(Relaxed)];
        let (before, rest) = used.split_at(worker.checked_rem(used.len())?);
        rest.iter().chain(before).find(|slot| slot.unclaimed.load(Relaxed) > 0)
    }

    /// Makes each worker end when it is next unparked.
    pub(super) fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }
}
