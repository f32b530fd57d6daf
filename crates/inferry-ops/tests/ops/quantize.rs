//! Quantisation, and products of quantised tensors against the float ops on the same integers.

use inferry_tensor::{DType, Memory, Tensor, f16};

use crate::support::{Case, noise, op, tensor};

fn cast(tensor: &Tensor, dtype: DType) -> Tensor {
    tensor.cast(dtype, &Memory::default()).unwrap()
}

/// Seeded levels over the whole range of an 8-bit type.
fn levels(shape: &[usize], dtype: DType, seed: u64) -> Tensor {
    cast(&op("Mul").input(noise(shape, seed)).input(Tensor::scalar(999f32)).run(), dtype)
}

/// `levels - zero` as float64, with the zero points laid out as `shape`.
fn centred(levels: &Tensor, zero: &Tensor, shape: &[usize]) -> Tensor {
    let zero = cast(&zero.reshape(shape).unwrap(), DType::F64);
    op("Sub").input(cast(levels, DType::F64)).input(zero).run()
}

fn on(name: &str, inputs: &[&Tensor]) -> Case {
    inputs.iter().fold(op(name), |case, &input| case.input(input.clone()))
}

const PAIRINGS: [(DType, DType); 4] = [
    (DType::U8, DType::U8),
    (DType::U8, DType::I8),
    (DType::I8, DType::U8),
    (DType::I8, DType::I8),
];

#[test]
fn matmul_integer_takes_batches_and_zero_points_for_each_line() {
    // A, its zero points as given and as they broadcast, B, and its zero points.
    let cases: [[&[usize]; 5]; 9] = [
        [&[4, 4], &[4], &[4, 1], &[4, 4], &[4]],
        [&[2, 5, 9], &[2, 5, 1], &[2, 5, 1], &[9, 3], &[1, 3]],
        [&[2, 5, 9], &[5], &[5, 1], &[1, 1, 9, 3], &[]],
        [&[2, 1, 5, 9], &[2, 1, 5, 1], &[2, 1, 5, 1], &[3, 9, 18], &[3, 1, 18]],
        [&[9], &[], &[], &[2, 9, 3], &[3]],
        [&[2, 3, 9], &[1], &[], &[9], &[]],
        [&[3, 0], &[3], &[3, 1], &[0, 2], &[2]],
        [&[0, 4], &[], &[], &[4, 2], &[]],
        [&[2, 4], &[], &[], &[2, 4, 0], &[0]],
    ];
    for ([a, a_zero, laid_out, b, b_shape], (left, right)) in
        cases.into_iter().flat_map(|case| PAIRINGS.map(|types| (case, types)))
    {
        let (a, a_zero) = (levels(a, left, 1), levels(a_zero, left, 2));
        let (b, b_zero) = (levels(b, right, 3), levels(b_shape, right, 4));
        let exact =
            on("MatMul", &[&centred(&a, &a_zero, laid_out), &centred(&b, &b_zero, b_shape)]);
        assert_eq!(
            on("MatMulInteger", &[&a, &b, &a_zero, &b_zero]).run(),
            cast(&exact.run(), DType::I32)
        );
    }
}

#[test]
fn conv_integer_pads_with_the_zero_point() {
    let cases: [(&[usize], &[usize], i64); 5] = [
        (&[2, 3, 6, 5], &[4, 3, 3, 2], 1),
        (&[1, 4, 7], &[6, 2, 3], 2),
        (&[2, 5, 6, 5], &[5, 1, 3, 3], 5),
        (&[1, 2, 4, 5, 4], &[4, 1, 2, 2, 2], 2),
        (&[0, 2, 5], &[3, 2, 2], 1),
    ];
    for ((x, w, group), (left, right)) in
        cases.into_iter().flat_map(|case| PAIRINGS.map(|types| (case, types)))
    {
        let rank = x.len() - 2;
        let per_filter = [&w[..1], &vec![1; rank + 1]].concat();
        let (x_zero, w_zero) = (levels(&[], left, 2), levels(&w[..1], right, 4));
        let (x, w) = (levels(x, left, 1), levels(w, right, 3));
        let run = |case: Case| {
            let case = case.attr("group", group).attr("pads", vec![2i64; 2 * rank]);
            case.attr("strides", vec![2i64; rank]).attr("dilations", vec![2i64; rank]).run()
        };
        let exact =
            run(on("Conv", &[&centred(&x, &x_zero, &[]), &centred(&w, &w_zero, &per_filter)]));
        assert_eq!(run(on("ConvInteger", &[&x, &w, &x_zero, &w_zero])), cast(&exact, DType::I32));
    }
}

