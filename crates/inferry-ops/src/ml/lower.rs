//! From a [`Forest`], with its many kinds of test, to a [`Walker`], with one.
//!
//! As a feature grows, a test's outcome changes at a few values, its *cuts*: one for an order, two
//! for an equality, and two for each member of a set. So every branch is a binary search over its
//! cuts, which asks only whether the feature is above one.

use foldhash::HashMap;

use super::forest::{Branch, Forest, Link, Test};
use super::walk::{Column, Key, Node, Walker, key};
use crate::Result;
use crate::error::ensure;

/// A branch as the keys at which its outcome changes.
struct Cuts {
    /// Whether keys up to the first cut pass.
    lowest_pass: bool,
    /// In rising order, and at least one.
    keys: Vec<Key>,
    /// The key that gives NaN its outcome.
    missing: Key,
}

impl Cuts {
    fn of(branch: &Branch, sets: &[Vec<f64>]) -> Cuts {
        let numbers = match branch.test {
            Test::Member(set) => &sets[set as usize][..],
            _ => std::slice::from_ref(&branch.threshold),
        };
        let (before, after) = match branch.test {
            Test::AtMost | Test::Above => (false, true),
            Test::Below | Test::AtLeast => (true, false),
            Test::Equal | Test::Unequal | Test::Member(_) => (true, true),
        };
        let mut points: Vec<_> = numbers.iter().filter(|x| !x.is_nan()).map(|x| key(*x)).collect();
        points.sort_unstable();
        points.dedup();
        let around = |&point: &Key| [before.then_some(point - 1), after.then_some(point)];
        let mut keys: Vec<_> = points.iter().flat_map(around).flatten().collect();

        // Of the comparisons with NaN, on either side, only inequality holds.
        let unequal = branch.test == Test::Unequal;
        let bounds_above = matches!(branch.test, Test::AtMost | Test::Below) && !keys.is_empty();
        let (mut lowest_pass, missing_passes) =
            (unequal || bounds_above, unequal || branch.missing_passes);
        let mut missing = Key::MIN;
        if missing_passes != lowest_pass {
            if keys.len() % 2 == 1 {
                missing = Key::MAX;
            } else {
                // Neither end has the outcome of NaN, so a further cut sets it apart.
                keys.insert(0, Key::MIN);
                lowest_pass = missing_passes;
            }
        }
        if keys.is_empty() {
            keys.push(Key::MAX);
        }
        Cuts { lowest_pass, keys, missing }
    }
}

/// What is copied into each place that leads to a branch or a leaf.
#[derive(Clone, Copy)]
enum Target {
    Branch { node: Node, depth: u32 },
    Leaf(usize),
}

impl Target {
    fn depth(self) -> u32 {
        match self {
            Target::Branch { depth, .. } => depth,
            Target::Leaf(_) => 0,
        }
    }
}

/// Adds the nodes of a search over `cuts`, and returns its first. Keys up to the first cut lead to
/// the first of `ways`, and each cut changes the way.
fn search(places: &mut Vec<Target>, column: u32, cuts: &[Key], ways: [Target; 2]) -> Target {
    if cuts.is_empty() {
        return ways[0];
    }
    let middle = cuts.len() / 2;
    let ways_above = [ways[(middle + 1) % 2], ways[middle % 2]];
    let below = search(places, column, &cuts[..middle], ways);
    let above = search(places, column, &cuts[middle + 1..], ways_above);
    let node = Node { cut: cuts[middle], column, next: places.len() as u32 };
    places.extend([below, above]);
    Target::Branch { node, depth: below.depth().max(above.depth()) + 1 }
}

/// Lays the trees out for walking. A shared subtree stays shared: only its top node is copied.
pub(super) fn lower(forest: Forest) -> Result<Walker> {
    let count = forest.branches.len();
    let (mut columns, mut column_numbers) = (Vec::new(), HashMap::default());
    // Stand-ins, until the branches and the roots are known.
    let mut lowered = vec![Target::Leaf(0); count];
    let mut places = vec![Target::Leaf(0); forest.roots.len()];
    let target = |lowered: &[Target], link: Link| match (link as usize).checked_sub(count) {
        Some(leaf) => Target::Leaf(leaf),
        None => lowered[link as usize],
    };

    for at in forest.children_first()? {
        let branch = &forest.branches[at];
        let Cuts { lowest_pass, keys, missing } = Cuts::of(branch, &forest.sets);
        let column = Column { feature: branch.feature, missing };
        let column = *column_numbers.entry(column).or_insert_with(|| {
            columns.push(column);
            columns.len() as u32 - 1
        });
        let way = |passes: bool| target(&lowered, branch.next[usize::from(passes)]);
        lowered[at] = search(&mut places, column, &keys, [way(lowest_pass), way(!lowest_pass)]);
    }
    for (place, &root) in places.iter_mut().zip(&forest.roots) {
        *place = target(&lowered, root);
    }
    ensure!(
        u32::try_from(places.len().max(forest.votes.len())).is_ok(),
        "the trees have over {} nodes or weights",
        u32::MAX
    );

    let start = |leaf: usize| forest.leaf_starts[leaf] as u32;
    let laid_out = places.iter().zip(0..).map(|(place, position)| match *place {
        Target::Branch { node, .. } => (node, 0..0),
        Target::Leaf(leaf) => (Node::leaf(position), start(leaf)..start(leaf + 1)),
    });
    let (nodes, node_votes) = laid_out.unzip();
    let depths = places[..forest.roots.len()].iter().map(|root| root.depth()).collect();
    Ok(Walker { columns, depths, nodes, node_votes, votes: forest.votes })
}
