//! Time and arithmetic, added up by op.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Totals by op over any number of runs. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Profile(Arc<Mutex<Vec<ProfileEntry>>>);

/// The totals for one op.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProfileEntry {
    /// The op's name in the IR.
    pub op: String,
    /// How often it ran.
    pub calls: u64,
    /// The time it took, without that of its subgraphs' nodes.
    pub time: Duration,
    /// The floating-point operations of its products; 0 for an op that has none.
    pub flops: u64,
}

impl Profile {
    /// The totals, slowest op first.
    pub fn entries(&self) -> Vec<ProfileEntry> {
        let mut entries = self.lock().clone();
        entries.sort_by_key(|entry| Reverse(entry.time));
        entries
    }

    pub(crate) fn record(&self, op: &str, time: Duration, flops: u64) {
        let mut entries = self.lock();
        let index = entries.iter().position(|entry| entry.op == op).unwrap_or_else(|| {
            entries.push(ProfileEntry { op: op.into(), ..ProfileEntry::default() });
            entries.len() - 1
        });
        let entry = &mut entries[index];
        entry.calls += 1;
        entry.time += time;
        entry.flops = entry.flops.saturating_add(flops);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<ProfileEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
