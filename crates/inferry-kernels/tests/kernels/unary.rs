use inferry_kernels::{Activation, ThreadPool, Unary, map, map_in_place, simd};

use crate::sampling::{Random, assert_near, at_every_level};

/// Every magnitude, a dense sample of the usual ones, and the edges.
fn arguments() -> Vec<f32> {
    let mut values: Vec<f32> = (0..=u32::MAX).step_by(200_003).map(f32::from_bits).collect();
    let mut random = Random::new(1);
    for range in [1.5, 10.0, 100.0] {
        values.extend(random.floats(20_000, range));
    }
    for edge in [
        0.0,
        0.5,
        0.625,
        1.0,
        2.5,
        87.336_54,
        88.722_83,
        88.722_84,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ] {
        values.extend([edge, -edge]);
    }
    values
}

/// `tolerance` takes the argument and the exact result, and counts in units of `f32::EPSILON`.
#[track_caller]
fn check(function: impl Into<Unary>, exact: fn(f64) -> f64, tolerance: fn(f64, f64) -> f64) {
    let (function, x) = (function.into(), arguments());
    at_every_level(|pool| {
        let mut out = vec![0.0; x.len()];
        map(pool, function, &x, &mut out);
        for (&x, &found) in x.iter().zip(&out) {
            let (x, expected) = (f64::from(x), exact(f64::from(x)));
            let allowed = tolerance(x, expected) * f64::from(f32::EPSILON);
            assert_near(found, expected, allowed + f64::from(f32::from_bits(1)));
        }
        // The same bits in place, and in tails of any length.
        let mut again = x.clone();
        for piece in again.chunks_mut(13) {
            map_in_place(pool, function, piece);
        }
        assert!(again.iter().zip(&out).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())));
    });
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn flush(y: f64) -> f64 {
    if y < f64::from(f32::MIN_POSITIVE) { 0.0 } else { y }
}

#[test]
fn exp_erf_tanh_and_sigmoid_have_small_relative_errors() {
    check(Unary::Exp, |x| flush(x.exp()), |_, y| y);
    check(Unary::Erf, libm::erf, |_, y| 1.5 * y.abs());
    check(Activation::Tanh, f64::tanh, |_, y| 1.5 * y.abs());
    check(Activation::Sigmoid, |x| flush(sigmoid(x)), |_, y| 2.0 * y);
}

#[test]
fn gates_match_their_formulas() {
    check(
        Activation::Gelu,
        |x| 0.5 * x * libm::erfc(-x / 2f64.sqrt()),
        |x, y| 1.5 * x.abs().min(y.abs() + 0.5),
    );
    let gelu_tanh =
        |x: f64| x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3)));
    check(Activation::GeluTanh, gelu_tanh, |x, y| 2.0 * x.abs().min(y.abs() + 0.5));
    check(Activation::Silu, |x| x * flush(sigmoid(x)), |_, y| 2.5 * y.abs());
    check(Unary::Swish { alpha: 0.5 }, |x| x * flush(sigmoid(0.5 * x)), |_, y| 2.5 * y.abs());
    check(Activation::HardSwish, |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0), |x, _| 1.5 * x.abs());
}

#[test]
fn log_sine_and_cosine_have_small_relative_errors_at_any_size() {
    check(Unary::Log, f64::ln, |_, y| y.abs());
    check(Unary::Sin, f64::sin, |_, y| 1.5 * y.abs());
    check(Unary::Cos, f64::cos, |_, y| 1.5 * y.abs());
}

#[test]
fn sine_and_cosine_keep_their_digits_near_their_zeros() {
    let x: Vec<f32> =
        (0..200_000).map(|n| (f64::from(n) * std::f64::consts::FRAC_PI_2) as f32).collect();
    at_every_level(|pool| {
        for (function, exact) in [(Unary::Sin, f64::sin as fn(f64) -> f64), (Unary::Cos, f64::cos)]
        {
            let mut out = x.clone();
            map_in_place(pool, function, &mut out);
            for (expected, found) in x.iter().map(|&x| exact(x.into())).zip(out) {
                assert_near(found, expected, 1.5 * f64::from(f32::EPSILON) * expected.abs());
            }
        }
    });
}

