//! Time and arithmetic, added up by node and by op.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inferry_ir::Origin;

use crate::plan::Step;

/// An IR op, and the model's node that it stands for.
type Key = (Arc<str>, Option<Arc<Origin>>);

/// Totals over any number of runs. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Profile(Arc<Mutex<HashMap<Key, ProfileEntry>>>);

/// The totals for one op.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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

/// The totals for one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeProfile {
    /// The model's node, or one of those that were fused. `None` for those that the optimiser added.
    pub origin: Option<Origin>,
    /// The op that ran for it.
    pub totals: ProfileEntry,
}

impl Profile {
    /// The totals by op, slowest first.
    pub fn entries(&self) -> Vec<ProfileEntry> {
        let mut by_op: BTreeMap<String, ProfileEntry> = BTreeMap::new();
        for node in self.lock().values() {
            let entry = by_op.entry(node.op.clone());
            entry
                .and_modify(|sum| sum.add(node.calls, node.time, node.flops))
                .or_insert_with(|| node.clone());
        }
        let mut entries = Vec::from_iter(by_op.into_values());
        entries.sort_by_key(|entry| Reverse(entry.time));
        entries
    }

    /// The totals by node, slowest first.
    pub fn nodes(&self) -> Vec<NodeProfile> {
        let node = |((_, origin), totals): (&Key, &ProfileEntry)| NodeProfile {
            origin: origin.as_deref().cloned(),
            totals: totals.clone(),
        };
        let mut nodes = Vec::from_iter(self.lock().iter().map(node));
        nodes.sort_by_key(|node| Reverse(node.totals.time));
        nodes
    }

    pub(crate) fn record(&self, step: &Step, time: Duration, flops: u64) {
        let new = || ProfileEntry { op: step.op_name.to_string(), ..ProfileEntry::default() };
        let key = (step.op_name.clone(), step.origin.clone());
        self.lock().entry(key).or_insert_with(new).add(1, time, flops);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, ProfileEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProfileEntry {
    fn add(&mut self, calls: u64, time: Duration, flops: u64) {
        self.calls += calls;
        self.time += time;
        self.flops = self.flops.saturating_add(flops);
    }
}
