use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::support::{Case, ints, iota, op, tensor};

fn slice(masks: &[(&str, i64)]) -> Case {
    masks.iter().fold(op("StridedSlice"), |case, &(name, mask)| case.attr(name, mask))
}

fn on(case: Case, input: Tensor, lists: [&[i64]; 3]) -> Case {
    lists.into_iter().fold(case.input(input), |case, list| case.input(ints(list)))
}

fn infer(case: Case, input: Fact, lists: [&[i64]; 3]) -> Fact {
    let [begin, end, strides] = lists.map(|list| Fact::constant(ints(list)));
    case.infer(&[input, begin, end, strides])
}

/// Walks as a loop over Python's slice would, without working out a length.
fn walk(size: i64, begin: Option<i64>, end: Option<i64>, step: i64) -> Vec<i64> {
    let absolute = |bound: i64| if bound < 0 { bound + size } else { bound };
    let mut positions: Vec<i64> = (0..size).collect();
    if step < 0 {
        positions.reverse();
    }
    positions.retain(|position| {
        let is_before = |bound| (absolute(bound) - position) * step > 0;
        !begin.is_some_and(is_before) && end.is_none_or(is_before)
    });
    positions.into_iter().step_by(step.unsigned_abs() as usize).collect()
}

#[test]
fn every_small_range_agrees_with_a_walk() {
    let bounds = || (-5..=5).map(Some).chain([None]);
    for (size, step) in [0, 1, 4].into_iter().flat_map(|size| [-3, -1, 1, 2].map(|n| (size, n))) {
        for (begin, end) in bounds().flat_map(|begin| bounds().map(move |end| (begin, end))) {
            let open = [("begin_mask", begin.is_none().into()), ("end_mask", end.is_none().into())];
            let lists: [&[i64]; 3] = [&[begin.unwrap_or(2)], &[end.unwrap_or(2)], &[step]];
            let got = on(slice(&open), iota(&[size as usize]), lists).run();
            assert_eq!(got, ints(&walk(size, begin, end, step)), "{size}: {lists:?} {open:?}");
        }
    }
}

#[test]
fn extreme_bounds_and_steps_do_not_overflow() {
    let run = |lists| on(slice(&[]), iota(&[3]), lists).run();
    assert_eq!(run([&[i64::MAX], &[i64::MIN], &[i64::MIN]]), ints(&[2]));
    assert_eq!(run([&[i64::MIN], &[i64::MAX], &[i64::MAX]]), ints(&[0]));
}

#[test]
fn an_ellipsis_takes_the_axes_that_the_other_indices_leave() {
    let masks = [("new_axis_mask", 0b001), ("ellipsis_mask", 0b010), ("shrink_axis_mask", 0b100)];
    let got = on(slice(&masks), iota(&[2, 1, 3]), [&[0, 0, -1], &[0, 0, 0], &[1, 1, 1]]).run();
    assert_eq!(got, tensor(&[1, 2, 1], [2i64, 5]));
}

#[test]
fn wrong_indices_are_refused() {
    let error = |masks, lists| on(slice(masks), iota(&[3]), lists).error();
    assert!(error(&[], [&[0, 0], &[1, 1], &[1, 1]]).contains("too many for rank 1"));
    assert!(error(&[], [&[0], &[1], &[0]]).contains("none can be 0"));
    assert!(error(&[], [&[0], &[], &[1]]).contains("differ in length"));
    assert!(error(&[("ellipsis_mask", 3)], [&[0, 0], &[0, 0], &[1, 1]]).contains("one ellipsis"));
    assert!(error(&[("shrink_axis_mask", 1)], [&[3], &[4], &[1]]).contains("out of range"));
}

#[test]
fn symbolic_sizes_are_followed() {
    let dims = vec![Dim::named("batch"), Dim::named_at_least("time", 1), Dim::from(8)];
    let sizes = Fact::tensor(DType::I32, [Dim::from(3)]).with_elements(Some(dims.clone()));
    let first = infer(slice(&[("shrink_axis_mask", 1)]), sizes.clone(), [&[0], &[1], &[1]]);
    assert_eq!((first.rank(), first.elements().unwrap()), (Some(0), dims[..1].to_vec()));
    let tail = infer(slice(&[("end_mask", 1)]), sizes, [&[1], &[0], &[1]]);
    assert_eq!(tail.elements().unwrap(), dims[1..]);

    let masks = [("begin_mask", 0b01), ("end_mask", 0b11)];
    let input = Fact::tensor(DType::F32, dims.clone());
    let sliced = infer(slice(&masks), input, [&[0, 1], &[0, 0], &[-1, 1]]);
    let shorter = dims[1].clone() - Dim::from(1);
    assert_eq!(sliced.shape().unwrap(), [dims[0].clone(), shorter, Dim::from(8)]);
}
