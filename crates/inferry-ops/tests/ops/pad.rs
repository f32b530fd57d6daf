use inferry_tensor::Tensor;

use crate::support::{Case, ints, iota, op, tensor};

fn pad(mode: &str, data: Tensor, pads: &[i64]) -> Case {
    op("Pad").attr("mode", mode).input(data).input(ints(pads))
}

#[test]
fn each_mode_pads_every_axis_alike() {
    let sources = [
        ("edge", [0, 0, 0, 1, 2, 2]),
        ("reflect", [2, 1, 0, 1, 2, 1]),
        ("symmetric", [1, 0, 0, 1, 2, 2]),
        ("wrap", [1, 2, 0, 1, 2, 0]),
    ];
    for (mode, source) in sources {
        let rows = source.iter().flat_map(|a| (0..2).map(move |b| a * 2 + b));
        let runs = rows.flat_map(|row| source.map(|c| row * 3 + c));
        let want = tensor(&[6, 2, 6, 2], runs.flat_map(|run: i64| [run * 2, run * 2 + 1]));
        assert_eq!(pad(mode, iota(&[3, 2, 3, 2]), &[2, 0, 2, 0, 1, 0, 1, 0]).run(), want);
    }
}

#[test]
fn cropping_comes_before_padding() {
    assert_eq!(pad("wrap", iota(&[3]), &[-1, 3]).run(), ints(&[1, 2, 1, 2, 1]));
    assert_eq!(pad("constant", iota(&[2]), &[-3, 2]).input(ints(&[7])).run(), ints(&[7]));
}

#[test]
fn impossible_borders_are_refused() {
    assert!(pad("reflect", iota(&[2]), &[2, 0]).error().contains("at most 1"));
    assert!(pad("edge", iota(&[0]), &[1, 0]).error().contains("at most 0"));
    assert!(pad("constant", iota(&[2]), &[i64::MIN, 0]).error().contains("crop more"));
    assert!(pad("constant", iota(&[2]), &[i64::MAX, i64::MAX]).try_run().is_err());
}
