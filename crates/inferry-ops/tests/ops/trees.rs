//! Random tree ensembles against a walk that takes one row down one tree.

use std::sync::Arc;

use inferry_ir::{Attr, Node, Value, ValueId};
use inferry_kernels::ThreadPool;
use inferry_ops::{Context, Registry};
use inferry_tensor::{DType, Memory, Tensor};

use crate::support::tensor;

const MODES: [&str; 6] = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"];
const MEMBER: usize = 6;
const AGGREGATES: [&str; 4] = ["AVERAGE", "SUM", "MIN", "MAX"];

/// Thresholds and features both come from these, so that ties and near misses are common.
const NUMBERS: [f64; 18] = [
    f64::NAN,
    -f64::NAN,
    f64::NEG_INFINITY,
    f64::MIN,
    -2.0,
    -1.0,
    -5e-324,
    -0.0,
    0.0,
    5e-324,
    0.1,
    0.1f32 as f64,
    1.0,
    1.0 + f64::EPSILON,
    2.0,
    16_777_217.0,
    f64::MAX,
    f64::INFINITY,
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Copy)]
enum Link {
    Branch(usize),
    Leaf(usize),
}

struct Branch {
    feature: usize,
    mode: usize,
    threshold: f64,
    members: Vec<f64>,
    missing_passes: bool,
    /// Where a failed test leads, and a passed one.
    next: [Link; 2],
}

#[derive(Default)]
struct Ensemble {
    roots: Vec<Link>,
    branches: Vec<Branch>,
    /// The targets and weights of each leaf's votes.
    leaves: Vec<Vec<(usize, f64)>>,
    /// The tree of each branch, and of each leaf.
    trees: [Vec<i64>; 2],
    features: usize,
    targets: usize,
    aggregate: usize,
    /// Whether it is for `TreeEnsemble`, which has sets, but only one vote in a leaf.
    by_positions: bool,
    mostly_zeros: bool,
}

impl Ensemble {
    fn random(random: &mut Random, by_positions: bool) -> Ensemble {
        let mut ensemble = Ensemble {
            features: random.pick(&[1, 3, 200]),
            targets: random.pick(&[1, 2, 19]),
            aggregate: random.below(4),
            by_positions,
            mostly_zeros: random.below(2) == 0,
            ..Ensemble::default()
        };
        for _ in 0..random.pick(&[1, 3, 8, 9, 21]) {
            let depth = random.pick(&[0, 1, 3, 6, 30]).max(by_positions.into());
            let root = ensemble.grow(random, depth, ensemble.branches.len());
            ensemble.roots.push(root);
        }
        ensemble
    }

    /// Adds a subtree, which may share the branches from `first` on. A deep one is lopsided.
    fn grow(&mut self, random: &mut Random, depth: usize, first: usize) -> Link {
        let tree = self.roots.len() as i64;
        if depth == 0 {
            let count = if self.by_positions { 1 } else { random.below(4) };
            let mut vote = || {
                let zero = self.mostly_zeros && random.below(4) > 0;
                let weight = if zero { 0.0 } else { random.below(2000) as f64 / 7.0 - 100.0 };
                (random.below(self.targets), weight)
            };
            let votes = (0..count).map(|_| vote()).collect();
            self.leaves.push(votes);
            self.trees[1].push(tree);
            return Link::Leaf(self.leaves.len() - 1);
        }
        let deep = self.grow(random, depth - 1, first);
        let other = if self.branches.len() > first && random.below(3) == 0 {
            Link::Branch(first + random.below(self.branches.len() - first))
        } else {
            let depth = random.below(depth.min(4));
            self.grow(random, depth, first)
        };
        let members = (0..random.below(7)).map(|_| random.pick(&NUMBERS[2..])).collect();
        self.branches.push(Branch {
            feature: random.below(self.features),
            mode: random.below(MODES.len() + usize::from(self.by_positions)),
            threshold: random.pick(&NUMBERS),
            members,
            missing_passes: random.below(2) == 0,
            next: random.pick(&[[deep, other], [other, deep]]),
        });
        self.trees[0].push(tree);
        Link::Branch(self.branches.len() - 1)
    }

    fn leaf(&self, mut at: Link, row: &[f64]) -> usize {
        loop {
            let branch = match at {
                Link::Branch(branch) => &self.branches[branch],
                Link::Leaf(leaf) => return leaf,
            };
            let (x, t) = (row[branch.feature], branch.threshold);
            let holds = [x <= t, x < t, x >= t, x > t, x == t, x != t, branch.members.contains(&x)];
            at =
                branch.next[usize::from(holds[branch.mode] || x.is_nan() && branch.missing_passes)];
        }
    }

