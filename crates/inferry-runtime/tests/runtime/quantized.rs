//! The rewrites of quantised graphs.

use inferry_tensor::Tensor;

use crate::support::{check_becomes, check_lacks, check_same_on, optimized_ops, prepare};

/// A quantised input `q` with scale `s` and zero point `z`, and 8-bit weights `w`.
const START: &str = "x: batch n 12; q,s,z = DynamicQuantizeLinear x; ws: const 20;
    real: const 12 20; signed = Cast 3 to=int8; w = QuantizeLinear real 0.01 signed;";

const PRODUCT: &str = "i = MatMulInteger q w z signed; f = Cast i to=float32;";

#[test]
fn a_dynamic_product_takes_its_scale_bias_residual_and_activation() {
    let text = format!(
        "{START} r: batch n 20; b: const 20; {PRODUCT} k = Mul s ws; p = Mul f k;
         biased = Add b p; sum = Add biased r; y = Relu sum"
    );
    check_becomes(&text, &["DynamicQuantizeLinear", "Mul", "QuantizedLinear"]);
    assert!(prepare(&text).mixes_rows());
}

#[test]
fn a_shared_input_is_quantised_once() {
    let text = format!(
        "{START} {PRODUCT} y = Mul s f; out y; q2,s2,z2 = DynamicQuantizeLinear x;
         j = MatMulInteger q2 w z2; g = Cast j to=float32; y2 = Mul g s2"
    );
    check_becomes(&text, &["DynamicQuantizeLinear", "QuantizedLinear", "QuantizedLinear"]);
}

#[test]
fn other_scalings_stay_outside_the_product() {
    for rest in [
        "k: n 1; y = Mul f k",
        "k: const 1 1 1 20; y = Mul f k",
        "out i; y = Mul f s",
        "out f; y = Mul f s",
        "y = Add f s",
        "d = Cast i to=float64; k = Cast s to=float64; y = Mul d k",
    ] {
        check_lacks(&format!("{START} {PRODUCT} {rest}"), "QuantizedLinear");
    }
    check_becomes(
        &format!("{START} i = MatMulInteger q w z"),
        &["DynamicQuantizeLinear", "IntegerLinear"],
    );
}

#[test]
fn weights_that_change_or_come_in_stacks_are_not_packed() {
    for rest in [
        "v: int8 12 20; i = MatMulInteger q v z",
        "zero: int8 20; i = MatMulInteger q w z zero",
        "v = Reshape w [1,12,20]; i = MatMulInteger q v z",
    ] {
        check_lacks(&format!("{START} {rest}"), "IntegerLinear");
    }
}

#[test]
fn qlinear_matmul_is_packed_if_its_scales_are_constant() {
    let text = |scale| format!("{START} y = QLinearMatMul q {scale} z w ws signed 30.5 signed");
    check_becomes(&text("0.25"), &["DynamicQuantizeLinear", "QuantizedLinear"]);
    check_lacks(&text("s"), "QuantizedLinear");
}

#[test]
fn integer_filters_are_packed_at_load() {
    for (filters, group) in [("6 4 3", 1), ("6 2 3", 2), ("4 1 3", 4)] {
        for (op, inputs) in
            [("ConvInteger", "q w z zero"), ("QLinearConv", "q s z w 0.01 zero 0.02 z")]
        {
            let text = format!(
                "x: batch 4 9; q,s,z = DynamicQuantizeLinear x; real: const {filters};
                 zero = Cast 3 to=int8; w = QuantizeLinear real 0.01 zero;
                 y = {op} {inputs} group={group} pads=[1,2]"
            );
            check_becomes(&text, &["DynamicQuantizeLinear", "Transpose", op, "Transpose"]);
            assert!(prepare(&text).graph().nodes[2].attrs.get("packed_shape").is_some());
        }
    }
}

#[test]
fn only_the_gathered_rows_of_a_table_are_dequantised() {
    let ids = Tensor::from_vec([2, 2], vec![4i64, 0, -2, 4]).unwrap();
    let graph = |scales: &str, layout: &str, rest: &str| {
        format!(
            "ids: int64 batch n; real: const 5 6; levels = QuantizeLinear real 0.005;
             s: const {scales}; z = QuantizeLinear s 0.1;
             table = DequantizeLinear levels s z {layout}; {rest}"
        )
    };
    let lookup = "y = Gather table ids";
    let shared = &["Gather", "DequantizeLinear"][..];
    let own = &["Gather", "Gather", "Gather", "DequantizeLinear"][..];
    for (text, ops) in [
        (graph("", "", lookup), shared),
        (graph("6", "axis=1", lookup), shared),
        (graph("5", "axis=0", lookup), own),
        (graph("5 2", "axis=1 block_size=4", lookup), own),
        (graph("3 6", "axis=0 block_size=2", lookup), &["Gather"]),
        (graph("", "", "y = Gather table ids axis=1"), &["Gather"]),
        (graph("", "", "out table; y = Gather table ids"), &["Gather"]),
    ] {
        check_becomes(&text, ops);
        check_same_on(&text, &[("ids", ids.clone())]);
    }
}

