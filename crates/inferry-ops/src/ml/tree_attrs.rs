//! The two ways in which attributes describe a [`Forest`].

use foldhash::{HashMap, HashSet};

use super::args::{ints, reals};
use super::forest::{Branch, Forest, Link, Test};
use super::walk::Vote;
use crate::error::{ensure, invalid};
use crate::{Attributes, Result};

/// In the order of their codes. The next code is that of set membership.
const TESTS: [(&[u8], Test); 6] = [
    (b"BRANCH_LEQ", Test::AtMost),
    (b"BRANCH_LT", Test::Below),
    (b"BRANCH_GTE", Test::AtLeast),
    (b"BRANCH_GT", Test::Above),
    (b"BRANCH_EQ", Test::Equal),
    (b"BRANCH_NEQ", Test::Unequal),
];

fn column<'a>(attrs: Attributes<'a>, name: &str, count: usize) -> Result<&'a [i64]> {
    let values = ints(attrs, name);
    ensure!(values.len() == count, "{name:?} needs {count} elements, found {}", values.len());
    Ok(values)
}

fn index(value: i64, what: &str) -> Result<u32> {
    value.try_into().map_err(|_| invalid!("{what} {value} is out of range"))
}

fn vote(target: i64, weight: f64) -> Result<Vote> {
    Ok(Vote { target: index(target, "target")? as usize, weight })
}

/// The lists, with an element for each node, that both layouts have.
struct Nodes<'a> {
    thresholds: Vec<f64>,
    features: &'a [i64],
    missing: &'a [i64],
    /// Where a failed test leads, and a passed one.
    next: [&'a [i64]; 2],
}

impl<'a> Nodes<'a> {
    fn read(attrs: Attributes<'a>, thresholds: &[&str], count: usize) -> Result<Nodes<'a>> {
        const MISSING: &str = "nodes_missing_value_tracks_true";
        let thresholds = reals(attrs, thresholds)?;
        ensure!(thresholds.len() == count, "{count} nodes have {} thresholds", thresholds.len());
        let column = |name| column(attrs, name, count);
        Ok(Nodes {
            thresholds,
            features: column("nodes_featureids")?,
            missing: if ints(attrs, MISSING).is_empty() { &[] } else { column(MISSING)? },
            next: [column("nodes_falsenodeids")?, column("nodes_truenodeids")?],
        })
    }

    fn branch(&self, at: usize, test: Test, next: [Link; 2]) -> Result<Branch> {
        Ok(Branch {
            threshold: self.thresholds[at],
            feature: index(self.features[at], "feature")?,
            next,
            test,
            missing_passes: self.missing.get(at).is_some_and(|flag| *flag != 0),
        })
    }
}

/// Nodes named by a tree's id and their own. The attributes of the votes start with `prefix`.
pub(super) fn by_ids(attrs: Attributes, prefix: &str) -> Result<Forest> {
    let modes = attrs.get::<Option<&[Vec<u8>]>>("nodes_modes").unwrap_or_default();
    let count = index(modes.len() as i64, "the node count")? as usize;
    let nodes = Nodes::read(attrs, &["nodes_values", "nodes_values_as_tensor"], count)?;
    let trees = column(attrs, "nodes_treeids", count)?;
    let ids = column(attrs, "nodes_nodeids", count)?;
    let (branches, leaves): (Vec<_>, Vec<_>) = (0..count).partition(|at| modes[*at] != b"LEAF");

    let mut links = HashMap::default();
    for (&at, link) in branches.iter().chain(&leaves).zip(0..) {
        let (tree, id) = (trees[at], ids[at]);
        ensure!(links.insert((tree, id), link).is_none(), "tree {tree} has two nodes {id}");
    }
    let find = |tree: i64, id: i64| -> Result<Link> {
        links.get(&(tree, id)).copied().ok_or_else(|| invalid!("tree {tree} has no node {id}"))
    };

    let (mut forest, mut seen) = (Forest::default(), HashSet::default());
    for at in (0..count).filter(|at| seen.insert(trees[*at])) {
        forest.roots.push(find(trees[at], ids[at])?);
    }
    for &at in &branches {
        let (_, test) = TESTS.iter().find(|(name, _)| *name == modes[at]).ok_or_else(|| {
            invalid!("{:?} is not a node's mode", String::from_utf8_lossy(&modes[at]))
        })?;
        let [failed, passed] = nodes.next.map(|next| find(trees[at], next[at]));
        forest.branches.push(nodes.branch(at, *test, [failed?, passed?])?);
    }

    let name = |suffix: &str| format!("{prefix}_{suffix}");
    let weights = reals(attrs, &[&name("weights"), &name("weights_as_tensor")])?;
    let column = |suffix| column(attrs, &name(suffix), weights.len());
    let (trees, ids, targets) = (column("treeids")?, column("nodeids")?, column("ids")?);
    let mut votes = Vec::new();
    for (at, &weight) in weights.iter().enumerate() {
        // Some converters give weights to branches too. No row ends there.
        if let Some(leaf) = (find(trees[at], ids[at])? as usize).checked_sub(branches.len()) {
            votes.push((leaf, vote(targets[at], weight)?));
        }
    }
    votes.sort_by_key(|(leaf, _)| *leaf);
    let start = |leaf| votes.partition_point(|(other, _)| *other < leaf);
    forest.leaf_starts = (0..=leaves.len()).map(start).collect();
    forest.votes = votes.into_iter().map(|(_, vote)| vote).collect();
    Ok(forest)
}

/// Branches and leaves in separate lists, named by their positions.
pub(super) fn by_positions(attrs: Attributes) -> Result<Forest> {
    let (modes, weights) = (reals(attrs, &["nodes_modes"])?, reals(attrs, &["leaf_weights"])?);
    let count = modes.len();
    let nodes = Nodes::read(attrs, &["nodes_splits"], count)?;
    let is_leaf =
        [column(attrs, "nodes_falseleafs", count)?, column(attrs, "nodes_trueleafs", count)?];
    let link = |id: i64, leaf: bool| {
        let (first, len, what) =
            if leaf { (count, weights.len(), "leaf") } else { (0, count, "node") };
        ensure!((0..len as i64).contains(&id), "there is no {what} {id} among {len}");
        index(first as i64 + id, what)
    };

    let members = reals(attrs, &["membership_values"])?;
    let mut sets = members.split_inclusive(|member| member.is_nan());
    let mut forest = Forest { leaf_starts: (0..=weights.len()).collect(), ..Forest::default() };
    for (at, &mode) in modes.iter().enumerate() {
        ensure!((0.0..=TESTS.len() as f64).contains(&mode), "{mode} is not a node's mode");
        let test = match TESTS.get(mode as usize) {
            Some((_, test)) => *test,
            None => {
                let set = sets.next().ok_or_else(|| invalid!("node {at} has no set of members"))?;
                forest.sets.push(set.to_vec());
                Test::Member(forest.sets.len() as u32 - 1)
            }
        };
        let [failed, passed] = [0, 1].map(|way| link(nodes.next[way][at], is_leaf[way][at] != 0));
        forest.branches.push(nodes.branch(at, test, [failed?, passed?])?);
    }
    for &root in ints(attrs, "tree_roots") {
        forest.roots.push(link(root, false)?);
    }
    for (&target, &weight) in column(attrs, "leaf_targetids", weights.len())?.iter().zip(&weights) {
        forest.votes.push(vote(target, weight)?);
    }
    Ok(forest)
}
