//! LinearClassifier and LinearRegressor.

use super::args::{list, positive, reals};
use super::predictor::{Features, Gives, Model, Predictor, Row};
use super::transform::{Transform, best};
use crate::error::ensure;
use crate::{Attributes, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        r#"LinearClassifier(X) -> (Y, Z) {classlabels_ints: ints?, classlabels_strings: strings?,
           coefficients: floats, intercepts: floats?, post_transform: string = "NONE"}"#,
        |attrs| {
            let labels = list(attrs, &["classlabels_ints", "classlabels_strings"])?;
            let margin = labels.len() == 2 && reals(attrs, &["intercepts"])?.len() == 1;
            let model = Linear::new(attrs, if margin { 1 } else { labels.len() }, margin)?;
            Ok(Predictor::new(model, Transform::read(attrs)?, Gives::Labels(labels)))
        },
    )
    .token_wise(&["X"]);
    ops.add_prepared(
        r#"LinearRegressor(X) -> (Y) {coefficients: floats?, intercepts: floats?,
           post_transform: string = "NONE", targets: int = 1}"#,
        |attrs| {
            let model = Linear::new(attrs, positive(attrs, "targets")?, false)?;
            Ok(Predictor::new(model, Transform::read(attrs)?, Gives::Floats))
        },
    )
    .token_wise(&["X"]);
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

struct Linear {
    coefficients: Vec<f64>,
    intercepts: Vec<f64>,
    features: usize,
    /// Whether one score decides between two classes, by its sign.
    margin: bool,
}

impl Linear {
    fn new(attrs: Attributes, targets: usize, margin: bool) -> Result<Linear> {
        let coefficients = reals(attrs, &["coefficients"])?;
        let mut intercepts = reals(attrs, &["intercepts"])?;
        let (count, given) = (coefficients.len(), intercepts.len());
        ensure!(
            count > 0 && count.is_multiple_of(targets),
            "{count} coefficients do not make a row for each of {targets} scores"
        );
        ensure!(given == 0 || given == targets, "expected {targets} intercepts, found {given}");
        intercepts.resize(targets, 0.0);
        Ok(Linear { coefficients, intercepts, features: count / targets, margin })
    }
}

impl Model for Linear {
    fn features(&self) -> Features {
        Features::Exactly(self.features)
    }

    fn width(&self) -> usize {
        self.intercepts.len() + usize::from(self.margin)
    }

    fn cost(&self) -> usize {
        self.coefficients.len()
    }

    fn score(&self, row: Row, scores: &mut [f64], _: &mut Vec<f64>) -> usize {
        let planes = self.coefficients.chunks_exact(self.features).zip(&self.intercepts);
        for (score, (weights, intercept)) in scores.iter_mut().zip(planes) {
            *score = dot(weights, row.features) + intercept;
        }
        if self.margin {
            (scores[0], scores[1]) = (-scores[0], scores[0]);
        }
        best(scores)
    }
}
