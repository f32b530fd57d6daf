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
