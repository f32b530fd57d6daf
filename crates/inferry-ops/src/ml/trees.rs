//! TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor.

use super::args::{list, positive, reals};
use super::forest::Forest;
use super::lower::lower;
use super::predictor::{Features, Gives, Model, Predictor, Row};
use super::transform::{Transform, best};
use super::tree_attrs;
use super::walk::Walker;
use crate::error::{ensure, invalid};
use crate::{Attributes, Registry, Result};

/// What a walk down one tree costs, in multiplications.
const WALK_COST: usize = 32;

const NODES: &str = "nodes_falsenodeids: ints?, nodes_truenodeids: ints?, \
    nodes_featureids: ints?, nodes_missing_value_tracks_true: ints?";

const BY_IDS: &str = r#"base_values: floats?, base_values_as_tensor: tensor?,
    nodes_modes: strings?, nodes_nodeids: ints?, nodes_treeids: ints?, nodes_values: floats?,
    nodes_values_as_tensor: tensor?, post_transform: string = "NONE""#;

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        &format!(
            "TreeEnsemble(X) -> (Y) {{{NODES}, aggregate_function: int = 1, leaf_targetids: ints, \
             leaf_weights: tensor, membership_values: tensor?, n_targets: int?, \
             nodes_falseleafs: ints, nodes_trueleafs: ints, nodes_modes: tensor, \
             nodes_splits: tensor, post_transform: int = 0, tree_roots: ints}}"
        ),
        |attrs| {
            let aggregate = coded(attrs, "aggregate_function", &Aggregate::NAMED)?;
            let transform = coded(attrs, "post_transform", &Transform::NAMED)?;
            let (forest, targets) =
                (tree_attrs::by_positions(attrs)?, positive(attrs, "n_targets")?);
            let model = Ensemble::new(forest, targets, aggregate, Vec::new())?;
            Ok(Predictor::new(model, transform, Gives::LikeInput))
        },
    )
    .token_wise(&["X"]);
    ops.add_prepared(
        &format!(
            "TreeEnsembleRegressor(X) -> (Y) {{{NODES}, {BY_IDS}, n_targets: int?, \
             aggregate_function: string = \"SUM\", target_ids: ints?, target_nodeids: ints?, \
             target_treeids: ints?, target_weights: floats?, target_weights_as_tensor: tensor?}}"
        ),
        |attrs| {
            let aggregate = attrs.choice("aggregate_function", &Aggregate::NAMED)?;
            let (forest, base) = (tree_attrs::by_ids(attrs, "target")?, base_values(attrs)?);
            let model = Ensemble::new(forest, positive(attrs, "n_targets")?, aggregate, base)?;
            Ok(Predictor::new(model, Transform::read(attrs)?, Gives::Floats))
        },
    )
    .token_wise(&["X"]);
    ops.add_prepared(
        &format!(
            "TreeEnsembleClassifier(X) -> (Y, Z) {{{NODES}, {BY_IDS}, class_ids: ints?, \
             class_nodeids: ints?, class_treeids: ints?, class_weights: floats?, \
             class_weights_as_tensor: tensor?, classlabels_int64s: ints?, \
             classlabels_strings: strings?}}"
        ),
        classifier,
    )
    .token_wise(&["X"]);
}

fn coded<T: Copy>(attrs: Attributes, name: &str, choices: &[(&str, T)]) -> Result<T> {
    let code: i64 = attrs.get(name);
    let choice = usize::try_from(code).ok().and_then(|code| choices.get(code));
    choice
        .map(|(_, meaning)| *meaning)
        .ok_or_else(|| invalid!("{name:?} is {code}, expected 0 to {}", choices.len() - 1))
}

fn base_values(attrs: Attributes) -> Result<Vec<f64>> {
    reals(attrs, &["base_values", "base_values_as_tensor"])
}

