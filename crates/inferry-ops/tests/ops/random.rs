use inferry_ir::{Node, ValueId};
use inferry_ops::{Context, Registry};
use inferry_tensor::{DType, Tensor};

use crate::support::{op, tensor};

const COUNT: usize = 20_000;

#[track_caller]
fn assert_moments(samples: &Tensor, mean: f64, variance: f64) {
    let samples = samples.cast(DType::F64, &Default::default()).unwrap();
    let samples = samples.as_slice::<f64>().unwrap();
    let moment = |power| samples.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / COUNT as f64;
    assert!(moment(1).abs() < 0.03 * variance.sqrt(), "the mean is off by {}", moment(1));
    assert!((moment(2) / variance - 1.0).abs() < 0.05, "the variance is {}", moment(2));
}

#[test]
fn samples_have_their_distributions_moments() {
    let filled = |value: f32| tensor(&[COUNT], [value].repeat(COUNT));
    let seeded = |name| op(name).attr("seed", 1f32);
    let normal = seeded("RandomNormalLike").attr("mean", 3f32).attr("scale", 2f32);
    assert_moments(&normal.input(filled(0.0)).run(), 3.0, 4.0);
    let uniform = seeded("RandomUniformLike").attr("low", -1f32).attr("high", 5f32);
    assert_moments(&uniform.input(filled(0.0)).run(), 2.0, 3.0);
    assert_moments(&seeded("Bernoulli").input(filled(0.25)).run(), 0.25, 0.1875);
    let logits = tensor(&[1, 3], [500.0, f32::NEG_INFINITY, 500.0 + 3f32.ln()]);
    let picks = seeded("Multinomial").attr("sample_size", COUNT as i64).input(logits).run();
    assert_moments(&picks, 1.5, 0.75);
    let dropout = op("Dropout").attr("seed", 1).input(filled(1.0)).input(Tensor::scalar(0.75f32));
    assert_moments(&dropout.input(Tensor::scalar(true)).run(), 1.0, 3.0);
}

#[test]
fn a_seed_repeats_the_sequence_of_results() {
    let node = Node::new("RandomUniform", [None; 0], [ValueId::from_index(0)]);
    let node = node.with("shape", vec![8i64]);
    let two_runs = |node: &Node| {
        let op = Registry::builtin().bind(node).unwrap();
        [(); 2].map(|()| op.eval(&Context::default(), &mut []).unwrap()[0].clone())
    };
    assert_ne!(two_runs(&node), two_runs(&node));
    let seeded = node.with("seed", 7f32);
    let runs = two_runs(&seeded);
    assert_ne!(runs[0], runs[1]);
    assert_eq!(runs, two_runs(&seeded));
}

#[test]
fn impossible_probabilities_are_refused() {
    assert!(op("Bernoulli").input(Tensor::scalar(1.5f32)).error().contains("found 1.5"));
    assert!(op("Multinomial").input(tensor(&[1, 1], [f32::NAN])).error().contains("finite"));
}
