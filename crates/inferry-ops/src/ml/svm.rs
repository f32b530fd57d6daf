//! SVMClassifier and SVMRegressor, whose parameters are laid out as libsvm's.

use std::ops::Range;

use super::args::{ints, list, reals};
use super::linear::dot;
use super::predictor::{Features, Gives, Model, Predictor, Row};
use super::transform::{Transform, best, logistic};
use crate::error::{ensure, invalid};
use crate::{Attributes, Registry, Result};

const SHARED: &str = r#"coefficients: floats?, kernel_params: floats?, rho: floats?,
    kernel_type: string = "LINEAR", post_transform: string = "NONE", support_vectors: floats?"#;

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared(
        &format!(
            "SVMClassifier(X) -> (Y, Z) {{{SHARED}, classlabels_ints: ints?, prob_a: floats?, \
             prob_b: floats?, classlabels_strings: strings?, vectors_per_class: ints?}}"
        ),
        |attrs| {
            let labels = list(attrs, &["classlabels_ints", "classlabels_strings"])?;
            let (classes, transform) = (labels.len(), Transform::read(attrs)?);
            let gives = Gives::Labels(labels);
            Ok(if ints(attrs, "vectors_per_class").iter().all(|count| *count == 0) {
                Predictor::new(Planes::new(attrs, classes)?, transform, gives)
            } else {
                Predictor::new(Pairwise::new(attrs, classes)?, transform, gives)
            })
        },
    )
    .token_wise(&["X"]);
    ops.add_prepared(
        &format!("SVMRegressor(X) -> (Y) {{{SHARED}, n_supports: int = 0, one_class: int = 0}}"),
        |attrs| Ok(Predictor::new(Regressor::new(attrs)?, Transform::read(attrs)?, Gives::Floats)),
    )
    .token_wise(&["X"]);
}

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial { gamma: f64, offset: f64, degree: f64 },
    Radial { gamma: f64 },
    Sigmoid { gamma: f64, offset: f64 },
}

/// Vectors of one length, and the kernel that compares a row with each.
struct Vectors {
    kernel: Kernel,
    elements: Vec<f64>,
    features: usize,
}

impl Vectors {
    fn supports(attrs: Attributes, count: usize) -> Result<Vectors> {
        let [gamma, offset, degree] = match reals(attrs, &["kernel_params"])?[..] {
            [] => [0.0; 3],
            [gamma, offset, degree] => [gamma, offset, degree],
            ref other => return Err(invalid!("expected 3 kernel_params, found {}", other.len())),
        };
        let kernels = [
            ("LINEAR", Kernel::Linear),
            ("POLY", Kernel::Polynomial { gamma, offset, degree }),
            ("RBF", Kernel::Radial { gamma }),
            ("SIGMOID", Kernel::Sigmoid { gamma, offset }),
        ];
        Vectors::new(attrs, "support_vectors", count, attrs.choice("kernel_type", &kernels)?)
    }

    fn new(attrs: Attributes, name: &str, count: usize, kernel: Kernel) -> Result<Vectors> {
        let elements = reals(attrs, &[name])?;
        let len = elements.len();
        ensure!(
            len > 0 && len.is_multiple_of(count),
            "the {len} numbers of {name:?} do not make {count} vectors"
        );
        Ok(Vectors { kernel, elements, features: len / count })
    }

