use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{assert_close, noise, op, tensor};

fn cast(tensor: &Tensor, to: DType) -> Tensor {
    tensor.cast(to, &Memory::default()).unwrap()
}

#[test]
fn softmax_works_along_any_axis() {
    let shape = [5, 6, 7];
    let x = noise(&shape, 1);
    let values = x.as_slice::<f32>().unwrap();
    for (axis, len, stride) in [(0, 5, 42), (1, 6, 7), (-1, 7, 1)] {
        let shares = (0..values.len()).map(|at| {
            let first = at - at / stride % len * stride;
            values[at].exp()
                / (0..len).map(|index| values[first + index * stride].exp()).sum::<f32>()
        });
        for dtype in [DType::F32, DType::F64] {
            let run =
                |name| cast(&op(name).attr("axis", axis).input(cast(&x, dtype)).run(), DType::F32);
            assert_close(&run("Softmax"), &tensor(&shape, shares.clone()));
            assert_close(&run("LogSoftmax"), &tensor(&shape, shares.clone().map(f32::ln)));
        }
    }
    assert_eq!(op("Softmax").input(noise(&[2, 0], 1)).run().shape(), [2, 0]);
}

#[test]
fn layer_normalization_gives_its_statistics() {
    let case = op("LayerNormalization").attr("epsilon", 0.0f32).outputs(3);
    let x = tensor(&[2, 2], [1.0f32, 3.0, 8.0, 0.0]);
    // A bias that differs from row to row is allowed.
    let outputs = case
        .input(x)
        .input(Tensor::scalar(2.0f32))
        .input(tensor(&[2, 1], [0.0f32, 10.0]))
        .run_all();
    assert_close(&outputs[0], &tensor(&[2, 2], [-2.0f32, 2.0, 12.0, 8.0]));
    assert_close(&outputs[1], &tensor(&[2, 1], [2.0f32, 4.0]));
    assert_close(&outputs[2], &tensor(&[2, 1], [1.0f32, 0.25]));
}

#[test]
fn the_norm_kernels_agree_with_the_definition() {
    for (shape, axis, weights) in [
        ([3, 4, 5], -1, &[5][..]),
        ([3, 4, 5], 1, &[1, 4, 5]),
        ([3, 5, 5], 2, &[5, 1]),
        ([3, 2, 0], 2, &[0]),
    ] {
        let inputs = [noise(&shape, 1), noise(weights, 2), noise(weights, 3)];
        for (name, count) in
            [("LayerNormalization", 3), ("LayerNormalization", 2), ("RMSNormalization", 2)]
        {
            let run = |dtype| {
                inputs[..count]
                    .iter()
                    .fold(op(name).attr("axis", axis), |case, input| case.input(cast(input, dtype)))
                    .run()
            };
            assert_close(&run(DType::F32), &cast(&run(DType::F64), DType::F32));
        }
    }
}

#[test]
fn rms_normalization_takes_the_type_of_its_scale() {
    let rms = |scale| {
        op("RMSNormalization")
            .attr("epsilon", 0.0f32)
            .input(Tensor::vector([1.0f32, 7.0]))
            .input(scale)
    };
    let want = cast(&Tensor::vector([1.0f32, 14.0]), DType::F16);
    assert_eq!(rms(cast(&Tensor::vector([5, 10]), DType::F16)).run(), want);
    assert!(rms(noise(&[3], 1)).error().contains("does not broadcast"));
}