    fn scores(&self, row: &[f64], double: bool) -> Vec<f64> {
        let votes = self.roots.iter().flat_map(|&root| &self.leaves[self.leaf(root, row)]);
        let join: fn(f64, f64) -> f64 = match AGGREGATES[self.aggregate] {
            "MIN" => f64::min,
            "MAX" => f64::max,
            _ => |a, b| a + b,
        };
        let mut totals = vec![None; self.targets];
        for &(target, weight) in votes {
            totals[target] = Some(totals[target].map_or(weight, |total| join(total, weight)));
        }
        let divisor = if self.aggregate == 0 { self.roots.len() as f64 } else { 1.0 };
        let round = |total: f64| if double { total } else { f64::from(total as f32) };
        totals.into_iter().map(|total| round(total.unwrap_or(0.0)) / divisor).collect()
    }

    fn node(&self) -> Node {
        let name = if self.by_positions { "TreeEnsemble" } else { "TreeEnsembleRegressor" };
        let id = ValueId::from_index(0);
        let mut node = Node::new(name, [Some(id)], [id]);
        node.attrs.set("n_targets", self.targets as i64);
        let attrs = if self.by_positions { self.positions() } else { self.ids() };
        for (name, value) in attrs {
            node.attrs.set(name, value);
        }
        node
    }

    fn positions(&self) -> Vec<(&str, Attr)> {
        let each = |f: &dyn Fn(&Branch) -> usize| ints(self.branches.iter().map(f));
        let position = |(Link::Branch(at) | Link::Leaf(at)): Link| at;
        let is_leaf = |link| usize::from(matches!(link, Link::Leaf(_)));
        let sets = self.branches.iter().filter(|branch| branch.mode == MEMBER);
        let members = sets.flat_map(|branch| branch.members.iter().copied().chain([f64::NAN]));
        let modes = self.branches.iter().map(|branch| branch.mode as u8);
        vec![
            ("aggregate_function", (self.aggregate as i64).into()),
            ("tree_roots", ints(self.roots.iter().copied().map(position))),
            ("nodes_modes", Attr::Tensor(tensor(&[self.branches.len()], modes))),
            ("nodes_splits", reals(self.branches.iter().map(|branch| branch.threshold))),
            ("nodes_featureids", each(&|branch| branch.feature)),
            ("nodes_missing_value_tracks_true", each(&|branch| branch.missing_passes.into())),
            ("nodes_falsenodeids", each(&|branch| position(branch.next[0]))),
            ("nodes_truenodeids", each(&|branch| position(branch.next[1]))),
            ("nodes_falseleafs", each(&|branch| is_leaf(branch.next[0]))),
            ("nodes_trueleafs", each(&|branch| is_leaf(branch.next[1]))),
            ("membership_values", reals(members)),
            ("leaf_targetids", ints(self.leaves.iter().map(|votes| votes[0].0))),
            ("leaf_weights", reals(self.leaves.iter().map(|votes| votes[0].1))),
        ]
    }

    fn ids(&self) -> Vec<(&str, Attr)> {
        let id = |link| match link {
            Link::Branch(at) => 2 * at,
            Link::Leaf(at) => 2 * at + 1,
        };
        let tree = |link| self.trees[id(link) % 2][id(link) / 2] as usize;
        // A tree's root is its last branch, and must be listed first.
        let mut nodes: Vec<_> = (0..self.branches.len()).rev().map(Link::Branch).collect();
        nodes.extend((0..self.leaves.len()).map(Link::Leaf));
        nodes.sort_by_key(|&link| tree(link));
        let branches = nodes.iter().map(|link| match link {
            Link::Branch(at) => Some(&self.branches[*at]),
            Link::Leaf(_) => None,
        });
        let each = |f: &dyn Fn(&Branch) -> usize| ints(branches.clone().map(|b| b.map_or(0, f)));
        let mode = |branch: &Branch| format!("BRANCH_{}", MODES[branch.mode]).into_bytes();
        let modes = branches.clone().map(|branch| branch.map_or(b"LEAF".to_vec(), mode));
        let thresholds = branches.clone().map(|branch| branch.map_or(0.0, |b| b.threshold));
        let leaves = self.leaves.iter().enumerate();
        let votes = leaves.flat_map(|(at, votes)| votes.iter().map(move |v| (Link::Leaf(at), *v)));
        vec![
            ("aggregate_function", AGGREGATES[self.aggregate].into()),
            ("nodes_treeids", ints(nodes.iter().copied().map(tree))),
            ("nodes_nodeids", ints(nodes.iter().copied().map(id))),
            ("nodes_modes", Attr::Strings(modes.collect())),
            ("nodes_values_as_tensor", reals(thresholds)),
            ("nodes_featureids", each(&|branch| branch.feature)),
            ("nodes_missing_value_tracks_true", each(&|branch| branch.missing_passes.into())),
            ("nodes_falsenodeids", each(&|branch| id(branch.next[0]))),
            ("nodes_truenodeids", each(&|branch| id(branch.next[1]))),
            ("target_treeids", ints(votes.clone().map(|(leaf, _)| tree(leaf)))),
            ("target_nodeids", ints(votes.clone().map(|(leaf, _)| id(leaf)))),
            ("target_ids", ints(votes.clone().map(|(_, (target, _))| target))),
            ("target_weights_as_tensor", reals(votes.map(|(_, (_, weight))| weight))),
        ]
    }

