use inferry_tensor::Tensor;

use crate::support::{ints, iota, op, tensor};

#[test]
fn every_partition_type_gives_the_same_rows() {
    let partitions: [&[(&str, &[i64])]; 5] = [
        &[("ROW_SPLITS", &[0, 2, 2, 3])],
        &[("ROW_LENGTHS", &[2, 0, 1])],
        &[("ROW_STARTS", &[0, 2, 2])],
        &[("ROW_LIMITS", &[2, 2, 3])],
        &[("FIRST_DIM_SIZE", &[3]), ("VALUE_ROWIDS", &[0, 0, 2])],
    ];
    for partition in partitions {
        let types: Vec<Vec<u8>> = partition.iter().map(|(kind, _)| (*kind).into()).collect();
        let case = op("RaggedToDense").attr("row_partition_types", types);
        let case = case.input(Tensor::scalar(-1i64)).input(iota(&[3])).input(Tensor::scalar(9i64));
        let case = partition.iter().fold(case, |case, (_, numbers)| case.input(ints(numbers)));
        assert_eq!(case.run(), tensor(&[3, 2], [0i64, 1, 9, 9, 2, 9]));
    }
}

#[test]
fn a_scalar_index_takes_a_level_away() {
    let case = op("RaggedGather").input(Tensor::scalar(1i32)).input(iota(&[3]));
    assert_eq!(case.input(ints(&[0, 1, 3])).run(), ints(&[1, 2]));
}

#[test]
fn ranges_are_counted_without_overflow() {
    let range = |limit: i64, delta: i64| {
        let case = op("RaggedRange").outputs(2).input(ints(&[i64::MIN, 0]));
        case.input(Tensor::scalar(limit)).input(Tensor::scalar(delta))
    };
    assert_eq!(range(0, i64::MAX).run_all(), [ints(&[0, 2, 2]), ints(&[i64::MIN, -1])]);
    assert!(range(i64::MAX, 1).error().contains("too large"));
    assert!(range(0, 0).error().contains("delta"));
}
