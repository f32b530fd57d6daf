use inferry_tensor::Tensor;

use crate::support::{check_same_on, noise, optimized_ops, prepare, run};

const FIRST: &str = "x: n 4 h w; k: const 4 4 3 3; c = Conv x k pads=[1,1,1,1];";
const LAST: &str =
    "x: n h w 4; k: const 4 4 3 3; c = Conv x k auto_pad=\"SAME_UPPER\" channels_last=1;";
const STATISTICS: &str = "g: const 4; b: const 4; m: const 4; r: const 4; v = Mul r r;";

/// Leaves out the transposes at the edges, which are the layout pass's business.
#[track_caller]
fn check_becomes(text: &str, ops: &[&str]) {
    assert_eq!(Vec::from_iter(optimized_ops(text).iter().filter(|op| *op != "Transpose")), ops);
}

#[test]
fn constant_weights_are_packed() {
    check_becomes(FIRST, &["PackedConv"]);
    check_becomes(LAST, &["PackedConv"]);
    check_becomes(
        "x: n 6 9; k: const 4 3 2; y = Conv x k group=0 kernel_shape=[2]",
        &["PackedConv"],
    );
    check_becomes(&FIRST.replace("const ", ""), &["Conv"]);
}

#[test]
fn weights_that_contradict_the_node_are_still_refused() {
    for wrong in ["kernel_shape=[2]", "group=2", "group=3", "group=-1"] {
        let model = prepare(&format!("x: 1 3 9; k: const 4 3 3; y = Conv x k {wrong}"));
        assert!(run(&model, &[("x", noise(&[1, 3, 9], 1))]).is_err(), "{wrong}");
    }
}

#[test]
fn arithmetic_on_channels_is_absorbed() {
    let chain = "a = Sub c t; m = Mul t a; y = Add m t";
    check_becomes(&format!("{FIRST} t: const 4 1 1; {chain}"), &["PackedConv"]);
    check_becomes(&format!("{LAST} t: const 4; {chain}"), &["PackedConv"]);
    check_becomes(&format!("{LAST} y = Mul c 0.5"), &["PackedConv"]);
    check_becomes(&format!("{LAST} t: const 4; y = Sub t c"), &["PackedConv", "Sub"]);
    let cube = "x: 1 4 4 4; k: const 4 4 1 1; c = Conv x k;";
    for shape in ["4", "4 1", "4 1 1 1", "1 1 4 1 1"] {
        check_becomes(&format!("{cube} t: const {shape}; y = Add c t"), &["PackedConv", "Add"]);
    }
}

#[test]
fn each_kind_of_filter_is_scaled() {
    for (weights, group) in [("38 2", 2), ("4 1", 4), ("12 1", 4), ("20 4", 1)] {
        let filters = weights.split(' ').next().unwrap();
        let text = format!(
            "x: n 4 7; k: const {weights} 3; b: const {filters}; c = Conv x k b group={group};
             t: const {filters} 1; y = Mul c t"
        );
        check_becomes(&text, &["PackedConv"]);
    }
}

#[test]
fn an_infinite_factor_stays_outside() {
    let text = format!("{LAST} y = Mul c inf");
    check_becomes(&text, &["PackedConv", "Mul"]);
    check_same_on(&text, &[("x", Tensor::from_vec([1, 1, 1, 4], vec![1f32; 4]).unwrap())]);
}

#[test]
fn batch_normalization_is_absorbed() {
    let norm = "y = BatchNormalization c g b m v epsilon=0.1";
    let kept = &["PackedConv", "BatchNormalization"];
    check_becomes(&format!("{FIRST} {STATISTICS} {norm}"), &["PackedConv"]);
    check_becomes(&format!("{LAST} {STATISTICS} {norm} channels_last=1"), &["PackedConv"]);
    check_becomes(&format!("{FIRST} {STATISTICS} {norm} training_mode=1"), kept);
    check_becomes(&format!("{} {STATISTICS} {norm}", LAST.replace("n h", "n 4")), kept);
    check_becomes(&format!("{FIRST} out c; {STATISTICS} {norm}"), kept);
    check_becomes(&format!("{FIRST} {STATISTICS} {norm}").replace("m: const", "m:"), kept);
}

#[test]
fn residual_and_activation_are_absorbed_in_their_order() {
    for conv in [FIRST, LAST] {
        check_becomes(&format!("{conv} s = Add x c; y = Relu s"), &["PackedConv"]);
        check_becomes(&format!("{conv} y = Clip c 0.0 0.5"), &["PackedConv"]);
        check_becomes(&format!("{conv} r = Relu c; y = Add r x"), &["PackedConv", "Add"]);
        check_becomes(&format!("{conv} r = Relu c; y = Add r 0.5"), &["PackedConv", "Add"]);
        check_becomes(&format!("{conv} s = Add c x; y = Mul s 0.5"), &["PackedConv", "Mul"]);
    }
    check_becomes(&format!("{FIRST} z: n 4 1 1; y = Add c z"), &["PackedConv", "Add"]);
}

#[test]
fn strided_branches_are_seen_to_have_one_shape() {
    let text = "x: n 4 h w; k: const 6 4 3 3; p: const 6 4 1 1;
        a = Conv x k pads=[1,1,1,1] strides=[2,2]; b = Conv x p strides=[2,2]; y = Add a b";
    check_becomes(text, &["PackedConv", "PackedConv"]);
}

#[test]
fn a_narrow_pointwise_convolution_reads_the_parts_of_a_concat() {
    let text = |filters: usize, size: usize| {
        format!(
            "x: n 5 7 4; e = Exp x; j = Concat x e x axis=-1; b: const {filters};
             k: const {filters} 12 {size} {size}; c = Conv j k b channels_last=1; y = Relu c"
        )
    };
    check_becomes(&text(3, 1), &["Exp", "PackedConv", "PackedConv", "PackedConv"]);
    check_becomes(&text(5, 1), &["Exp", "Concat", "PackedConv"]);
    check_becomes(&text(3, 3), &["Exp", "Concat", "PackedConv"]);
}
