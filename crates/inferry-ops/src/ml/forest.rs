//! Decision trees in one compact, checked form.

use inferry_ir::topological_order;

use crate::Result;
use crate::error::ensure;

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

/// What a leaf gives to one target.
#[derive(Clone, Copy)]
pub(super) struct Vote {
    pub(super) target: usize,
    pub(super) weight: f64,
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
    /// Refuses targets that do not exist, and cycles, on which a walk would never end.
    pub(super) fn check(&self, targets: usize) -> Result<()> {
        for Vote { target, .. } in &self.votes {
            ensure!(*target < targets, "a leaf votes for target {target}, but there are {targets}");
        }
        let count = self.branches.len();
        let children = |at: usize| {
            self.branches[at].next.map(|link| link as usize).into_iter().filter(|at| *at < count)
        };
        ensure!(topological_order(0..count, children).is_ok(), "the nodes of a tree form a cycle");
        Ok(())
    }

    /// The fewest features that a row may have.
    pub(super) fn features(&self) -> usize {
        self.branches.iter().map(|branch| branch.feature as usize + 1).max().unwrap_or(0)
    }

    /// The votes of the leaf that `row` reaches from `root`.
    #[inline]
    pub(super) fn walk(&self, root: Link, row: &[f64]) -> &[Vote] {
        let mut at = root as usize;
        while let Some(branch) = self.branches.get(at) {
            let (x, threshold) = (row[branch.feature as usize], branch.threshold);
            let holds = match branch.test {
                Test::AtMost => x <= threshold,
                Test::Below => x < threshold,
                Test::AtLeast => x >= threshold,
                Test::Above => x > threshold,
                Test::Equal => x == threshold,
                Test::Unequal => x != threshold,
                Test::Member(set) => self.sets[set as usize].contains(&x),
            };
            at = branch.next[usize::from(holds | (branch.missing_passes & x.is_nan()))] as usize;
        }
        let leaf = at - self.branches.len();
        &self.votes[self.leaf_starts[leaf]..self.leaf_starts[leaf + 1]]
    }
}
