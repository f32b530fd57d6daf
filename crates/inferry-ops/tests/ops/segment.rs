use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{Case, assert_close, ints, iota, noise, op, tensor};

fn reduce(reduction: &str) -> Case {
    op("SegmentReduce").attr("reduction", reduction)
}

#[test]
fn means_of_chosen_rows_match_a_naive_loop_at_every_width() {
    let rows: Vec<i64> = (0..90).map(|n| n * 7 % 11).collect();
    let ids: Vec<i64> = (0..90).map(|n| if n < 70 { 1 } else { 3 }).collect();
    for width in (1..72).chain([127, 130]) {
        let table = noise(&[11, width], width as u64);
        let mut want = vec![0f32; 5 * width];
        for (&row, &id) in rows.iter().zip(&ids) {
            for column in 0..width {
                let value = table.as_slice::<f32>().unwrap()[row as usize * width + column];
                want[id as usize * width + column] += value / if id == 1 { 70.0 } else { 20.0 };
            }
        }
        let case = reduce("mean").input(table).input(ints(&ids)).input(Tensor::scalar(5i32));
        assert_close(&case.input(ints(&rows)).run(), &tensor(&[5, width], want));
    }
}

#[test]
fn an_empty_segment_depends_on_the_reduction_and_the_order() {
    let run = |case: Case| {
        let case = case.input(Tensor::vector([-3i32, -2])).input(ints(&[1, 1]));
        case.input(Tensor::scalar(2i64)).run()
    };
    assert_eq!(run(reduce("max")), Tensor::vector([0, -2]));
    assert_eq!(run(reduce("prod")), Tensor::vector([1, 6]));
    assert_eq!(run(reduce("max").attr("sorted", 0)), Tensor::vector([i32::MIN, -2]));
}

#[test]
fn bad_segments_are_refused() {
    let case = |ids: &[i64]| reduce("sum").input(iota(&[2])).input(ints(ids));
    assert!(case(&[5, 0]).error().contains("sorted"));
    assert!(case(&[-1, 0]).error().contains("negative"));
    assert!(case(&[0, i64::MAX]).error().contains("cannot allocate"));
    assert!(case(&[0, 2]).input(Tensor::scalar(2i64)).error().contains("out of range"));
    assert!(case(&[0, 0]).omit().input(ints(&[0, 2])).error().contains("index 2"));
}

#[test]
fn sparse_bins_follow_rows_in_any_order() {
    let no_weights = Memory::default().zeroed(DType::I32, [0]).unwrap().finish();
    let case = op("Bincount").attr("layout", "sparse").input(ints(&[1, 0, 1, 9]));
    let case = case.input(Tensor::scalar(2i64)).input(no_weights);
    let counts =
        case.input(tensor(&[4, 2], [1i64, 0, 0, 0, 1, 1, 1, 2])).input(ints(&[2, 3])).run();
    assert_eq!(counts, tensor(&[2, 2], [1i32, 0, 0, 2]));
}