#[test]
fn tails_keep_their_digits() {
    fn softplus(x: f64) -> f64 {
        x.max(0.0) + flush((-x.abs()).exp()).ln_1p()
    }
    fn elu(x: f64) -> f64 {
        if x < 0.0 { x.exp_m1() } else { x }
    }
    check(Unary::Erfc, libm::erfc, |_, y| if flush(y) == 0.0 { 1e-31 } else { 4.0 * y });
    check(Unary::Softplus, softplus, |_, y| 2.0 * y);
    check(Unary::Mish, |x| x * softplus(x).tanh(), |_, y| 3.0 * y.abs());
    check(Unary::Softsign, |x| x / (1.0 + x.abs()), |_, y| y.abs());
    check(
        Unary::Selu { alpha: 1.5, gamma: 0.5 },
        |x| 0.5 * elu(x) * if x < 0.0 { 1.5 } else { 1.0 },
        |_, y| 2.0 * y.abs(),
    );
    check(Unary::Celu { alpha: 0.5 }, |x| 0.5 * elu(2.0 * x), |_, y| 2.0 * y.abs());
    check(
        Unary::Celu { alpha: -1.0 },
        |x| if x < 0.0 { -(-x).exp_m1() } else { x },
        |_, y| 2.0 * y.abs(),
    );
}

#[test]
fn special_values_are_exact() {
    use Unary::{Cos, Erfc, Log, Sign, Sin, Softplus};
    const INF: f32 = f32::INFINITY;
    let cases = [
        (Log, 1.0, 0.0),
        (Log, -0.0, -INF),
        (Sin, -0.0, -0.0),
        (Sin, 0.0, 0.0),
        (Cos, 0.0, 1.0),
        (Erfc, 0.0, 1.0),
        (Erfc, INF, 0.0),
        (Erfc, -INF, 2.0),
        (Softplus, -INF, 0.0),
        (Sign, -0.0, 0.0f32),
    ];
    at_every_level(|pool| {
        for (function, x, expected) in cases {
            let mut values = [x];
            map_in_place(pool, function, &mut values);
            assert_eq!(values[0].to_bits(), expected.to_bits(), "{function:?} of {x}");
        }
    });
}

#[test]
fn simple_functions_are_correctly_rounded() {
    let exact = |_, _| 0.0;
    check(Activation::Relu, |x| x.clamp(0.0, f64::INFINITY), exact);
    check(Activation::Clip { min: -1.0, max: 6.0 }, |x| x.clamp(-1.0, 6.0), exact);
    check(Activation::Clip { min: 2.0, max: 1.0 }, |x| x.clamp(1.0, 1.0), exact);
    check(Unary::Abs, f64::abs, exact);
    check(Unary::Sign, |x| if x == 0.0 { 0.0 } else { x.signum() }, exact);
    check(Unary::Neg, |x| -x, exact);
    check(Unary::Square, |x| x * x, exact);
    check(Unary::Sqrt, f64::sqrt, exact);
    check(Unary::Reciprocal, f64::recip, exact);
    check(Unary::Floor, f64::floor, exact);
    check(Unary::Ceil, f64::ceil, exact);
    check(Unary::Round, f64::round_ties_even, exact);
    check(Activation::LeakyRelu { alpha: 0.25 }, |x| if x < 0.0 { x / 4.0 } else { x }, exact);
    check(
        Unary::HardSigmoid { alpha: 0.25, beta: 0.5 },
        |x| (x / 4.0 + 0.5).clamp(0.0, 1.0),
        exact,
    );
}

#[test]
fn an_activation_applies_to_a_slice_as_map_does() {
    let mut values = Random::new(2).floats(37, 4.0);
    let mut expected = values.clone();
    map_in_place(&ThreadPool::serial(), Activation::Gelu.into(), &mut expected);
    Activation::Gelu.apply_slice(simd::level(), &mut values);
    assert_eq!(values, expected);
}

#[test]
fn an_override_of_the_level_ends_with_its_scope() {
    let current = || simd::level().name();
    let before = current();
    for level in simd::supported_levels() {
        assert_eq!(simd::with_level(level, current), level.name());
    }
    assert_eq!(current(), before);
}
