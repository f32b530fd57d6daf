//! Runs that skip tokens against runs that compute them all.

use inferry_runtime::{Profile, RunOptions};
use inferry_tensor::Tensor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{check_same_on, noise, prepare, run};

/// Two encoder layers from `x0` to `x2`, whose attention adds `bias`, and then `ending`.
fn encoder(bias_dims: &str, ending: &str) -> String {
    let layers = (0..2).map(|layer| {
        let heads = [("q", "[0,2,1,3]"), ("k", "[0,2,3,1]"), ("v", "[0,2,1,3]")].map(|(name, perm)| {
            format!("w: const 8 8; p = MatMul x{layer} w; r = Reshape p [0,0,2,4]; {name} = Transpose r perm={perm};")
        });
        format!(
            "{} s = MatMul q k; l = Add s bias; p = Softmax l; m = MatMul p v; t = Transpose m perm=[0,2,1,3];
             a = Reshape t [0,0,8]; w: const 8 8; o = MatMul a w; sum = Add o x{layer}; gain: const 8;
             normed = LayerNormalization sum gain; x{} = Tanh normed;",
            heads.concat(),
            layer + 1
        )
    });
    format!("x0: b n 8; bias: {bias_dims}; weights: b n 1; {} {ending}", String::from_iter(layers))
}

const FIRST_TOKEN: &str = "y = Gather x2 0 axis=1";
const ENDINGS: [&str; 5] = [
    FIRST_TOKEN,
    "y = Slice x2 [-1] [99] [1]",
    "weighed = Mul x2 weights; y = ReduceSum weighed [1]",
    "y = ReduceSum x2 [1]",
    "out x1; y = Gather x2 -1 axis=1",
];

/// Right padding, left padding, holes, or nothing but padding.
fn sequence_mask(len: usize) -> impl Strategy<Value = Vec<bool>> {
    prop_oneof![
        (0..=len).prop_map(move |real| (0..len).map(|at| at < real).collect()),
        (0..=len).prop_map(move |pads| (0..len).map(|at| at >= pads).collect()),
        prop::collection::vec(any::<bool>(), len),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn skipping_tokens_changes_no_output(
        masks in (1..9usize).prop_flat_map(|len| prop::collection::vec(sequence_mask(len), 1..4)),
        masked in prop::sample::select(&[f32::MIN, f32::NEG_INFINITY, -1e9, -3.0][..]),
        (causal, by_position) in any::<(bool, bool)>(),
        ending in prop::sample::select(&ENDINGS[..]),
    ) {
        let (batch, len) = (masks.len(), masks[0].len());
        let (heads, queries) = (if by_position { 2 } else { 1 }, if causal || by_position { len } else { 1 });
        let offsets = noise(&[batch, heads, queries, len], 1);
        let bias = offsets.as_slice::<f32>().unwrap().iter().enumerate().map(|(at, &offset)| {
            let (key, query) = (at % len, at / len % queries);
            let open = masks[at / (len * queries * heads)][key] && (!causal || key <= query);
            (if open { 0.0 } else { masked }) + if by_position { offset } else { 0.0 }
        });
        let inputs = [
            ("x0", noise(&[batch, len, 8], 2)),
            ("bias", Tensor::from_vec(offsets.shape(), bias.collect()).unwrap()),
            ("weights", Tensor::from_vec([batch, len, 1], masks.concat().into_iter().map(f32::from).collect()).unwrap()),
        ];
        check_same_on(&encoder(&format!("b {heads} {} n", if causal || by_position { "n" } else { "1" }), ending), &inputs);
    }
}

/// The 8 x 8 products, counted by token, that a sequence of 10 tokens with 3 real ones takes.
fn token_products(ending: &str) -> u64 {
    let real = |open: f32, masked: f32| Tensor::vector([vec![open; 3], vec![masked; 7]].concat());
    let inputs = [
        ("x0", noise(&[1, 10, 8], 0)),
        ("bias", real(0.0, -10000.0).reshape([1, 1, 1, 10]).unwrap()),
        ("weights", real(1.0, 0.0).reshape([1, 10, 1]).unwrap()),
    ];
    let options = RunOptions { profile: Some(Profile::default()), ..RunOptions::default() };
    prepare(&encoder("b 1 1 n", ending)).run(inputs, &options).unwrap();
    let entries = options.profile.unwrap().entries();
    entries
        .iter()
        .filter(|entry| entry.op.starts_with("Linear"))
        .map(|entry| entry.flops / (2 * 8 * 8))
        .sum()
}

#[test]
fn only_tokens_that_are_read_are_computed() {
    assert_eq!(token_products(FIRST_TOKEN), 4 * 3 + 2 * 3 + 2);
    assert_eq!(token_products(ENDINGS[2]), 2 * 4 * 3);
    // Every position is exposed, so only the keys and values of padding are spared.
    assert_eq!(token_products("y = Neg x2"), 2 * (2 * 10 + 2 * 3));
}

#[test]
fn a_concat_of_unequal_ranks_reports_its_own_error() {
    let model = prepare(&encoder("b 1 1 n", "c = Concat x2 gain axis=2; y = Gather c 0 axis=1"));
    let inputs = [("x0", noise(&[2, 5, 8], 0)), ("bias", noise(&[2, 1, 1, 5], 1))];
    let message = run(&model, &inputs).unwrap_err().to_string();
    assert!(message.contains("shapes [2, 5, 8] and [8] cannot be joined"), "{message}");
}
