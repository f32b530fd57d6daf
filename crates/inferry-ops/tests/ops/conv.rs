use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{Case, assert_close, ints, iota, noise, op, tensor};

fn cast(tensor: &Tensor, to: DType) -> Tensor {
    tensor.cast(to, &Memory::default()).unwrap()
}

fn channels_last(x: Tensor) -> Tensor {
    op("Transpose").attr("perm", vec![0i64, 2, 3, 1]).input(x).run()
}

fn dot(a: &Tensor, b: &Tensor) -> f32 {
    assert_eq!(a.shape(), b.shape());
    a.as_slice::<f32>().unwrap().iter().zip(b.as_slice::<f32>().unwrap()).map(|(a, b)| a * b).sum()
}

/// Channels, filters and groups: dense, grouped, depthwise, and depthwise with a multiplier.
const GROUPINGS: [(usize, usize, usize); 4] = [(3, 5, 1), (6, 4, 2), (5, 5, 5), (3, 6, 3)];

fn uneven(name: &str, groups: usize) -> Case {
    let case = op(name).attr("group", groups as i64).attr("strides", vec![2i64, 3]);
    case.attr("dilations", vec![2i64, 1]).attr("pads", vec![1i64, 0, 2, 3])
}

#[test]
fn odd_padding_goes_to_the_side_that_is_named() {
    let run = |mode: &str| {
        let (x, w) = (tensor(&[1, 1, 3], [1f32, 2.0, 3.0]), tensor(&[1, 1, 2], [1f32, 10.0]));
        op("Conv").attr("auto_pad", mode).input(x).input(w).run()
    };
    assert_eq!(run("SAME_UPPER"), tensor(&[1, 1, 3], [21f32, 32.0, 3.0]));
    assert_eq!(run("SAME_LOWER"), tensor(&[1, 1, 3], [10f32, 21.0, 32.0]));
}

#[test]
fn types_and_layouts_agree() {
    for (channels, filters, groups) in GROUPINGS {
        let w = noise(&[filters, channels / groups, 3, 2], 2);
        for (name, from, to) in [("Conv", channels, filters), ("ConvTranspose", filters, channels)]
        {
            let (x, b) = (noise(&[2, from, 7, 5], 1), noise(&[to], 3));
            let run = |case: Case, x: &Tensor, dtype| {
                case.input(cast(x, dtype)).input(cast(&w, dtype)).input(cast(&b, dtype)).run()
            };
            let y = run(uneven(name, groups), &x, DType::F32);
            assert_close(&y, &cast(&run(uneven(name, groups), &x, DType::F64), DType::F32));
            assert_eq!(run(uneven(name, groups), &x, DType::F16).dtype(), DType::F16);
            let last = uneven(name, groups).attr("channels_last", 1);
            assert_close(&run(last, &channels_last(x), DType::F32), &channels_last(y));
        }
    }
}

#[test]
fn the_transpose_with_sizes_is_the_adjoint() {
    for (channels, filters, groups) in GROUPINGS {
        for mode in ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"] {
            let (x, w) =
                (noise(&[2, channels, 8, 7], 1), noise(&[filters, channels / groups, 3, 2], 2));
            let y =
                uneven("Conv", 0).attr("auto_pad", mode).input(x.clone()).input(w.clone()).run();
            let (dy, sizes) = (noise(y.shape(), 3), ints(&[2, channels as i64, 8, 7]));
            let back = uneven("ConvTranspose", 0).attr("auto_pad", mode);
            let dx = back.input(dy.clone()).input(w).omit().input(sizes).run();
            assert!((dot(&y, &dy) - dot(&x, &dx)).abs() < 1e-4, "{mode}");
        }
    }
}

#[test]
fn empty_inputs_leave_the_bias() {
    for dtype in [DType::F32, DType::F64] {
        let run = |name, x: &[usize], w: &[usize]| {
            let [x, w, b] =
                [noise(x, 1), noise(w, 2), Tensor::vector([3f32])].map(|t| cast(&t, dtype));
            cast(&op(name).attr("pads", vec![1i64, 0]).input(x).input(w).input(b).run(), DType::F32)
        };
        assert_eq!(run("Conv", &[0, 2, 4], &[1, 2, 3]).shape(), [0, 1, 3]);
        assert_eq!(run("Conv", &[1, 0, 2], &[1, 0, 2]), tensor(&[1, 1, 2], [3f32; 2]));
        assert_eq!(run("Conv", &[1, 2, 0], &[1, 2, 1]), tensor(&[1, 1, 1], [3f32]));
        assert_eq!(run("ConvTranspose", &[1, 0, 2], &[0, 1, 2]), tensor(&[1, 1, 2], [3f32; 2]));
    }
}

#[test]
fn shapes_follow_symbolic_sizes() {
    let [n, t] = ["n", "t"].map(Dim::named);
    let inputs = [
        Fact::tensor(DType::F32, [n.clone(), 2.into(), t.clone()]),
        Fact::constant(noise(&[2, 2, 3], 1)),
    ];
    let same = op("Conv").attr("pads", vec![1i64, 1]).infer(&inputs);
    assert_eq!(same.shape().unwrap(), [n, 2.into(), t.clone()]);
    let spread = op("ConvTranspose").attr("strides", vec![2i64]).infer(&inputs);
    assert_eq!(spread.shape().unwrap()[2], t * 2.into() + 1.into());
}

#[test]
fn bad_arguments_are_named() {
    let error = |case: Case| case.input(noise(&[1, 4, 5], 1)).input(noise(&[4, 4, 3], 2)).error();
    for name in ["Conv", "ConvTranspose"] {
        assert!(error(op(name).attr("strides", vec![0i64])).contains("strides must lie between 1"));
        assert!(error(op(name).attr("dilations", vec![i64::MAX])).contains("dilations"));
        assert!(error(op(name).attr("pads", vec![1i64])).contains("expected 2 values"));
        assert!(error(op(name).attr("group", 3)).contains("3 groups"));
        assert!(error(op(name).attr("kernel_shape", vec![2i64])).contains("kernel_shape"));
    }
    assert!(error(op("Conv").attr("group", 2)).contains("has 4 channels"));
    assert!(error(op("Conv").attr("dilations", vec![9i64])).contains("does not fit"));
    assert!(error(op("ConvTranspose").attr("pads", vec![9i64, 9])).contains("size -11"));
    let back = op("ConvTranspose").input(noise(&[1, 4, 5], 1)).input(noise(&[4, 4, 3], 2));
    assert!(back.omit().input(ints(&[1, 4, 9])).error().contains("a convolution of sizes"));
}

#[test]
fn patches_hold_zeros_for_padding() {
    let case = op("ExtractPatches").attr("kernel_shape", vec![2i64]).attr("channels_last", 1);
    let y = case.attr("auto_pad", "SAME_UPPER").input(iota(&[1, 2, 2])).run();
    assert_eq!(y, tensor(&[1, 2, 4], [0i64, 1, 2, 3, 2, 3, 0, 0]));
}
