//! The layout pass keeps the results, and leaves transposes only at a network's edges.

use crate::support::{check_lacks, prepare};

/// The transposes that are left of a convolution, then `middle` from `a` to `m`, then another.
#[track_caller]
fn transposes(middle: &str, channels: usize) -> usize {
    let text = format!(
        "x: n 3 6 5; w: const 4 3 3 3; a = Conv x w pads=[1,1,1,1]; {middle};
         v: const 2 {channels} 1 1; y = Conv m v"
    );
    check_lacks(&text, "Conv");
    prepare(&text).op_counts()["Transpose"]
}

#[test]
fn ops_between_convolutions_follow_their_layout() {
    for (middle, channels) in [
        ("slope: const 4 1 1; m = PRelu a slope", 4),
        ("row: const 5; e = Exp a; m = Max e row", 4),
        ("e = Exp a; m = Concat a e axis=1", 8),
        ("m = Split a [4] axis=1", 4),
        ("m = Pad a [0,0,1,0,0,1,0,2]", 5),
        ("m = Slice a [1,0] [3,4] [1,-1]", 2),
        ("m = MaxPool a kernel_shape=[2,3]", 4),
        ("m = DepthToSpace a blocksize=2", 1),
        ("g = GlobalAveragePool a; s = Sigmoid g; m = Mul a s", 4),
        ("g = ReduceMean a [1]; m = Sub a g", 4),
    ] {
        assert_eq!(transposes(middle, channels), 2, "{middle}");
    }
}

#[test]
fn an_op_that_minds_the_layout_gets_its_own() {
    assert_eq!(transposes("m = Softmax a axis=2", 4), 4);
    assert_eq!(transposes("r = ReduceSum a [2] keepdims=0; m = Unsqueeze r [3]", 4), 4);
}

#[test]
fn a_model_that_comes_with_its_channels_last_needs_no_transpose() {
    let text =
        "x: n 6 5 3; t = Transpose x perm=[0,3,1,2]; w: const 4 3 3 3; c = Conv t w; e = Exp c;
        y = ReduceMean e [2,3] keepdims=0";
    check_lacks(text, "Transpose");
}

#[test]
fn groups_of_many_channels_are_normalised_with_their_channels_last() {
    for (norm, weights) in [
        ("InstanceNormalization far g b", 18),
        ("GroupNormalization far g b num_groups=3", 18),
        ("GroupNormalization far g b num_groups=2 per_group=1", 2),
    ] {
        let text = format!(
            "x: n 2 13 side; w: const 18 2 1 1; a = Conv x w; far = Add a 3.0; g: const {weights};
             b: const {weights}; m = {norm}; v: const 2 18 1 1; y = Conv m v"
        );
        check_lacks(&text, "Conv");
        assert_eq!(prepare(&text).op_counts()["Transpose"], 2, "{norm}");
    }
}
