use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{assert_close, ints, iota, noise, op, tensor};

const INF: f32 = f32::INFINITY;

type Formula = fn(&[f64]) -> f64;

const FORMULAS: &[(&str, Formula)] = &[
    ("ReduceSum", |x| x.iter().sum()),
    ("ReduceMean", |x| x.iter().sum::<f64>() / x.len() as f64),
    ("ReduceProd", |x| x.iter().product()),
    ("ReduceMax", |x| x.iter().copied().fold(f64::NEG_INFINITY, f64::max)),
    ("ReduceMin", |x| x.iter().copied().fold(f64::INFINITY, f64::min)),
    ("ReduceL1", |x| x.iter().map(|x| x.abs()).sum()),
    ("ReduceL2", |x| x.iter().map(|x| x * x).sum::<f64>().sqrt()),
    ("ReduceSumSquare", |x| x.iter().map(|x| x * x).sum()),
    ("ReduceLogSum", |x| x.iter().sum::<f64>().ln()),
    ("ReduceLogSumExp", |x| x.iter().map(|x| x.exp()).sum::<f64>().ln()),
];

/// Sorts the elements of `x` into a group for each result, and applies `formula` to each.
fn naive(x: &Tensor, axes: &[i64], formula: Formula) -> Tensor {
    let mut shape = x.shape().to_vec();
    axes.iter().for_each(|&axis| shape[axis as usize] = 1);
    let mut groups = vec![Vec::new(); shape.iter().product()];
    for (mut rest, &value) in x.as_slice::<f32>().unwrap().iter().enumerate() {
        let (mut group, mut stride) = (0, 1);
        for (size, kept) in x.shape().iter().zip(&shape).rev() {
            group += rest % size % kept * stride;
            (rest, stride) = (rest / size, stride * kept);
        }
        groups[group].push(f64::from(value));
    }
    tensor(&shape, groups.iter().map(|group| formula(group) as f32))
}

#[test]
fn every_reduction_matches_its_formula_on_every_set_of_axes() {
    let memory = Memory::default();
    for shape in [&[][..], &[3, 1, 2, 5], &[2, 3, 2, 3], &[2, 0, 3]] {
        let x = tensor(shape, noise(shape, 3).as_slice::<f32>().unwrap().iter().map(|x| x + 0.75));
        for set in 0..1 << shape.len() {
            let axes: Vec<i64> =
                (0..shape.len() as i64).filter(|axis| set >> axis & 1 == 1).collect();
            for &(name, formula) in FORMULAS {
                for dtype in [DType::F32, DType::F64] {
                    let case = op(name)
                        .attr("noop_with_empty_axes", 1)
                        .input(x.cast(dtype, &memory).unwrap());
                    let got = case.input(ints(&axes)).run().cast(DType::F32, &memory).unwrap();
                    assert_close(&got, &naive(&x, &axes, formula));
                }
            }
        }
    }
}

#[test]
fn axes_default_to_all_and_may_be_dropped() {
    let sum = || op("ReduceSum").attr("keepdims", 0).input(iota(&[2, 3]));
    assert_eq!(sum().run(), Tensor::scalar(15i64));
    assert_eq!(sum().input(ints(&[])).run(), Tensor::scalar(15i64));
    assert_eq!(sum().input(ints(&[-1])).run(), ints(&[3, 12]));
    assert!(sum().input(ints(&[2])).error().contains("out of range"));
}

#[test]
fn results_stay_in_the_range_of_their_type() {
    let all = |name, x| op(name).attr("keepdims", 0).input(x).run();
    assert_eq!(all("ReduceMax", Tensor::vector([0i8; 0])), Tensor::scalar(i8::MIN));
    assert_eq!(all("ReduceMin", Tensor::vector([0u64; 0])), Tensor::scalar(u64::MAX));
    assert_eq!(all("ReduceMin", Tensor::vector([true; 0])), Tensor::scalar(true));
    assert_eq!(all("ReduceMax", Tensor::vector([false, true])), Tensor::scalar(true));
    assert_eq!(all("ReduceMean", Tensor::vector([-3, -4])), Tensor::scalar(-3));
    assert_eq!(all("ReduceL2", Tensor::vector([3, -4])), Tensor::scalar(5));
    for (x, want) in
        [([1000.0, 1000.0], 1000.0 + 2f32.ln()), ([-INF, -INF], -INF), ([INF, 0.0], INF)]
    {
        assert_close(&all("ReduceLogSumExp", Tensor::vector(x)), &Tensor::scalar(want));
    }
}

#[test]
fn arg_max_and_min_break_ties_as_asked() {
    let x = || tensor(&[2, 3], [2.0, 1.0, 2.0, 2.0, f32::NAN, 3.0]);
    assert_eq!(op("ArgMax").input(x()).run(), tensor(&[1, 3], [0i64, 1, 1]));
    let in_rows = |name| op(name).attr("axis", -1).attr("keepdims", 0).input(x());
    assert_eq!(in_rows("ArgMax").run(), ints(&[0, 1]));
    assert_eq!(in_rows("ArgMax").attr("select_last_index", 1).run(), ints(&[2, 1]));
    assert_eq!(in_rows("ArgMin").run(), ints(&[1, 1]));
    assert!(op("ArgMax").input(iota(&[0, 2])).error().contains("no element"));
    assert_eq!(op("ArgMax").input(iota(&[2, 0])).run(), iota(&[1, 0]));
}
