//! Softmax, normalisation and reduction against their formulas in `f64`.

use inferry_kernels::{Norm, Reduction, Softmax, reduce, softmax, softmax_in_place};

use crate::sampling::{Random, assert_near, at_every_level};

const SIZES: [(usize, usize); 9] =
    [(0, 5), (3, 1), (4, 7), (2, 8), (3, 31), (5, 33), (2, 129), (100, 384), (1, 30_011)];

fn widen(row: &[f32]) -> Vec<f64> {
    row.iter().map(|&x| f64::from(x)).collect()
}

#[test]
fn softmax_matches_the_formula() {
    at_every_level(|pool| {
        for (rows, len) in SIZES {
            let x: Vec<f32> =
                Random::new(3).floats(rows * len, 8.0).iter().map(|x| x + 500.0).collect();
            let (mut plain, mut log) = (vec![0.0; x.len()], x.clone());
            softmax(pool, Softmax::Plain, &x, len, &mut plain);
            softmax_in_place(pool, Softmax::Log, &mut log, len);
            for (index, row) in widen(&x).chunks(len).enumerate() {
                let sum: f64 = row.iter().map(|x| x.exp()).sum();
                for (at, x) in (index * len..).zip(row) {
                    assert_near(plain[at], x.exp() / sum, 1e-6 * x.exp() / sum);
                    assert_near(log[at], x - sum.ln(), 3e-6);
                }
            }
        }
    });
}

#[test]
fn an_undefined_softmax_row_is_nan_and_spares_the_others() {
    at_every_level(|pool| {
        for (kind, certain, impossible) in
            [(Softmax::Plain, 1.0, 0.0), (Softmax::Log, 0.0, f32::NEG_INFINITY)]
        {
            for (len, at) in [(1, 0), (5, 2), (16, 0), (70, 33), (70, 69)] {
                let mut x = vec![f32::NEG_INFINITY; 4 * len];
                x[len..3 * len].fill(1.0);
                (x[len + at], x[2 * len + at], x[3 * len + at]) = (f32::NAN, f32::INFINITY, -1e30);
                softmax_in_place(pool, kind, &mut x, len);
                assert!(x[..3 * len].iter().all(|y| y.is_nan()));
                let mut expected = vec![impossible; len];
                expected[at] = certain;
                assert_eq!(x[3 * len..], expected);
            }
        }
    });
}

#[test]
fn norms_match_the_formula_even_far_from_zero() {
    at_every_level(|pool| {
        for ((rows, len), (centre, tolerance)) in
            SIZES.into_iter().flat_map(|size| [(size, (0.0, 2e-6)), (size, (1000.0, 2e-4))])
        {
            let mut random = Random::new(4);
            let x: Vec<f32> = random.floats(rows * len, 2.0).iter().map(|x| x + centre).collect();
            let (gain, bias) = (random.floats(len, 1.0), random.floats(len, 1.0));
            let (mut layer, mut rms) = (vec![0.0; x.len()], x.clone());
            Norm::layer(&gain, Some(&bias), 1e-5).apply(pool, &x, &mut layer);
            Norm::rms(&gain, None, 1e-5).apply_in_place(pool, &mut rms);
            for (index, row) in widen(&x).chunks(len).enumerate() {
                let mean = row.iter().sum::<f64>() / len as f64;
                let spread = |mean: f64| {
                    (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64 + 1e-5).sqrt()
                };
                let (deviation, size) = (spread(mean), spread(0.0));
                for (column, x) in row.iter().enumerate() {
                    let (at, gain) = (index * len + column, f64::from(gain[column]));
                    assert_near(
                        layer[at],
                        (x - mean) / deviation * gain + f64::from(bias[column]),
                        tolerance,
                    );
                    assert_near(rms[at], x / size * gain, 2e-6);
                }
            }
        }
    });
}

#[test]
fn reductions_match_plain_loops() {
    let shapes = [
        [2, 0, 3],
        [0, 3, 2],
        [2, 3, 0],
        [9, 5, 1],
        [7, 37, 1],
        [3, 25_000, 1],
        [4, 9, 11],
        [2, 70, 601],
        [1, 9000, 3],
    ];
    at_every_level(|pool| {
        for [outer, len, inner] in shapes {
            let mut x = Random::new(5).floats(outer * len * inner, 1.0);
            if let Some(value) = x.get_mut(3) {
                *value = f32::NAN;
            }
            for reduction in [Reduction::Sum, Reduction::Max, Reduction::Min] {
                let mut out = vec![7.0; outer * inner];
                reduce(pool, reduction, &x, len, inner, &mut out);
                for (at, &found) in out.iter().enumerate() {
                    let values = (0..len)
                        .map(|row| f64::from(x[(at / inner * len + row) * inner + at % inner]));
                    let (expected, tolerance) = match reduction {
                        _ if values.clone().any(f64::is_nan) => (f64::NAN, 0.0),
                        Reduction::Sum => (values.sum(), 1e-6 * (len as f64).sqrt()),
                        Reduction::Max => (values.fold(f64::NEG_INFINITY, f64::max), 0.0),
                        Reduction::Min => (values.fold(f64::INFINITY, f64::min), 0.0),
                    };
                    assert_near(found, expected, tolerance);
                }
            }
        }
    });
}
