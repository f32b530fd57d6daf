use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};
use proptest::prelude::*;

use crate::support::{ints, iota, op, tensor};

#[test]
fn transpose_moves_numbers_and_strings() {
    assert_eq!(op("Transpose").input(iota(&[2, 3])).run(), tensor(&[3, 2], [0i64, 3, 1, 4, 2, 5]));
    let words = |words: [&str; 4]| Tensor::from_strings(words).reshape([2, 2]).unwrap();
    assert_eq!(
        op("Transpose").input(words(["a", "bb", "", "d"])).run(),
        words(["a", "", "bb", "d"])
    );
    assert!(
        op("Transpose").attr("perm", vec![0i64, 0]).input(iota(&[2, 3])).error().contains("twice")
    );
}

#[test]
fn expand_and_tile_repeat() {
    assert_eq!(
        op("Expand").input(iota(&[2, 1])).input(ints(&[1, 2])).run(),
        tensor(&[2, 2], [0i64, 0, 1, 1])
    );
    assert_eq!(
        op("Tile").input(iota(&[1, 2])).input(ints(&[2, 2])).run(),
        tensor(&[2, 4], [0i64, 1].repeat(4))
    );
    assert!(op("Tile").input(iota(&[4])).input(ints(&[1 << 45])).error().contains("memory"));
}

#[test]
fn split_undoes_concat() {
    let joined = op("Concat").attr("axis", -1).input(iota(&[2, 2])).input(iota(&[2, 1])).run();
    assert_eq!(joined, tensor(&[2, 3], [0i64, 1, 0, 2, 3, 1]));
    let parts = op("Split")
        .attr("axis", 1)
        .attr("num_outputs", 2)
        .input(joined.clone())
        .outputs(2)
        .run_all();
    assert_eq!(parts, [iota(&[2, 2]), iota(&[2, 1])]);
    assert!(op("Split").attr("axis", 1).input(joined).outputs(2).error().contains("equal parts"));
}

#[test]
fn slice_of_a_table_is_clamped_to_it() {
    let end = Fact::tensor(DType::I64, [1.into()]).with_elements(Some(vec![Dim::named("length")]));
    let fact = op("Slice").infer(&[Fact::constant(iota(&[512])), Fact::constant(ints(&[0])), end]);
    assert_eq!(fact.to_string(), "int64[min(512, length)]");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn slice_matches_a_walk(size in 0..7i64, start in -9..9i64, end in -9..9i64, step in prop::sample::select(&[-3i64, -1, 1, 2, i64::MAX, i64::MIN][..])) {
        let [first, last] = [start, end].map(|bound| if bound < 0 { bound + size } else { bound });
        let first = first.min(if step < 0 { size - 1 } else { size }).max(0);
        let walk = std::iter::successors(Some(first), |at| at.checked_add(step));
        let want: Vec<i64> = walk.take_while(|at| (0..size).contains(at) && if step < 0 { *at > last } else { *at < last }).collect();
        let case = op("Slice").input(iota(&[size as usize])).input(ints(&[start])).input(ints(&[end]));
        prop_assert_eq!(case.omit().input(ints(&[step])).run(), ints(&want));
    }
}
