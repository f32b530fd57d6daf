use inferry_tensor::Tensor;

use crate::support::{ints, iota, op, tensor};

#[test]
fn gather_takes_negative_indices_and_refuses_those_beyond() {
    assert_eq!(
        op("Gather").attr("axis", 1).input(iota(&[2, 3])).input(ints(&[-1, 0])).run(),
        tensor(&[2, 2], [2i64, 0, 5, 3])
    );
    assert!(
        op("Gather")
            .input(iota(&[10, 2]))
            .input(ints(&[10]))
            .error()
            .contains("index 10 is out of range")
    );
}

#[test]
fn gather_elements_takes_indices_smaller_than_the_data() {
    let indices = tensor(&[2, 2], [1i32, 2, 0, -1]);
    assert_eq!(
        op("GatherElements").input(iota(&[3, 3])).input(indices).run(),
        tensor(&[2, 2], [3i64, 7, 0, 7])
    );
}

#[test]
fn gather_nd_keeps_batches_apart() {
    let case = op("GatherND")
        .attr("batch_dims", 1)
        .input(iota(&[2, 2, 2]))
        .input(tensor(&[2, 1], [1i64, 0]));
    assert_eq!(case.run(), tensor(&[2, 2], [2i64, 3, 4, 5]));
    assert_eq!(
        op("GatherND").input(iota(&[2, 3])).input(tensor(&[1, 2], [1i64, 2])).run(),
        ints(&[5])
    );
}

#[test]
fn gather_pairs_batches_and_can_refuse_negative_indices() {
    let case = op("Gather").attr("batch_dims", 1).input(iota(&[2, 2, 3]));
    let picked = case.input(tensor(&[2, 1], [2i32, 0])).input(Tensor::scalar(-1i32)).run();
    assert_eq!(picked, tensor(&[2, 2, 1], [2i64, 5, 6, 9]));
    for name in ["Gather", "GatherND"] {
        let case = op(name).attr("negative_indices", 0).input(iota(&[3])).input(ints(&[-1]));
        assert!(case.error().contains("index -1 is out of range"));
    }
    let case = op("Gather").attr("batch_dims", 1).input(iota(&[2, 3])).input(iota(&[2, 1]));
    assert!(case.error().contains("axis 0 and batch_dims 1"));
}

fn scatter_twice(reduction: &str, data: Tensor, updates: Tensor) -> Tensor {
    let case = op("ScatterND").attr("reduction", reduction).input(data);
    case.input(tensor(&[2, 1], [1i64, -1])).input(updates).run()
}

#[test]
fn scatter_combines_repeated_places() {
    let expected = [("none", 2), ("add", -3), ("sub", 11), ("mul", -72), ("max", 4), ("min", -9)];
    for (reduction, want) in expected {
        assert_eq!(scatter_twice(reduction, ints(&[7, 4]), ints(&[-9, 2])), ints(&[7, want]));
    }
    let [data, updates, want] = [["a", "b"], ["c", "dd"], ["a", "dd"]].map(Tensor::from_strings);
    assert_eq!(scatter_twice("none", data, updates), want);
}

#[test]
fn scatter_mean_rounds_down_and_does_not_overflow() {
    assert_eq!(scatter_twice("mean", ints(&[7, 0]), ints(&[-1, 0])), ints(&[7, -1]));
    let most = ints(&[i64::MAX; 2]);
    assert_eq!(scatter_twice("mean", most.clone(), most.clone()), most);
    let large = Tensor::vector([1.5 * 2f64.powi(1023); 2]);
    assert_eq!(scatter_twice("mean", large.clone(), large.clone()), large);
}

#[test]
fn scatter_elements_takes_indices_smaller_than_the_data() {
    let case = || op("ScatterElements").input(iota(&[2, 3])).input(tensor(&[1, 2], [1i64, 0]));
    let scattered = case().input(tensor(&[1, 2], [8i64, 9])).run();
    assert_eq!(scattered, tensor(&[2, 3], [0i64, 9, 2, 8, 4, 5]));
    assert!(case().input(ints(&[8, 9])).error().contains("do not fit"));
}

#[test]
fn one_hot_takes_strings_and_either_meaning_of_a_negative_index() {
    for (negative, want) in [(1, ["x", "", "", "x"]), (0, ["x", "", "", ""])] {
        let case = op("OneHot").attr("negative_indices", negative).input(ints(&[0, -1]));
        let hot = case.input(ints(&[2])).input(Tensor::from_strings(["", "x"])).run();
        assert_eq!(hot, Tensor::from_strings(want).reshape([2, 2]).unwrap());
    }
}

#[test]
fn non_zero_counts_nan_and_takes_scalars() {
    let x = tensor(&[2, 1, 2], [-0.0, f32::NAN, 0.5, 0.0]);
    assert_eq!(op("NonZero").input(x).run(), tensor(&[3, 2], [0i64, 1, 0, 0, 1, 0]));
    assert_eq!(op("NonZero").input(Tensor::scalar(true)).run().shape(), [0, 1]);
}

#[test]
fn trilu_takes_any_diagonal() {
    let triu = |k| op("Trilu").input(iota(&[2, 2])).input(ints(&[k])).run();
    assert_eq!(triu(i64::MIN), iota(&[2, 2]));
    assert_eq!(triu(i64::MAX), tensor(&[2, 2], [0i64; 4]));
}

#[test]
fn reverse_sequence_takes_axes_apart_and_checks_lengths() {
    let case =
        |lens| op("ReverseSequence").attr("batch_axis", 2).input(iota(&[3, 1, 2])).input(lens);
    assert_eq!(case(ints(&[3, 2])).run(), tensor(&[3, 1, 2], [4i64, 3, 2, 1, 0, 5]));
    assert!(case(ints(&[4, 0])).error().contains("length 4"));
}

#[test]
fn partitions_are_checked_and_stitching_leaves_zeros_in_gaps() {
    let case = op("DynamicPartition").outputs(2).input(iota(&[1])).input(ints(&[2]));
    assert!(case.error().contains("partition 2 is out of range"));
    let stitch = |index| op("DynamicStitch").input(ints(&[index])).input(ints(&[7]));
    assert_eq!(stitch(2).run(), ints(&[0, 0, 7]));
    assert!(stitch(i64::MAX).try_run().is_err());
}

#[test]
fn compress_does_not_reread_a_long_condition_for_each_row() {
    let rows = 1 << 20;
    let condition = tensor(&[rows], (0..rows).map(|at| at == 0));
    let kept = op("Compress").attr("axis", 1).input(iota(&[rows, 1])).input(condition).run();
    assert_eq!(kept, iota(&[rows, 1]));
}