#[test]
fn qlinear_conv_has_a_bias_and_a_scale_for_each_filter() {
    let (x, w) = (tensor(&[1, 1, 2], [12u8, 110]), tensor(&[2, 1, 1], [1i8, -2]));
    let (one, w_scale) = (Tensor::scalar(1f32), Tensor::vector([0.5f32, 1.0]));
    let (x_zero, w_zero, y_zero) = (Tensor::scalar(10u8), Tensor::scalar(0i8), Tensor::scalar(1i8));
    let bias = Tensor::vector([3i32, 0]);
    let y =
        on("QLinearConv", &[&x, &one, &x_zero, &w, &w_scale, &w_zero, &one, &y_zero, &bias]).run();
    // 2.5 and 51.5 go to even before the zero point is added.
    assert_eq!(y, tensor(&[1, 2, 2], [3i8, 53, -3, -128]));
}

#[test]
fn qlinear_matmul_scales_rows_and_columns_of_integers_and_floats() {
    for dtype in [DType::I8, DType::F8E4M3FN] {
        let of = |shape: &[usize], values: &[f32]| cast(&tensor(shape, values.to_vec()), dtype);
        let (a, b) = (of(&[2, 1], &[3.0, 5.0]), of(&[1, 2], &[2.0, -4.0]));
        let (a_zero, b_zero) = (of(&[2], &[1.0, 2.0]), of(&[2], &[0.0, 0.0]));
        let (a_scale, b_scale) = (Tensor::vector([1f32, 2.0]), Tensor::vector([2f32, 1.0]));
        let (y_scale, y_zero) = (Tensor::scalar(4f32), of(&[], &[1.0]));
        let y =
            on("QLinearMatMul", &[&a, &a_scale, &a_zero, &b, &b_scale, &b_zero, &y_scale, &y_zero]);
        assert_eq!(y.run(), of(&[2, 2], &[3.0, -1.0, 7.0, -5.0]));
    }
}

#[test]
fn each_element_gets_the_parameters_of_its_axis_or_block() {
    let shape = [3, 5, 4];
    let x = op("Mul").input(noise(&shape, 1)).input(Tensor::scalar(40f32)).run();
    for (axis, block, dtype) in (0..3).flat_map(|axis| {
        [(0, DType::I8), (0, DType::I16), (3, DType::I8), (3, DType::I16)]
            .map(|(block, dtype)| (axis, block, dtype))
    }) {
        let mut sizes = shape;
        sizes[axis] = shape[axis].div_ceil(block.max(1));
        let given = if block == 0 { &sizes[axis..=axis] } else { &sizes };
        let count = given.iter().product::<usize>();
        let scale = tensor(given, (1..=count).map(|at| at as f32));
        let zero = cast(&tensor(given, 0..count as i32), dtype);
        let position = |at: usize| {
            let mut index = [at / 20, at / 4 % 5, at % 4];
            index[axis] /= block.max(1);
            let flat = (index[0] * sizes[1] + index[1]) * sizes[2] + index[2];
            (if block == 0 { index[axis] } else { flat }) as f32
        };
        let values = x.as_slice::<f32>().unwrap();
        let steps = |at: usize| (values[at] / (position(at) + 1.0)).round_ties_even();
        let run = |name, x: &Tensor| {
            on(name, &[x, &scale, &zero])
                .attr("axis", axis as i64 - 3)
                .attr("block_size", block as i64)
                .run()
        };
        let y = run("QuantizeLinear", &x);
        assert_eq!(y, cast(&tensor(&shape, (0..60).map(|at| steps(at) + position(at))), dtype));
        let back = (0..60).map(|at| steps(at) * (position(at) + 1.0) + 0.0);
        assert_eq!(run("DequantizeLinear", &y), tensor(&shape, back));
    }
}

