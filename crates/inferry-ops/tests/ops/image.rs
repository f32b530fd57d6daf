use inferry_ir::ErrorKind;
use inferry_tensor::Tensor;

use crate::support::{Case, assert_close, ints, op, tensor};

fn resize(input: Tensor, mode: &str, size: i64) -> Case {
    op("Resize").attr("mode", mode).input(input).omit().omit().input(ints(&[size]))
}

#[test]
fn linear_samples_follow_the_grid() {
    let line = || resize(Tensor::vector([0f32, 12.0]), "linear", 4);
    assert_close(&line().run(), &Tensor::vector([0f32, 3.0, 9.0, 12.0]));
    assert_close(
        &line().attr("coordinate_transformation_mode", "align_corners").run(),
        &Tensor::vector([0f32, 4.0, 8.0, 12.0]),
    );
    assert_close(
        &line().attr("coordinate_transformation_mode", "asymmetric").run(),
        &Tensor::vector([0f32, 6.0, 12.0, 12.0]),
    );
}

#[test]
fn nearest_takes_any_type_and_integers_saturate() {
    assert_eq!(
        resize(Tensor::from_strings(["a", "b"]), "nearest", 4).run(),
        Tensor::from_strings(["a", "a", "b", "b"])
    );
    let edge = resize(Tensor::vector([0u8, 0, 255, 255]), "cubic", 8).run();
    assert_eq!(edge.as_slice::<u8>().unwrap()[..3], [0, 0, 0]);
    assert_eq!(edge.as_slice::<u8>().unwrap()[5..], [255, 255, 255]);
    assert!(resize(Tensor::vector([1f32]), "linear", 1 << 50).error().contains("memory"));
}

#[test]
fn a_crop_outside_the_image_takes_the_given_value() {
    let case = op("CropAndResize")
        .attr("extrapolation_value", -1f32)
        .input(tensor(&[1, 1, 2, 1], [0f32, 10.0]));
    let case =
        case.input(tensor(&[1, 4], [0f32, 0.5, 0.0, 1.5])).input(ints(&[0])).input(ints(&[1, 3]));
    assert_eq!(case.run(), tensor(&[1, 1, 3, 1], [5f32, 10.0, -1.0]));
}

#[test]
fn overlapping_boxes_go_or_fade() {
    let boxes = [[0f32, 0.0, 1.0, 1.0], [1.0, 1.0, 0.0, 0.0], [5.0, 5.0, 6.0, 6.0]];
    let select = || {
        let case = op("SelectBoxes")
            .outputs(3)
            .input(tensor(&[3, 4], boxes.concat()))
            .input(Tensor::vector([0.9f32, 0.9, 0.5]));
        case.input(Tensor::scalar(4i32)).input(Tensor::scalar(0.5f32))
    };
    assert_eq!(select().attr("pad_to_max_output_size", 1).run(), Tensor::vector([0i32, 2, 0, 0]));
    let soft = select().omit().input(Tensor::scalar(0.5f32)).run_all();
    assert_eq!(soft[0], Tensor::vector([0i32, 2, 1]));
    assert_close(&soft[1], &Tensor::vector([0.9, 0.5, 0.9 / std::f32::consts::E]));
}

#[test]
fn the_boxes_that_suppression_selects_count_against_the_memory_limit() {
    let select = |bytes: usize| {
        op("NonMaxSuppression")
            .input(tensor(&[1, 1, 4], [0f32, 0.0, 1.0, 1.0]))
            .input(tensor(&[1, 1000, 1], [1f32; 1000]))
            .input(Tensor::scalar(1i64))
            .run_within(bytes)
    };
    let each_class = tensor(&[1000, 3], (0..1000i64).flat_map(|class| [0, class, 0]));
    assert_eq!(select(30_000).unwrap()[0].tensor().unwrap(), &each_class);
    assert_eq!(select(20_000).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn nearest_samples_break_ties_as_exact_fractions_do() {
    for (from, to) in (1..32i64).flat_map(|from| (1..32).map(move |to| (from, to))) {
        // Each position is a numerator over twice the new size.
        for (grid, numerator) in [("half_pixel", from - to), ("asymmetric", 0)] {
            let roundings = [
                ("floor", 0),
                ("round_prefer_floor", to - 1),
                ("round_prefer_ceil", to),
                ("ceil", 2 * to - 1),
            ];
            for (mode, offset) in roundings {
                let pixel = |x: i64| {
                    (2 * x * from + numerator + offset).div_euclid(2 * to).clamp(0, from - 1)
                };
                let resized = op("Resize")
                    .attr("coordinate_transformation_mode", grid)
                    .attr("nearest_mode", mode)
                    .input(Tensor::vector(Vec::from_iter(0..from)))
                    .omit()
                    .omit()
                    .input(Tensor::vector([to]));
                assert_eq!(
                    resized.run(),
                    Tensor::vector(Vec::from_iter((0..to).map(pixel))),
                    "{grid} {mode}"
                );
            }
        }
    }
}
