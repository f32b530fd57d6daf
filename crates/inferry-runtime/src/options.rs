//! Settings for one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use inferry_ir::ErrorKind;

use crate::{Profile, Result, RunError};

/// Settings for one run. The deadline and the flag are checked between nodes and loop turns.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The run fails once this time has passed.
    pub deadline: Option<Instant>,
    /// The run fails once this flag is set.
    pub cancel: Option<Arc<AtomicBool>>,
    /// Where to add up the time that each op takes.
    pub profile: Option<Profile>,
}

impl RunOptions {
    pub(crate) fn check(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            Err(RunError::new(ErrorKind::LimitExceeded, "the run was cancelled"))
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(RunError::new(ErrorKind::LimitExceeded, "the run passed its deadline"))
        } else {
            Ok(())
        }
    }
}