#[test]
fn the_precision_decides_the_division() {
    let (x, scale) = (Tensor::scalar(2.5004f32), Tensor::scalar(1f32));
    let half = i64::from(DType::F16.code());
    assert_eq!(on("QuantizeLinear", &[&x, &scale]).run(), Tensor::scalar(3u8));
    assert_eq!(
        on("QuantizeLinear", &[&x, &scale]).attr("precision", half).run(),
        Tensor::scalar(2u8)
    );
    assert_eq!(on("QuantizeLinear", &[&x, &Tensor::scalar(f16::ONE)]).run(), Tensor::scalar(2u8));
}

#[test]
fn narrow_types_saturate_unless_told_not_to() {
    let (x, one) = (Tensor::vector([1e6f32, -1e6]), Tensor::scalar(1f32));
    for (dtype, saturate, expected) in [
        (DType::I2, true, [1.0, -2.0]),
        (DType::U4, true, [15.0, 0.0]),
        (DType::F6E2M3, false, [7.5, -7.5]),
        (DType::F6E3M2, true, [28.0, -28.0]),
        (DType::F8E5M2, true, [57344.0, -57344.0]),
        (DType::F8E5M2, false, [f32::INFINITY, f32::NEG_INFINITY]),
    ] {
        let case = on("QuantizeLinear", &[&x, &one]).attr("output_dtype", i64::from(dtype.code()));
        let y = case.attr("saturate", saturate).run();
        assert_eq!(on("DequantizeLinear", &[&y, &one]).run(), Tensor::vector(expected), "{dtype}");
    }
}

#[test]
fn dynamic_quantisation_takes_one_range_for_the_whole_tensor() {
    let run = |x| op("DynamicQuantizeLinear").input(x).outputs(3).run_all();
    let expected =
        [tensor(&[2, 2], [0u8, 55, 56, 255]), Tensor::scalar(2f32), Tensor::scalar(55u8)];
    assert_eq!(run(tensor(&[2, 2], [-110f32, 1.0, 2.0, 400.0])), expected);
    assert_eq!(run(tensor(&[0], [0f32; 0]))[1], Tensor::scalar(1f32));
    assert!(run(Tensor::vector([1.0, f32::NAN]))[1].item::<f32>().unwrap().is_nan());
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    let (x, bytes) = (noise(&[2, 3], 1), levels(&[2, 3], DType::U8, 1));
    let (square, pair) = (levels(&[3, 3], DType::U8, 1), levels(&[2], DType::U8, 1));
    let (signed, scale) = (Tensor::scalar(0i8), Tensor::scalar(1f32));
    for (case, cause) in [
        (on("QuantizeLinear", &[&x, &noise(&[2], 1)]), "needs [3]"),
        (on("QuantizeLinear", &[&x, &noise(&[2, 1], 1)]).attr("block_size", 2), "needs [2, 2]"),
        (on("QuantizeLinear", &[&x, &scale, &scale]), "cannot quantise to float32"),
        (on("DequantizeLinear", &[&bytes, &scale, &signed]), "expected uint8"),
        (on("DequantizeLinear", &[&bytes, &noise(&[3], 1), &pair]), "has shape [2]"),
        (on("MatMulInteger", &[&bytes, &bytes]), "inner sizes differ"),
        (on("MatMulInteger", &[&bytes, &square, &pair, &pair]), "expected one value or [1, 3]"),
        (on("MatMulInteger", &[&x, &square]), "found float32"),
        (on("ConvInteger", &[&bytes, &square]), "3 or more axes"),
        (
            on("IntegerLinear", &[&bytes, &Tensor::scalar(0i32)])
                .attr("inner", 3)
                .attr("columns", 2),
            "not a packed",
        ),
    ] {
        let message = case.error();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_packed_table_is_dequantised_only_where_it_is_read() {
    let lookup = |scales: Tensor| {
        op("GatherBlockQuantized")
            .attr("block_size", 16i64)
            .input(tensor(&[4096, 8], [0x9bu8; 4096 * 8]))
            .input(Tensor::vector([7i64]))
            .input(scales)
    };
    let scales = || tensor(&[4096, 1], [0.5f32; 4096]);
    assert_eq!(lookup(scales()).run(), tensor(&[1, 16], [1.5f32, 0.5].repeat(8)));
    assert!(lookup(scales()).run_within(4096).is_ok());

    let error = lookup(tensor(&[2048, 2], [0.5f32; 4096])).error();
    assert!(error.contains("the scales have shape [2048, 2], expected [4096, 1]"), "{error}");
}
