//! From raw scores to the numbers that a model reports.

use std::f64::consts::{PI, SQRT_2};

use crate::{Attributes, Result};

/// What the attribute `post_transform` does to a row of scores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which scores of zero take no part, and stay zero.
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// In the order of their codes.
    pub(super) const NAMED: [(&str, Transform); 5] = [
        ("NONE", Transform::None),
        ("SOFTMAX", Transform::Softmax),
        ("LOGISTIC", Transform::Logistic),
        ("SOFTMAX_ZERO", Transform::SoftmaxZero),
        ("PROBIT", Transform::Probit),
    ];

    pub(super) fn read(attrs: Attributes) -> Result<Transform> {
        attrs.choice("post_transform", &Transform::NAMED)
    }

    pub(super) fn apply(self, scores: &mut [f64]) {
        match self {
            Transform::None => {}
            Transform::Softmax => softmax(scores, |_| false),
            Transform::Logistic => scores.iter_mut().for_each(|x| *x = logistic(*x)),
            Transform::SoftmaxZero => softmax(scores, |x| x.abs() <= 1e-7),
            Transform::Probit => scores.iter_mut().for_each(|x| *x = probit(*x)),
        }
    }
}

pub(super) fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The position of the first of the largest scores.
pub(super) fn best(scores: &[f64]) -> usize {
    (1..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}

fn softmax(scores: &mut [f64], left_out: fn(f64) -> bool) {
    let largest = scores.iter().copied().filter(|x| !left_out(*x)).fold(f64::MIN, f64::max);
    scores.iter_mut().for_each(|x| *x = if left_out(*x) { 0.0 } else { (*x - largest).exp() });
    let (sum, count) = (scores.iter().sum::<f64>(), scores.len() as f64);
    scores.iter_mut().for_each(|x| *x = if sum == 0.0 { 1.0 / count } else { *x / sum });
}

/// ONNX's reference defines this by Winitzki's approximation of the inverse error function.
fn probit(probability: f64) -> f64 {
    const A: f64 = 0.147;
    let x = 2.0 * probability - 1.0;
    let log = (1.0 - x * x).ln();
    let middle = 2.0 / (PI * A) + log / 2.0;
    SQRT_2 * ((middle * middle - log / A).sqrt() - middle).sqrt().copysign(x)
}
