//! Times for the log, where there is a clock.

use std::time::{Duration, Instant};

pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    /// WebAssembly without a system has no clock, and panics if it is asked for one.
    pub(crate) fn start() -> Stopwatch {
        Stopwatch((!cfg!(target_os = "unknown")).then(Instant::now))
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.0.map(|start| start.elapsed()).unwrap_or_default()
    }
}