fn classifier(attrs: Attributes) -> Result<Predictor> {
    let labels = list(attrs, &["classlabels_int64s", "classlabels_strings"])?;
    let (mut forest, transform) = (tree_attrs::by_ids(attrs, "class")?, Transform::read(attrs)?);
    let (mut base, mut binary) = (base_values(attrs)?, None);
    let all_vote_for = |class| forest.votes.iter().all(|vote| vote.target == class);
    if let Some(named) = (0..2).find(|&class| labels.len() == 2 && all_vote_for(class)) {
        // Whichever class the leaves name, their one score speaks for the second. It starts from
        // the base value of the class that they name.
        forest.votes.iter_mut().for_each(|vote| vote.target = 1);
        match base[..] {
            [only] => base = vec![0.0, only],
            [_, _] => base = vec![0.0, base[named]],
            _ => {}
        }
        let probability = matches!(transform, Transform::None | Transform::Probit)
            && forest.votes.iter().all(|vote| vote.weight >= 0.0);
        binary = Some(if probability { Binary::Probability } else { Binary::Margin });
    }
    let model = Ensemble { binary, ..Ensemble::new(forest, labels.len(), Aggregate::Sum, base)? };
    Ok(Predictor::new(model, transform, Gives::Labels(labels)))
}

#[derive(Clone, Copy, PartialEq)]
enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

impl Aggregate {
    /// In the order of their codes.
    const NAMED: [(&str, Aggregate); 4] = [
        ("AVERAGE", Aggregate::Average),
        ("SUM", Aggregate::Sum),
        ("MIN", Aggregate::Min),
        ("MAX", Aggregate::Max),
    ];

    /// Whether it picks one vote, and does not add them up.
    fn picks(self) -> bool {
        matches!(self, Aggregate::Min | Aggregate::Max)
    }
}

/// What the only score of a classifier with two classes is.
#[derive(Clone, Copy)]
enum Binary {
    Probability,
    Margin,
}

struct Ensemble {
    walker: Walker,
    features: usize,
    targets: usize,
    aggregate: Aggregate,
    base: Vec<f64>,
    binary: Option<Binary>,
}

impl Ensemble {
    fn new(
        mut forest: Forest,
        targets: usize,
        aggregate: Aggregate,
        base: Vec<f64>,
    ) -> Result<Self> {
        forest.check_targets(targets)?;
        ensure!(!forest.roots.is_empty(), "the ensemble has no trees");
        let given = base.len();
        ensure!(given == 0 || given == targets, "expected {targets} base values, found {given}");
        if !aggregate.picks() {
            forest.drop_zero_votes();
        }
        let features = forest.features();
        Ok(Ensemble { walker: lower(forest)?, features, targets, aggregate, base, binary: None })
    }
}

impl Model for Ensemble {
    fn features(&self) -> Features {
        Features::AtLeast(self.features)
    }

    fn width(&self) -> usize {
        self.targets
    }

    fn cost(&self) -> usize {
        self.walker.trees() * WALK_COST
    }

    fn start_scores(&self, rows: (&[f64], usize), (scores, stride): (&mut [f64], usize)) {
        // A minimum or a maximum passes over NaN, which thus stands for no vote yet.
        scores.fill(if self.aggregate.picks() { f64::NAN } else { 0.0 });
        let scores = (scores, stride);
        match self.aggregate {
            Aggregate::Min => self.walker.fold(rows, scores, f64::min),
            Aggregate::Max => self.walker.fold(rows, scores, f64::max),
            Aggregate::Sum | Aggregate::Average => self.walker.fold(rows, scores, |a, b| a + b),
        }
    }

    fn score(&self, Row { double, .. }: Row, scores: &mut [f64], _: &mut Vec<f64>) -> usize {
        if self.aggregate.picks() {
            scores.iter_mut().filter(|score| score.is_nan()).for_each(|score| *score = 0.0);
        }
        if !double {
            // Rounding once makes half of the trees' votes an exact tie, in any order.
            scores.iter_mut().for_each(|score| *score = (*score as f32).into());
        }
        if self.aggregate == Aggregate::Average {
            scores.iter_mut().for_each(|score| *score /= self.walker.trees() as f64);
        }
        scores.iter_mut().zip(&self.base).for_each(|(score, base)| *score += base);
        match self.binary {
            Some(Binary::Probability) => scores[0] = 1.0 - scores[1],
            Some(Binary::Margin) => scores[0] = -scores[1],
            None => {}
        }
        best(scores)
    }
}
