//! Pooling, and the normalisations of channels.

use inferry_tensor::{DType, Memory, Tensor};

use crate::support::{Case, assert_close, noise, op, tensor};

fn line(values: &[f32]) -> Tensor {
    tensor(&[1, 1, values.len()], values.to_vec())
}

fn pool(name: &str, kernel: i64, pads: [i64; 2]) -> Case {
    op(name).attr("kernel_shape", vec![kernel]).attr("pads", pads.to_vec())
}

#[test]
fn padding_never_wins_a_maximum() {
    let y = pool("MaxPool", 2, [1, 1]).input(line(&[f32::NEG_INFINITY, -2.0])).run();
    assert_eq!(y, line(&[f32::NEG_INFINITY, -2.0, -2.0]));
    let outputs =
        pool("MaxPool", 2, [2, 0]).input(tensor(&[1, 1, 2], [-5i8, -5])).outputs(2).run_all();
    assert_eq!(outputs, [tensor(&[1, 1, 3], [-128i8, -5, -5]), tensor(&[1, 1, 3], [-1i64, 0, 0])]);
}

#[test]
fn indices_point_at_the_maxima_in_either_layout() {
    for channels_last in [0, 1] {
        let x = noise(&[2, 3, 4, 5], 1);
        let case =
            op("MaxPool").attr("kernel_shape", vec![2i64, 3]).attr("channels_last", channels_last);
        let outputs = case.input(x.clone()).outputs(2).run_all();
        let (x, indices) = (x.as_slice::<f32>().unwrap(), outputs[1].as_slice::<i64>().unwrap());
        assert_eq!(
            outputs[0],
            tensor(outputs[0].shape(), indices.iter().map(|&at| x[at as usize]))
        );
    }
}

#[test]
fn a_mean_counts_padding_but_not_what_lies_beyond_it() {
    let case = pool("AveragePool", 3, [1, 1]).attr("strides", vec![2i64]).attr("ceil_mode", 1);
    let y = case.attr("count_include_pad", 1).input(line(&[3.0; 4])).run();
    assert_eq!(y, line(&[2.0, 3.0, 1.5]));
}

#[test]
fn a_huge_window_costs_no_more_than_its_input() {
    let case = op("MaxPool")
        .attr("kernel_shape", vec![i64::from(i32::MAX); 3])
        .attr("auto_pad", "SAME_UPPER");
    let y = case.input(tensor(&[1, 1, 1, 2, 1], [1f32, 2.0])).run();
    assert_eq!(y, tensor(&[1, 1, 1, 2, 1], [2f32, 2.0]));
    assert!(pool("MaxPool", 0, [0, 0]).input(line(&[1.0])).error().contains("kernel"));
    assert!(pool("LpPool", 1, [0, 0]).input(noise(&[2, 2], 1)).error().contains("1 spatial axes"));
}

#[test]
fn global_pools_are_one_window_in_any_type_and_layout() {
    for name in ["MaxPool", "AveragePool", "LpPool"] {
        for (channels_last, kernel) in [(0, vec![4i64, 5]), (1, vec![3i64, 4])] {
            let results = [DType::F32, DType::F64].into_iter().flat_map(|dtype| {
                let x = noise(&[2, 3, 4, 5], 1).cast(dtype, &Memory::default()).unwrap();
                [op(&format!("Global{name}")), op(name).attr("kernel_shape", kernel.clone())]
                    .map(|case| case.attr("channels_last", channels_last).input(x.clone()).run())
            });
            let results: Vec<_> =
                results.map(|y| y.cast(DType::F32, &Memory::default()).unwrap()).collect();
            results[1..].iter().for_each(|y| assert_close(y, &results[0]));
        }
    }
}

#[test]
fn training_can_replace_the_statistics_by_unbiased_ones() {
    let case = op("BatchNormalization").attr("training_mode", 1).attr("epsilon", 0f32);
    let case = case.attr("update_rate", 1f32).attr("unbiased", 1).input(line(&[1.0, 5.0]));
    let [scale, bias, unread] = [&[2f32][..], &[1.0], &[]].map(Tensor::vector);
    let outputs =
        case.input(scale).input(bias).input(unread.clone()).input(unread).outputs(3).run_all();
    assert_eq!(outputs, [line(&[-1.0, 3.0]), Tensor::vector([3f32]), Tensor::vector([8f32])]);
}

#[test]
fn without_spatial_each_position_has_its_own_parameters() {
    let case = |spatial| {
        let case = op("BatchNormalization").attr("spatial", spatial).attr("epsilon", 0f32);
        let parameters = [[1f32, 2.0], [0.0, 1.0], [1.0, 0.0], [4.0, 1.0]];
        parameters
            .into_iter()
            .fold(case.input(line(&[3.0, 4.0])), |case, p| case.input(tensor(&[1, 2], p)))
    };
    assert_eq!(case(0).run(), line(&[1.0, 9.0]));
    assert!(case(1).error().contains("expected [1]"));
}

#[test]
fn local_response_by_size_or_by_radius() {
    let run = |name, value: i64| {
        let case =
            op("LRN").attr(name, value).attr("alpha", 2f32).attr("beta", 1f32).attr("bias", 0f32);
        case.input(tensor(&[1, 3], [1f32, 2.0, 3.0])).run()
    };
    assert_close(&run("size", 2), &tensor(&[1, 3], [1f32 / 5.0, 2.0 / 13.0, 3.0 / 9.0]));
    assert_close(&run("radius", 1), &tensor(&[1, 3], [1f32 / 10.0, 2.0 / 28.0, 3.0 / 26.0]));
}
