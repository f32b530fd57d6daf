//! Work without the GIL, which Ctrl-C can stop and a panic cannot escape from.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use inferry::RunOptions;
use pyo3::prelude::*;

use crate::errors::{OrRaise, internal};

/// How often a long call takes the GIL back, to let Python handle its signals.
const SIGNAL_CHECKS: Duration = Duration::from_millis(100);

/// Runs `work` on this thread. Its options stop it if a signal's handler raises an exception.
pub(crate) fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(RunOptions) -> inferry::Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(OnceLock::<PyErr>::new());
    let (shared, caller, checked) =
        (raised.clone(), thread::current().id(), Mutex::new(Instant::now()));
    let options = RunOptions::default().with_interrupt(move || {
        if thread::current().id() == caller
            && let Ok(mut checked) = checked.lock()
            && checked.elapsed() > SIGNAL_CHECKS
        {
            if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                shared.get_or_init(|| error);
            }
            *checked = Instant::now();
        }
        shared.get().is_some()
    });
    let outcome = py.detach(|| without_panic(|| work(options).or_raise()));
    raised.get().map_or(outcome, |error| Err(error.clone_ref(py)))
}

/// Runs a load, which nothing can stop, on a thread of its own. Ctrl-C leaves it to end unobserved.
pub(crate) fn load<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> inferry::Result<T> + Send + 'static,
) -> PyResult<T> {
    /// As much as a main thread usually has.
    const STACK_BYTES: usize = 8 << 20;
    let (sender, mut receiver) = mpsc::channel();
    let thread = thread::Builder::new().name("inferry-load".into()).stack_size(STACK_BYTES);
    thread.spawn(move || sender.send(without_panic(|| work().or_raise())).ok()).or_raise()?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_CHECKS)) {
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            received => return received.map_err(internal)?,
        }
    }
}

pub(crate) fn without_panic<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(internal(format_args!("Inferry has a bug: {}", text.unwrap_or("it panicked"))))
    })
}
