//! A depthwise convolution takes in its pointwise neighbours.

use crate::support::{check_becomes, check_lacks, noise, prepare, run};

const EXPAND: &str = "x: n h w 3; e: const 18 3 1 1; eb: const 18;
    a = Conv x e eb channels_last=1; b = Clip a 0.0 0.5;";
const DEPTHWISE: &str = "k: const 18 1 3 3; kb: const 18;
    c = Conv b k kb group=18 pads=[1,1,1,1] channels_last=1; d = Tanh c;";
const PROJECT: &str = "p: const 3 18 1 1; pb: const 3; q = Conv d p pb channels_last=1;";

#[test]
fn an_inverted_residual_block_is_one_node() {
    let block = format!("{EXPAND} {DEPTHWISE} {PROJECT}");
    check_becomes(&format!("{block} s = Add q x; y = Relu s"), &["SeparableConv"]);
    check_becomes(&block.replace("group=18", "group=18 strides=[2,2]"), &["SeparableConv"]);
    check_becomes(&block.replace("group=18", "group=18 strides=[1,3]"), &["SeparableConv"]);
}

#[test]
fn either_neighbour_is_enough() {
    check_becomes(&format!("{EXPAND} {DEPTHWISE}"), &["SeparableConv"]);
    check_becomes(&format!("b: n h w 18; {DEPTHWISE} {PROJECT}"), &["SeparableConv"]);
    check_lacks(&format!("b: n h w 18; {DEPTHWISE}"), "SeparableConv");
}

#[test]
fn an_image_with_another_reader_is_kept() {
    let (before, after) = (["PackedConv", "SeparableConv"], ["SeparableConv", "PackedConv"]);
    check_becomes(&format!("{EXPAND} out b; {DEPTHWISE} {PROJECT}"), &before);
    check_becomes(&format!("{EXPAND} {DEPTHWISE} out d; {PROJECT}"), &after);
}

#[test]
fn other_convolutions_stay_apart() {
    for change in ["strides=[2,1]", "pads=[0,0,0,1]", "group=3"] {
        let sizes = if change == "group=3" { "3 6 1 1" } else { "3 18 1 1" };
        let project = PROJECT.replace("p pb", &format!("p pb {change}")).replace("3 18 1 1", sizes);
        check_lacks(&format!("b: n h w 18; {DEPTHWISE} {project}"), "SeparableConv");
    }
    let grouped = DEPTHWISE.replace("18 1 3", "18 2 3").replace("group=18", "group=9");
    check_lacks(&format!("{EXPAND} {grouped} {PROJECT}"), "SeparableConv");
    let with_residual = DEPTHWISE.replace("Tanh c", "Add c b");
    check_lacks(&format!("b: n h w 18; {with_residual} {PROJECT}"), "SeparableConv");
}

#[test]
fn an_input_with_other_channels_is_still_refused() {
    let model = prepare(&format!("{} {DEPTHWISE}", EXPAND.replace("w 3", "w z")));
    let error = run(&model, &[("x", noise(&[1, 9, 9, 4], 1))]).unwrap_err();
    assert!(error.to_string().contains("has 4 channels"), "{error}");
}
