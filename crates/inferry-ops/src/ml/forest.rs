//! Decision trees as a model describes them.

use inferry_ir::topological_order;

use super::walk::Vote;
use crate::Result;
use crate::error::{ensure, invalid};

/// How a branch compares a feature with its threshold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// Whether the feature is in the set of this number.
    Member(u32),
}

/// A branch or a leaf. Leaves are numbered on from the last branch.
pub(super) type Link = u32;

pub(super) struct Branch {
    pub(super) threshold: f64,
    pub(super) feature: u32,
    /// Where to go if the test fails, and if it holds.
    pub(super) next: [Link; 2],
    pub(super) test: Test,
    /// Whether NaN passes the test.
    pub(super) missing_passes: bool,
}

/// Trees whose links are all in range. Nodes may be shared.
#[derive(Default)]
pub(super) struct Forest {
    pub(super) roots: Vec<Link>,
    pub(super) branches: Vec<Branch>,
    /// Where each leaf's votes start, and where the last one's end.
    pub(super) leaf_starts: Vec<usize>,
    pub(super) votes: Vec<Vote>,
    pub(super) sets: Vec<Vec<f64>>,
}

impl Forest {
    /// Refuses votes for targets that do not exist.
    pub(super) fn check_targets(&self, targets: usize) -> Result<()> {
        for Vote { target, .. } in &self.votes {
            ensure!(*target < targets, "a leaf votes for target {target}, but there are {targets}");
        }
        Ok(())
    }

    /// The branches, each after those it leads to. Refuses cycles, on which a walk would never end.
    pub(super) fn children_first(&self) -> Result<Vec<usize>> {
        let count = self.branches.len();
        let children = |at: usize| {
            self.branches[at].next.map(|link| link as usize).into_iter().filter(|at| *at < count)
        };
        topological_order(0..count, children)
            .map_err(|_| invalid!("the nodes of a tree form a cycle"))
    }

    /// The fewest features that a row may have.
    pub(super) fn features(&self) -> usize {
        self.branches.iter().map(|branch| branch.feature as usize + 1).max().unwrap_or(0)
    }

    /// Drops votes of zero, which add nothing to a sum, if they are most of the votes.
    ///
    /// That is so in a random forest's pure leaves. To drop only a few would make the number of a
    /// leaf's votes hard for the processor to predict.
    pub(super) fn drop_zero_votes(&mut self) {
        let counts = |vote: &&Vote| vote.weight != 0.0;
        if self.votes.iter().filter(counts).count() > self.votes.len() / 2 {
            return;
        }
        let (mut kept, mut starts) = (Vec::new(), vec![0]);
        for leaf in self.leaf_starts.windows(2) {
            kept.extend(self.votes[leaf[0]..leaf[1]].iter().filter(counts));
            starts.push(kept.len());
        }
        (self.votes, self.leaf_starts) = (kept, starts);
    }
}
