use inferry_tensor::{Complex32, DType, Tensor};

use crate::support::{assert_close, ints, iota, op, tensor};

#[test]
fn floor_division_rounds_down_and_wraps() {
    let divide = |a, b| op("FloorDiv").input(ints(a)).input(ints(b));
    let got = divide(&[7, -7, 7, -7, -6, i64::MIN], &[2, 2, -2, -2, 3, -1]).run();
    assert_eq!(got, ints(&[3, -4, -4, 3, -2, i64::MIN]));
    assert!(divide(&[1], &[0]).error().contains("by zero"));
}

#[test]
fn negative_integer_exponents_can_be_refused() {
    let power = op("Pow").attr("negative_integer_exponents", 0).input(ints(&[1]));
    assert!(power.input(ints(&[-1])).error().contains("negative power"));
}

#[test]
fn a_range_that_leads_away_from_its_limit_can_be_refused() {
    let range = |bounds: [i64; 3]| {
        let range = op("Range").attr("allow_backwards", 0);
        bounds.into_iter().fold(range, |range, bound| range.input(Tensor::scalar(bound)))
    };
    assert_eq!(range([2, 2, -1]).run(), ints(&[]));
    assert!(range([2, 1, 1]).error().contains("do not lead"));
}

#[test]
fn small_results_keep_their_precision() {
    for (name, x, want) in
        [("Expm1", 1e-20, 1e-20), ("Log1p", 1e-20, 1e-20), ("Erfc", 6.0, 2.1519737e-17)]
    {
        let got: f32 = op(name).input(Tensor::scalar::<f32>(x)).run().item().unwrap();
        assert!((got / want - 1.0).abs() < 1e-6, "{name} gave {got}");
    }
}

#[test]
fn shapes_that_do_not_broadcast_can_count_as_unequal() {
    let equal = |b| op("Equal").attr("incompatible_shape_error", 0).input(iota(&[2])).input(b);
    assert_eq!(equal(iota(&[3])).run(), Tensor::scalar(false));
    assert_eq!(equal(iota(&[1])).run(), Tensor::vector([true, false]));
}

#[test]
fn a_vector_selects_rows() {
    let select = |flags: &[bool]| {
        op("Select")
            .input(Tensor::vector(flags))
            .input(iota(&[2, 2]))
            .input(tensor(&[2, 2], 4..8i64))
    };
    assert_eq!(select(&[false, true]).run(), tensor(&[2, 2], [4i64, 5, 2, 3]));
    assert!(select(&[true]).error().contains("fits neither"));
}

#[test]
fn check_finite_names_the_first_offender() {
    let check =
        |x: f32| op("CheckFinite").attr("message", "logits").input(Tensor::vector([1.0, x]));
    assert_eq!(check(2.0).run(), Tensor::vector([1f32, 2.0]));
    assert_eq!(check(f32::NAN).error(), "element 1 is NaN or infinite: logits");
}

#[test]
fn complex_numbers_come_apart_again() {
    let z = op("Complex")
        .input(Tensor::vector([3e30f32, -1.0]))
        .input(Tensor::vector([4e30f32, 0.0]))
        .run();
    let angles = [0.927_295_2, std::f32::consts::PI];
    for (name, want) in [
        ("Real", [3e30, -1.0]),
        ("Imag", [4e30, 0.0]),
        ("ComplexAbs", [5e30, 1.0]),
        ("Angle", angles),
    ] {
        assert_close(&op(name).input(z.clone()).run(), &Tensor::vector(want));
    }
    let conjugate = op("Conj").input(Tensor::scalar(Complex32::new(1.0, 2.0))).run();
    assert_eq!(conjugate, Tensor::scalar(Complex32::new(1.0, -2.0)));
}

#[test]
fn reinterpreting_adds_or_takes_a_last_axis() {
    let read = |x, to| op("Reinterpret").attr("to", to).input(x);
    let bytes = Tensor::vector(1f32.to_ne_bytes());
    assert_eq!(read(Tensor::scalar(1f32), DType::U8).run(), bytes);
    assert_eq!(read(bytes.clone(), DType::F32).run(), Tensor::scalar(1f32));
    assert!(read(bytes.clone(), DType::F64).error().contains("last axis of 8"));
    assert!(read(bytes, DType::Bool).error().contains("cannot read"));
}

#[test]
fn arithmetic_takes_complex_numbers() {
    let z = |re, im| Tensor::scalar(Complex32::new(re, im));
    assert_eq!(op("Mul").input(z(1.0, 2.0)).input(z(3.0, -1.0)).run(), z(5.0, 5.0));
    assert_eq!(op("Div").input(z(5.0, 5.0)).input(z(3.0, -1.0)).run(), z(1.0, 2.0));
    assert_eq!(op("Neg").input(z(1.0, 2.0)).run(), z(-1.0, -2.0));
    assert_eq!(op("Exp").input(z(0.0, 1.0)).run(), z(0.540_302_3, 0.841_470_96));
    assert!(op("Max").input(z(1.0, 2.0)).input(z(1.0, 2.0)).error().contains("complex64"));
}

#[test]
fn a_search_can_pass_over_nan() {
    let rows = tensor(&[2, 3], [f32::NAN, 1.0, 2.0, f32::NAN, f32::NAN, f32::NAN]);
    let search = op("ArgMax").attr("axis", 1).attr("keepdims", 0).attr("skip_nan", 1);
    assert_eq!(search.input(rows).run(), ints(&[2, 0]));
}
