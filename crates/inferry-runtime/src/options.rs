//! Settings for one run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use inferry_ir::ErrorKind;

use crate::{Error, Profile, Result};

/// Settings for one run. The deadline and the flag are checked between nodes and loop turns.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The run fails once this time has passed.
    pub deadline: Option<Instant>,
    /// The run fails once this flag is set.
    pub cancel: Option<Arc<AtomicBool>>,
    /// The run fails, as a cancelled one does, once this says so.
    pub interrupt: Option<Interrupt>,
    /// Where to add up the time that each op takes.
    pub profile: Option<Profile>,
}

/// A function that the threads of a run ask whether to stop. [`RunOptions::with_interrupt`] makes one.
#[derive(Clone)]
pub struct Interrupt(Arc<dyn Fn() -> bool + Send + Sync>);

impl fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(stringify!(Interrupt)).finish_non_exhaustive()
    }
}

impl RunOptions {
    /// These options, with a deadline that lies `time` from now.
    #[must_use]
    #[cfg(not(target_os = "unknown"))]
    pub fn with_timeout(self, time: std::time::Duration) -> RunOptions {
        RunOptions { deadline: Instant::now().checked_add(time), ..self }
    }

    /// These options, with a flag that cancels the run.
    #[must_use]
    pub fn with_cancel(self, flag: Arc<AtomicBool>) -> RunOptions {
        RunOptions { cancel: Some(flag), ..self }
    }

    /// These options, with a function that cancels the run. It serves where nothing could set a flag,
    /// as with signals that an interpreter must be asked for. It is called often, so keep it quick.
    #[must_use]
    pub fn with_interrupt(
        self,
        should_stop: impl Fn() -> bool + Send + Sync + 'static,
    ) -> RunOptions {
        RunOptions { interrupt: Some(Interrupt(Arc::new(should_stop))), ..self }
    }

    /// These options, with a profile to add to.
    #[must_use]
    #[cfg(not(target_os = "unknown"))]
    pub fn with_profile(self, profile: &Profile) -> RunOptions {
        RunOptions { profile: Some(profile.clone()), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
            || self.interrupt.as_ref().is_some_and(|interrupt| interrupt.0())
        {
            Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"))
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::new(ErrorKind::TimedOut, "the run passed its deadline"))
        } else {
            Ok(())
        }
    }
}
