use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::support::{Case, ints, iota, op, tensor};

#[test]
fn unstack_undoes_stack_along_any_axis() {
    let (a, b) = (iota(&[2, 3]), tensor(&[2, 3], 6..12i64));
    for axis in -3..3 {
        let stacked = op("Stack").attr("axis", axis).input(a.clone()).input(b.clone()).run();
        let parts = op("Unstack").attr("axis", axis).input(stacked).outputs(2).run_all();
        assert_eq!(parts, [a.clone(), b.clone()]);
    }
    let pairs = op("Stack").attr("axis", -1).input(ints(&[0, 2])).input(ints(&[1, 3])).run();
    assert_eq!(pairs, iota(&[2, 2]));
    assert!(op("Stack").input(a.clone()).input(iota(&[3, 2])).error().contains("differ"));
    assert!(op("Unstack").input(a).outputs(3).error().contains("3 parts"));
}

#[test]
fn an_unknown_scalar_does_not_hide_the_sizes_stacked_with_it() {
    let inputs = [Fact::tensor(DType::I32, []), Fact::constant(Tensor::scalar(8i32))];
    let elements = op("Stack").infer(&inputs).elements().unwrap();
    assert_eq!((elements[0].least(), &elements[1]), (None, &Dim::from(8)));
}

#[test]
fn a_block_must_lie_inside_the_tensor() {
    let block =
        |begin, size| op("SliceBySize").input(iota(&[3, 4])).input(ints(begin)).input(ints(size));
    assert_eq!(block(&[1, 2], &[-1, 1]).run(), tensor(&[2, 1], [6i64, 10]));
    assert_eq!(block(&[3, 0], &[-1, 4]).run(), iota(&[0, 4]));
    assert!(block(&[1, 2], &[1, 3]).error().contains("outside"));
    assert!(block(&[4, 0], &[-1, 1]).error().contains("outside"));
    assert!(block(&[0, 0], &[-2, 1]).error().contains("outside"));
}

#[test]
fn one_size_of_a_split_may_be_the_rest() {
    let split =
        |sizes| op("Split").attr("allow_rest", 1).input(iota(&[4])).input(ints(sizes)).outputs(2);
    assert_eq!(split(&[-1, 1]).run_all(), [ints(&[0, 1, 2]), ints(&[3])]);
    assert!(split(&[-1, -1]).error().contains("do not split"));
    assert!(split(&[5, -1]).error().contains("do not split"));
}

#[test]
fn roll_adds_up_the_shifts_of_an_axis() {
    let roll = |x, shifts, axes| op("Roll").input(x).input(ints(shifts)).input(ints(axes)).run();
    assert_eq!(roll(iota(&[4]), &[i64::MAX, i64::MAX, -1], &[0, -1, 0]), ints(&[3, 0, 1, 2]));
    assert_eq!(roll(iota(&[0, 2]), &[1, 1], &[0, 1]), iota(&[0, 2]));
}

#[test]
fn reverse_flips_each_named_axis() {
    let reverse = |axes| op("Reverse").input(iota(&[2, 2])).input(ints(axes));
    assert_eq!(reverse(&[-1]).run(), tensor(&[2, 2], [1i64, 0, 3, 2]));
    assert!(reverse(&[1, -1]).error().contains("twice"));
}

#[test]
fn orders_of_axes_can_be_found_at_run_time() {
    let want = tensor(&[1, 3, 2], [0i64, 3, 1, 4, 2, 5]);
    assert_eq!(op("Permute").input(iota(&[1, 2, 3])).input(ints(&[0, 2, 1])).run(), want);
    assert_eq!(op("MatrixTranspose").input(iota(&[1, 2, 3])).run(), want);
    assert!(op("MatrixTranspose").input(iota(&[3])).error().contains("matrices"));
}

#[test]
fn broadcast_to_never_grows_the_shape_that_is_asked_for() {
    let to = |shape| op("BroadcastTo").input(iota(&[2])).input(ints(shape));
    assert_eq!(to(&[2, 2]).run(), tensor(&[2, 2], [0i64, 1, 0, 1]));
    assert!(to(&[2, 1]).error().contains("does not broadcast"));
}

#[test]
fn an_empty_batch_keeps_the_size_of_its_items() {
    let flatten = |skip| {
        let reshape = op("Reshape").attr("allowzero", 1).attr("skip_zeros", skip);
        reshape.input(iota(&[0, 3, 4])).input(ints(&[0, -1]))
    };
    assert_eq!(flatten(1).run(), iota(&[0, 12]));
    assert!(flatten(0).error().contains("cannot reshape"));
}

#[test]
fn ensure_shape_checks_the_rank_and_the_given_sizes() {
    let ensure =
        |shape: &[i64]| op("EnsureShape").attr("shape", shape.to_vec()).input(iota(&[2, 3]));
    assert_eq!(ensure(&[-1, 3]).run(), iota(&[2, 3]));
    assert!(ensure(&[-1, 2]).error().contains("found [2, 3]"));
    assert!(ensure(&[-1]).error().contains("found [2, 3]"));
}

#[test]
fn lists_of_sizes_have_the_type_that_is_asked_for() {
    let shapes = op("Shapes").attr("to", DType::I32).input(iota(&[2, 3])).input(iota(&[]));
    assert_eq!(shapes.outputs(2).run_all(), [Tensor::vector([2, 3]), Tensor::vector([0; 0])]);
    let both = op("BroadcastShapes").input(Tensor::vector([2, 1])).input(Tensor::vector([0]));
    assert_eq!(both.run(), Tensor::vector([2, 0]));
}

#[test]
fn an_axis_can_be_found_at_run_time() {
    let (last, x) = (Tensor::scalar(-1), iota(&[2, 2]));
    let parts = op("Split").input(x.clone()).omit().input(last.clone()).outputs(2).run_all();
    assert_eq!(parts[1], tensor(&[2, 1], [1i64, 3]));
    assert_eq!(parts.into_iter().fold(op("ConcatAlong").input(last.clone()), Case::input).run(), x);
    assert_eq!(op("ArgMax").input(x).input(last).run(), tensor(&[2, 1], [1i64, 1]));
}