/// `a` is `x` and `w` is a constant of shape `weights`, each rounded to levels and back. Their scales
/// are powers of two, so that float sums are exact and round to the same levels as integer ones.
fn qdq(x: &str, weights: &str, scales: &str, axis: usize) -> String {
    format!(
        "x: {x}; z = Cast 120 to=uint8; q = QuantizeLinear x 0.03125 z;
         a = DequantizeLinear q 0.03125 z; real: const {weights}; noise: const {scales};
         sign = Sign noise; steps = Add sign 3.0; s = Div steps 128.0;
         wz = Cast steps to=int8; wq = QuantizeLinear real s wz axis={axis};
         w = DequantizeLinear wq s wz axis={axis};"
    )
}

#[test]
fn products_of_dequantised_tensors_are_summed_as_integers() {
    for (start, product) in [
        (qdq("batch n 12", "12 20", "", 1), "p = MatMul a w"),
        (qdq("batch n 12", "12 20", "20", 1), "p = MatMul a w"),
        (qdq("n 12", "20 12", "20", 0), "p = Gemm a w transB=1 alpha=0.5"),
        (qdq("n 12", "12 20", "20", 1), "p = Gemm a w steps"),
    ] {
        for rest in ["y = Relu p", "r = Relu p; y = QuantizeLinear r 0.125 z"] {
            check_becomes(
                &format!("{start} {product}; {rest}"),
                &["QuantizeLinear", "QuantizedLinear"],
            );
        }
    }
}

#[test]
fn convolutions_of_dequantised_tensors_are_summed_as_integers() {
    for (weights, attributes) in [
        ("6 6 3 3", "pads=[1,1,1,1]"),
        ("6 3 3 1", "pads=[2,0,2,0] group=2 dilations=[2,1]"),
        ("6 6 1 1", ""),
    ] {
        let text = format!(
            "{} c = Conv a w steps {attributes}; r = Relu c; q2 = QuantizeLinear r 0.125 z;
             b = DequantizeLinear q2 0.125 z; d = Conv b w {attributes}; sum = Add d b;
             y = QuantizeLinear sum 0.5 z",
            qdq("n 6 5 9", weights, "6", 0)
        );
        let fused = ["QuantizedConv", "DequantizeLinear", "QuantizedConv"];
        check_becomes(
            &text,
            &[&["QuantizeLinear", "Transpose"], &fused[..], &["Transpose"]].concat(),
        );
    }
}

#[test]
fn scales_along_the_summed_axis_keep_a_product_in_floats() {
    check_lacks(&format!("{} y = MatMul a w", qdq("n 12", "12 12", "12", 0)), "QuantizedLinear");
    check_lacks(&format!("{} y = Conv a w", qdq("n 4 9", "4 4 3", "4", 1)), "QuantizedConv");
    let text = format!("{} y = Gemm a w transB=1", qdq("n 12", "12 12", "12", 1));
    check_lacks(&text, "QuantizedLinear");
}

#[test]
fn a_depthwise_convolution_is_summed_as_integers() {
    let text = format!(
        "{} c = Conv a w steps group=90 pads=[1,1,1,1]; y = QuantizeLinear c 0.125 z",
        qdq("n 90 5 9", "90 1 3 3", "90", 0)
    );
    check_becomes(&text, &["QuantizeLinear", "Transpose", "QuantizedConv", "Transpose"]);
}

#[test]
fn large_integer_convolutions_keep_their_sums() {
    let text = format!("{} y = Conv a w pads=[1,1,1,1]", qdq("1 32 15 16", "20 32 3 3", "", 0));
    check_becomes(&text, &["QuantizeLinear", "Transpose", "QuantizedConv", "Transpose"]);
}

/// `q` is `x` in levels of `dtype`, and `a` the numbers that they stand for.
fn levels(dtype: &str) -> String {
    format!(
        "x: n 35 6 7; z = Cast 100 to={dtype}; q = QuantizeLinear x 0.01 z; a = DequantizeLinear q 0.01 z;"
    )
}

#[test]
fn elementwise_ops_read_and_write_levels() {
    for dtype in ["uint8", "int8"] {
        let start = format!(
            "{} g: 35 1 1; gq = QuantizeLinear g 0.02; b = DequantizeLinear gq 0.02;",
            levels(dtype)
        );
        for rest in
            ["y = Mul a b", "s = Add a x; m = Mul s b; r = Relu m; y = QuantizeLinear r 0.03 z"]
        {
            check_becomes(
                &format!("{start} {rest}"),
                &["QuantizeLinear", "QuantizeLinear", "QuantizedChain"],
            );
        }
    }
    let shared = format!("{} s = Add a a; out s; y = QuantizeLinear s 0.03 z", levels("uint8"));
    check_becomes(&shared, &["QuantizeLinear", "QuantizedChain", "QuantizeLinear"]);
}

#[test]
fn levels_are_pooled_and_moved_as_they_are() {
    const POOL: &str = "p = MaxPool a kernel_shape=[3,2] pads=[1,1,1,0];";
    for start in [levels("uint8"), levels("int8")] {
        for middle in [POOL, "p = Flatten a;", "p = Identity a;"] {
            check_lacks(
                &format!("{start} {middle} y = QuantizeLinear p 0.01 z"),
                "DequantizeLinear",
            );
        }
    }
    // A negative scale reverses the order, and another scale has other levels.
    for (before, after) in [("-0.01", "-0.01"), ("0.01", "0.02")] {
        let text = format!(
            "{} {POOL} y = QuantizeLinear p {after} z",
            levels("uint8").replace("0.01", before)
        );
        assert!(optimized_ops(&text).contains(&"DequantizeLinear".to_string()));
    }
}
