use inferry_tensor::Tensor;

use crate::support::{ints, noise, op, tensor};

#[test]
fn top_k_agrees_with_a_stable_sort() {
    let floats = noise(&[40], 1);
    let x: Vec<i64> = floats.as_slice::<f32>().unwrap().iter().map(|x| (x * 8.0) as i64).collect();
    for (largest, k) in (0..2).flat_map(|largest| (0..=40).map(move |k| (largest, k))) {
        let mut order: Vec<i64> = (0..40).collect();
        order.sort_by_key(|&i| x[i as usize] * (1 - 2 * largest));
        let case = op("TopK").attr("largest", largest).outputs(2).input(ints(&x));
        let top = case.input(ints(&[k as i64])).run_all();
        assert_eq!(top[0], tensor(&[k], order[..k].iter().map(|&i| x[i as usize])));
        assert_eq!(top[1], ints(&order[..k]));
    }
}

#[test]
fn top_k_ranks_nan_first_and_both_zeros_alike() {
    let x = tensor(&[4, 2], [-0.0, 1.0, 0.0, f32::INFINITY, -1.0, -f32::NAN, 2.0, 3.0]);
    let top = op("TopK").attr("axis", 0).outputs(2).input(x).input(ints(&[2])).run_all();
    assert_eq!(top[1], tensor(&[2, 2], [3i64, 2, 0, 1]));
}

#[test]
fn unique_can_tell_nans_apart() {
    for (equal_nan, groups) in [(1, [0, 1, 1, 0]), (0, [0, 1, 1, 2])] {
        let case = op("Unique").attr("sorted", 0).attr("equal_nan", equal_nan).outputs(4);
        let found = case.input(Tensor::vector([f32::NAN, 0.0, -0.0, f32::NAN])).run_all();
        assert_eq!(found[2], ints(&groups));
    }
}

#[test]
fn unique_sorts_strings() {
    let found = op("Unique").outputs(4).input(Tensor::from_strings(["b", "ab", "b", ""])).run_all();
    assert_eq!(found[0], Tensor::from_strings(["", "ab", "b"]));
    assert_eq!(found[1..], [ints(&[3, 1, 0]), ints(&[2, 1, 2, 0]), ints(&[1, 1, 2])]);
}

#[test]
fn searches_take_empty_rows_and_refuse_unsorted_boundaries() {
    let case = op("SearchSorted").input(ints(&[])).input(ints(&[5]));
    assert_eq!(case.run(), ints(&[0]));
    let case = op("Bucketize").attr("boundaries", vec![2f32, 1.0]).input(ints(&[5]));
    assert!(case.error().contains("must be sorted"));
}
