use inferry_ir::Value;
use inferry_tensor::{Complex32, SparseTensor, Tensor};

use crate::support::{Case, ints, iota, op, tensor};

/// Adds `[[0, 7], [0, 0], [5, 6]]`, with its entries out of order.
fn with_matrix(case: Case) -> Case {
    case.input(tensor(&[3, 2], [2i64, 1, 0, 1, 2, 0])).input(ints(&[6, 7, 5])).input(ints(&[3, 2]))
}

#[test]
fn filling_groups_rows_and_keeps_the_order_within_them() {
    let case = with_matrix(op("SparseFillEmptyRows").outputs(4)).input(Tensor::scalar(-1i64));
    let indices = tensor(&[4, 2], [0i64, 1, 1, 0, 2, 1, 2, 0]);
    let was_empty = Tensor::vector([false, true, false]);
    assert_eq!(case.run_all(), [indices, ints(&[7, -1, 6, 5]), was_empty, ints(&[2, 0, 3])]);
}

#[test]
fn a_slice_stops_at_the_edge() {
    let case = with_matrix(op("SparseSlice").outputs(3)).input(ints(&[1, 1])).input(ints(&[9, 9]));
    assert_eq!(case.run_all(), [tensor(&[1, 2], [1i64, 0]), ints(&[6]), ints(&[2, 1])]);
}

#[test]
fn a_product_transposes_either_side() {
    let case = op("SparseDenseMatMul").attr("transpose_a", 1).attr("transpose_b", 1);
    assert_eq!(with_matrix(case).input(iota(&[1, 3])).run(), tensor(&[2, 1], [10i64, 12]));
}

#[test]
fn a_complex_product_is_refused_rather_than_truncated() {
    let values = Tensor::vector([Complex32::new(0.5, 1.0)]);
    let dense = values.reshape([1, 1]).unwrap();
    let sparse = SparseTensor::new(tensor(&[1, 2], [0i64, 0]), values, [1, 1]).unwrap();
    for left in [Value::from(sparse), Value::from(dense.clone())] {
        let case = op("SparseMatMul").input(left).input(dense.clone());
        assert!(case.error().contains("must hold integers or floats"));
    }
}

#[test]
fn shapes_that_cannot_be_resolved_are_refused() {
    for shape in [&[-1, -1][..], &[4, -1], &[0, -1], &[-2, -3], &[i64::MAX, i64::MAX]] {
        let case = op("SparseReshape").outputs(2).input(iota(&[1, 2])).input(ints(&[2, 3]));
        assert!(case.input(ints(shape)).error().contains("cannot reshape"));
    }
}

#[test]
fn validation_refuses_a_repeated_index() {
    let case = op("SparseToDense").input(ints(&[1, 1])).input(ints(&[2])).input(ints(&[4, 5]));
    assert!(case.input(Tensor::scalar(0i64)).error().contains("distinct"));
}
