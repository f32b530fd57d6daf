use std::f64::consts::TAU;

use inferry_tensor::Complex64;

use crate::support::{assert_close, ints, noise, op, tensor};

#[test]
fn dft_agrees_with_its_definition_when_cropped_or_padded() {
    let x = noise(&[7, 3, 2], 1);
    let parts = x.as_slice::<f32>().unwrap();
    for len in [1, 5, 7, 8, 13] {
        let want = (0..len * 3).flat_map(|place| {
            let term = |step: usize| {
                let at = (step * 3 + place % 3) * 2;
                let turn = -TAU * (step * (place / 3)) as f64 / len as f64;
                Complex64::new(parts[at].into(), parts[at + 1].into()) * Complex64::cis(turn)
            };
            let sum: Complex64 = (0..len.min(7)).map(term).sum();
            [sum.re as f32, sum.im as f32]
        });
        let got = op("DFT").input(x.clone()).input(ints(&[len as i64])).input(ints(&[0])).run();
        assert_close(&got, &tensor(&[len, 3, 2], want));
    }
}

#[test]
fn one_sided_transforms_undo_each_other() {
    for len in [1, 6, 7] {
        let (x, length) = (noise(&[2, len], 2), ints(&[len as i64]));
        let dft = |inverse: i64, x| {
            let case = op("DFT").attr("onesided", 1).attr("complex_type", 1);
            case.attr("inverse", inverse).input(x).input(length.clone()).run()
        };
        assert_close(&dft(1, dft(0, x.clone())), &x);
    }
}
