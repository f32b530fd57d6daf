use inferry_tensor::Tensor;

use crate::support::{assert_close, op, tensor};

#[test]
fn both_parts_of_a_complex_frame_are_weighted() {
    let frames = |window: &[f32]| {
        op("Frames")
            .input(tensor(&[1, 5, 2], (0..10).map(|x| x as f32)))
            .input(Tensor::scalar(2i64))
            .input(Tensor::vector(window))
    };
    let expected = tensor(&[1, 2, 2, 2], [0f32, 1.0, 20.0, 30.0, 4.0, 5.0, 60.0, 70.0]);
    assert_eq!(frames(&[1.0, 10.0]).run(), expected);
    assert!(frames(&[1.0; 6]).error().contains("5 samples"));
}

#[test]
fn a_periodic_window_leaves_off_its_last_point() {
    let hann = |size: i64| op("HannWindow").input(Tensor::scalar(size));
    assert_close(&hann(4).run(), &Tensor::vector([0f32, 0.5, 1.0, 0.5]));
    assert_close(&hann(3).attr("periodic", 0).run(), &Tensor::vector([0f32, 1.0, 0.0]));
    assert!(hann(-1).error().contains("negative"));
}

#[test]
fn mel_filters_must_lie_inside_the_spectrum() {
    let sized = [4i64, 16, 8000].map(Tensor::scalar).into_iter();
    let case = sized.fold(op("MelWeightMatrix"), |case, size| case.input(size));
    let case = case.input(Tensor::scalar(0f32)).input(Tensor::scalar(8000f32));
    assert!(case.error().contains("half the sample rate"));
}
