//! Lets the threads that wait for text take turns at computing steps. It has no thread of its own.

use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::Progress;
use crate::batch::{Batch, Machine};
use crate::job::Job;

pub(crate) struct Scheduler {
    pub(crate) machine: Machine,
    state: Mutex<State>,
    stepped: Condvar,
}

struct State {
    /// `None` while a thread computes a step with it.
    batch: Option<Batch>,
    /// The jobs that join it at the next step.
    arrived: Vec<Job>,
}

/// One thread's hold on the batch. After a panic it gives back an empty one, and so ends its jobs.
struct Turn<'a> {
    scheduler: &'a Scheduler,
    batch: Batch,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (batch, mut state) = (std::mem::take(&mut self.batch), self.scheduler.lock());
        state.batch.insert(batch).drop_cancelled();
        self.scheduler.stepped.notify_all();
    }
}

impl Scheduler {
    pub(crate) fn new(machine: Machine) -> Scheduler {
        let state = State { batch: Some(Batch::default()), arrived: Vec::new() };
        Scheduler { machine, state: state.into(), stepped: Condvar::new() }
    }

    pub(crate) fn submit(&self, job: Job) {
        self.lock().arrived.push(job);
    }

    /// Frees the caches of cancelled jobs now, unless the step under way is about to.
    pub(crate) fn drop_cancelled(&self) {
        let mut state = self.lock();
        state.arrived.retain(|job| !job.canceller.is_cancelled());
        state.batch.iter_mut().for_each(Batch::drop_cancelled);
    }

    /// The next of a job's events, or `None` if the job is gone without an end.
    pub(crate) fn next_event(&self, events: &Receiver<Progress>) -> Option<Progress> {
        loop {
            // Under the lock, so that no step can end unnoticed between the look and the wait.
            let state = self.lock();
            match events.try_recv() {
                Err(TryRecvError::Empty) => self.take_turn(state),
                received => return received.ok(),
            }
        }
    }

    pub(crate) fn step(&self) {
        self.take_turn(self.lock());
    }

    /// Computes a step, or waits for the one that is under way.
    fn take_turn(&self, mut state: MutexGuard<'_, State>) {
        let Some(mut batch) = state.batch.take() else {
            return drop(self.stepped.wait(state));
        };
        batch.jobs.append(&mut state.arrived);
        drop(state);
        let mut turn = Turn { scheduler: self, batch: Batch::default() };
        batch.drop_cancelled();
        batch.step(&self.machine);
        turn.batch = batch;
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