    fn compare(&self, row: &[f64]) -> impl Iterator<Item = f64> {
        self.elements.chunks_exact(self.features).map(move |vector| match self.kernel {
            Kernel::Linear => dot(vector, row),
            Kernel::Polynomial { gamma, offset, degree } => {
                (gamma * dot(vector, row) + offset).powf(degree)
            }
            Kernel::Radial { gamma } => {
                (-gamma * vector.iter().zip(row).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp()
            }
            Kernel::Sigmoid { gamma, offset } => (gamma * dot(vector, row) + offset).tanh(),
        })
    }
}

fn exactly(attrs: Attributes, name: &str, count: usize) -> Result<Vec<f64>> {
    let values = reals(attrs, &[name])?;
    ensure!(values.len() == count, "{name:?} needs {count} numbers, found {}", values.len());
    Ok(values)
}

struct Regressor {
    vectors: Vectors,
    coefficients: Vec<f64>,
    rho: f64,
    sign_only: bool,
}

impl Regressor {
    fn new(attrs: Attributes) -> Result<Regressor> {
        let (vectors, coefficients) = match usize::try_from(attrs.get::<i64>("n_supports")) {
            Err(_) => return Err(invalid!("n_supports cannot be negative")),
            Ok(0) => (Vectors::new(attrs, "coefficients", 1, Kernel::Linear)?, vec![1.0]),
            Ok(count) => (Vectors::supports(attrs, count)?, exactly(attrs, "coefficients", count)?),
        };
        let rho = exactly(attrs, "rho", 1)?[0];
        Ok(Regressor { vectors, coefficients, rho, sign_only: attrs.get("one_class") })
    }
}

impl Model for Regressor {
    fn features(&self) -> Features {
        Features::Exactly(self.vectors.features)
    }

    fn width(&self) -> usize {
        1
    }

    fn cost(&self) -> usize {
        self.vectors.elements.len()
    }

    fn score(&self, row: Row, scores: &mut [f64], _: &mut Vec<f64>) -> usize {
        let terms = self.vectors.compare(row.features).zip(&self.coefficients);
        scores[0] = terms.map(|(kernel, weight)| kernel * weight).sum::<f64>() + self.rho;
        if self.sign_only {
            scores[0] = if scores[0] > 0.0 { 1.0 } else { -1.0 };
        }
        0
    }
}

/// A classifier without support vectors: a plane for each class.
struct Planes {
    planes: Vectors,
    rho: f64,
    /// With two classes, the second wins whenever the best score reaches this.
    second_from: Option<f64>,
}

impl Planes {
    fn new(attrs: Attributes, classes: usize) -> Result<Planes> {
        let planes = Vectors::new(attrs, "coefficients", classes, Kernel::Linear)?;
        let rho = reals(attrs, &["rho"])?;
        ensure!(!rho.is_empty(), "attribute \"rho\" must have elements");
        let positive = planes.elements.iter().all(|weight| *weight >= 0.0);
        let threshold = if positive { 0.5 } else { f64::MIN_POSITIVE };
        let second_from = (classes == 2 && rho.len() == 1).then_some(threshold);
        Ok(Planes { planes, rho: rho[0], second_from })
    }
}

impl Model for Planes {
    fn features(&self) -> Features {
        Features::Exactly(self.planes.features)
    }

    fn width(&self) -> usize {
        self.planes.elements.len() / self.planes.features
    }

    fn cost(&self) -> usize {
        self.planes.elements.len()
    }

    fn score(&self, row: Row, scores: &mut [f64], _: &mut Vec<f64>) -> usize {
        let products = self.planes.compare(row.features);
        scores.iter_mut().zip(products).for_each(|(score, product)| *score = product + self.rho);
        let best = best(scores);
        if self.second_from.is_some_and(|least| scores[best] >= least) { 1 } else { best }
    }
}

/// A classifier in which each pair of classes casts a vote.
struct Pairwise {
    vectors: Vectors,
    /// Which vectors belong to each class.
    classes: Vec<Range<usize>>,
    coefficients: Vec<f64>,
    rho: Vec<f64>,
    /// For each pair, the slope and offset of Platt's sigmoid. Empty without probabilities.
    sigmoids: Vec<(f64, f64)>,
}

impl Pairwise {
    fn new(attrs: Attributes, class_count: usize) -> Result<Pairwise> {
        let counts = ints(attrs, "vectors_per_class");
        ensure!(
            class_count >= 2 && counts.len() == class_count,
            "expected two or more labels and a vector count for each, found {class_count} and {}",
            counts.len()
        );
        let (mut total, mut classes) = (0, Vec::new());
        for &count in counts {
            let count =
                u32::try_from(count).map_err(|_| invalid!("a class has {count} vectors"))?;
            classes.push(total..total + count as usize);
            total += count as usize;
        }
        let pairs = class_count * (class_count - 1) / 2;
        let sigmoids = if reals(attrs, &["prob_a"])?.is_empty() {
            Vec::new()
        } else {
            std::iter::zip(exactly(attrs, "prob_a", pairs)?, exactly(attrs, "prob_b", pairs)?)
                .collect()
        };
        Ok(Pairwise {
            vectors: Vectors::supports(attrs, total)?,
            coefficients: exactly(attrs, "coefficients", total * (class_count - 1))?,
            rho: exactly(attrs, "rho", pairs)?,
            classes,
            sigmoids,
        })
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let count = self.classes.len();
        (0..count).flat_map(move |i| (i + 1..count).map(move |j| (i, j)))
    }

