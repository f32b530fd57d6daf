//! Settings for one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use inferry_ir::ErrorKind;

use crate::{Error, Profile, Result};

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
    /// These options, with a deadline that lies `time` from now.
    #[must_use]
    pub fn with_timeout(self, time: Duration) -> RunOptions {
        RunOptions { deadline: Instant::now().checked_add(time), ..self }
    }

    /// These options, with a flag that cancels the run.
    #[must_use]
    pub fn with_cancel(self, flag: Arc<AtomicBool>) -> RunOptions {
        RunOptions { cancel: Some(flag), ..self }
    }

    /// These options, with a profile to add to.
    #[must_use]
    pub fn with_profile(self, profile: &Profile) -> RunOptions {
        RunOptions { profile: Some(profile.clone()), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"))
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::new(ErrorKind::TimedOut, "the run passed its deadline"))
        } else {
            Ok(())
        }
    }
}
