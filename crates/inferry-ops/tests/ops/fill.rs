use inferry_tensor::{Element, Tensor};

use crate::support::{Case, ints, op, tensor};

fn range<T: Element>(bounds: [T; 3]) -> Case {
    bounds.into_iter().fold(op("Range"), |case, bound| case.input(Tensor::scalar(bound)))
}

#[test]
fn range_counts_either_way() {
    assert_eq!(range([10i32, 3, -3]).run(), Tensor::vector([10i32, 7, 4]));
    assert_eq!(range([0i64, 3, -1]).run(), ints(&[]));
    assert_eq!(range([0f32, 0.3, 0.1]).run().shape(), [3]);
    assert!(range([0i64, 1, 0]).error().contains("delta"));
    assert!(range([i64::MIN, i64::MAX, 1]).error().contains("too large"));
}

#[test]
fn constant_of_shape_defaults_to_float_zeros() {
    assert_eq!(op("ConstantOfShape").input(ints(&[2, 1])).run(), tensor(&[2, 1], [0f32; 2]));
    assert_eq!(
        op("ConstantOfShape").attr("value", Tensor::vector([true])).input(ints(&[])).run(),
        Tensor::scalar(true)
    );
}
