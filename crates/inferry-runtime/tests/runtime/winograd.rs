use inferry_tensor::Tensor;

use crate::support::{check_becomes, check_same_on, noise, prepare};

/// A convolution of `x` whose filters are scaled, followed by a residual and an activation.
fn block(x: &str, attributes: &str) -> String {
    format!(
        "x: {x}; k: const 64 64 3 3; c = Conv x k {attributes};
         m = Mul c 0.0625; s = Add m x; y = Relu s"
    )
}

fn is_transformed(text: &str) -> bool {
    prepare(text)
        .graph()
        .nodes
        .iter()
        .any(|node| &*node.op == "PackedConv" && node.input(4).is_some())
}

#[test]
fn filters_are_transformed_with_their_factors() {
    let first = block("n 64 h w", "pads=[1,1,1,1]");
    let last = block("1 19 21 64", r#"auto_pad="SAME_UPPER" channels_last=1"#);
    assert!(is_transformed(&first) && is_transformed(&last));
    check_becomes(&first, &["Transpose", "PackedConv", "Transpose"]);
    check_becomes(&last, &["PackedConv"]);
    let dilated = block("1 64 21 19", "pads=[2,1,2,1] dilations=[2,1]")
        .replace("Relu s", "LeakyRelu s alpha=1.5");
    assert!(is_transformed(&dilated));
    check_becomes(&dilated, &["Transpose", "PackedConv", "Transpose"]);
}

#[test]
fn other_convolutions_keep_one_form_of_their_filters() {
    for (x, weights, attributes) in [
        ("n 64 h w", "64 64 3 3", "strides=[1,2]"),
        ("n 64 h w", "64 32 3 3", "group=2"),
        ("n 64 h w", "64 64 1 9", ""),
        ("n 3 h w", "64 3 3 3", ""),
        ("1 64 3 3", "64 64 3 3", ""),
    ] {
        assert!(!is_transformed(&format!("x: {x}; k: const {weights}; y = Conv x k {attributes}")));
    }
}

#[test]
fn an_infinity_reaches_only_its_own_windows() {
    let shape = [1, 64, 20, 20];
    let mut values = noise(&shape, 1).as_slice::<f32>().unwrap().to_vec();
    values[4321] = f32::INFINITY;
    let x = Tensor::from_vec(shape, values).unwrap();
    check_same_on(&block("n 64 h w", "pads=[1,1,1,1]"), &[("x", x)]);
}