    /// Couples the pairs' probabilities by the second method of Wu, Lin and Weng (2004), which
    /// minimises `p'Qp` over distributions `p`. It stops where libsvm does.
    fn probabilities(&self, decisions: &[f64], p: &mut [f64], scratch: &mut [f64]) {
        let count = p.len();
        let (gradient, q) = scratch.split_at_mut(count);
        for (((i, j), decision), (slope, offset)) in self.pairs().zip(decisions).zip(&self.sigmoids)
        {
            let first = logistic(-(decision * slope + offset)).clamp(1e-7, 1.0 - 1e-7);
            let second = 1.0 - first;
            q[i * count + i] += second * second;
            q[j * count + j] += first * first;
            (q[i * count + j], q[j * count + i]) = (-first * second, -first * second);
        }
        p.fill(1.0 / count as f64);
        for _ in 0..100 {
            gradient.iter_mut().zip(q.chunks_exact(count)).for_each(|(g, row)| *g = dot(row, p));
            let mut loss = dot(p, gradient);
            if gradient.iter().all(|g| (g - loss).abs() < 0.005 / count as f64) {
                break;
            }
            for (i, row) in q.chunks_exact(count).enumerate() {
                let step = (loss - gradient[i]) / row[i];
                let total = 1.0 + step;
                loss = (loss + step * (step * row[i] + 2.0 * gradient[i])) / (total * total);
                p[i] += step;
                p.iter_mut().for_each(|p| *p /= total);
                gradient.iter_mut().zip(row).for_each(|(g, q)| *g = (*g + step * q) / total);
            }
        }
    }
}

impl Model for Pairwise {
    fn features(&self) -> Features {
        Features::Exactly(self.vectors.features)
    }

    fn width(&self) -> usize {
        if self.sigmoids.is_empty() { self.rho.len().max(2) } else { self.classes.len() }
    }

    fn cost(&self) -> usize {
        self.vectors.elements.len() + self.coefficients.len()
    }

    fn score(&self, row: Row, scores: &mut [f64], scratch: &mut Vec<f64>) -> usize {
        scratch.clear();
        scratch.extend(self.vectors.compare(row.features));
        let (total, count) = (scratch.len(), self.classes.len());
        scratch.resize(total + self.rho.len() + count * (count + 2), 0.0);
        let (kernels, rest) = scratch.split_at_mut(total);
        let (decisions, rest) = rest.split_at_mut(self.rho.len());
        let (votes, rest) = rest.split_at_mut(count);
        let side = |class: usize, against: usize| {
            let own = &self.classes[class];
            dot(&self.coefficients[against * total..][own.clone()], &kernels[own.clone()])
        };
        for (((i, j), decision), rho) in self.pairs().zip(decisions.iter_mut()).zip(&self.rho) {
            *decision = side(i, j - 1) + side(j, i) + rho;
            votes[if *decision > 0.0 { i } else { j }] += 1.0;
        }
        match *decisions {
            _ if !self.sigmoids.is_empty() => self.probabilities(decisions, scores, rest),
            [only] => scores.copy_from_slice(&[-only, only]),
            _ => scores.copy_from_slice(decisions),
        }
        best(votes)
    }
}