    /// Expects the very bits of the naive walk, with any number of threads.
    fn check(&self, x: &Tensor, contexts: &[Context], seed: u64) {
        let memory = Memory::default();
        let wide = x.cast(DType::F64, &memory).unwrap();
        let rows = wide.as_slice::<f64>().unwrap().chunks(self.features);
        let scores = rows.flat_map(|row| self.scores(row, x.dtype() == DType::F64));
        let dtype = if self.by_positions { x.dtype() } else { DType::F32 };
        let want = tensor(&[x.shape()[0], self.targets], scores).cast(dtype, &memory).unwrap();
        let op = Registry::builtin().bind(&self.node()).unwrap();
        for context in contexts {
            let got = op.eval(context, &mut [Some(Value::from(x.clone()))]).unwrap();
            assert_eq!(got.into_iter().next().unwrap().tensor().unwrap(), &want, "seed {seed}");
        }
    }
}

fn ints(values: impl Iterator<Item = usize>) -> Attr {
    Vec::from_iter(values.map(|value| value as i64)).into()
}

fn reals(values: impl Iterator<Item = f64>) -> Attr {
    Attr::Tensor(Tensor::vector(Vec::from_iter(values)))
}

fn check_random_ensembles(by_positions: bool, dtypes: &[DType]) {
    let contexts = [1, 3]
        .map(|threads| Context { pool: Arc::new(ThreadPool::new(threads)), ..Context::default() });
    for seed in 0..150 {
        let random = &mut Random(seed);
        let ensemble = Ensemble::random(random, by_positions);
        let shape = [random.pick(&[0, 1, 7, 8, 9, 43, 43, 530]), ensemble.features];
        let x = tensor(&shape, (0..shape[0] * shape[1]).map(|_| random.pick(&NUMBERS)));
        ensemble.check(&x.cast(random.pick(dtypes), &Memory::default()).unwrap(), &contexts, seed);
    }
}

#[test]
fn trees_listed_by_position_match_a_naive_walk() {
    check_random_ensembles(true, &[DType::F32, DType::F64]);
}

#[test]
fn trees_listed_by_id_match_a_naive_walk() {
    check_random_ensembles(false, &[DType::F32, DType::F64, DType::I32, DType::I64]);
}

/// Every branch is reached by two ways, so the tree has 2^5000 paths.
#[test]
fn a_long_chain_of_shared_branches_is_walked_to_any_depth() {
    const DEPTH: usize = 5000;
    let branch = |at: usize| Branch {
        feature: 0,
        mode: 0,
        threshold: at as f64,
        members: Vec::new(),
        missing_passes: false,
        next: [1, 2].map(|step| match at + step {
            next @ ..DEPTH => Link::Branch(next),
            next => Link::Leaf(next - DEPTH),
        }),
    };
    let ensemble = Ensemble {
        roots: vec![Link::Branch(0), Link::Branch(DEPTH - 9)],
        branches: (0..DEPTH).map(branch).collect(),
        leaves: vec![vec![(0, 1.0)], vec![(1, 1.0)]],
        features: 1,
        targets: 2,
        aggregate: 1,
        by_positions: true,
        ..Ensemble::default()
    };
    let x = tensor(&[19, 1], (0..19).map(|row| row as f32 * 301.0));
    ensemble.check(&x, &[Context::default()], 0);
}
