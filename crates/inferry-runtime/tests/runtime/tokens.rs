//! Runs that skip tokens against runs that compute them all.

use inferry_runtime::{Profile, RunOptions};
use inferry_tensor::Tensor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{check_same_on, noise, prepare, run};

/// How a layer makes its queries and keys.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Positions {
    Absent,
    /// Rotary embeddings as PyTorch exports them, and one head of keys for two of queries.
    Rotary,
}

/// Two encoder layers from `x0` to `x2`, whose attention adds `bias`.
pub(crate) fn layers(positions: Positions) -> String {
    let head = |name: &str, layer| {
        let project = |width| {
            format!(
                "w: const 8 {width}; p = MatMul x{layer} w; r = Reshape p [0,0,-1,4];
            {name} = Transpose r perm=[0,2,1,3];"
            )
        };
        let rotate = format!("low = Slice {name} [0] [2] [3]; high = Slice {name} [2] [4] [3]; high = Neg high;
            turned = Concat high low axis=3; a = Mul {name} cos; b = Mul turned sin; {name} = Add a b;");
        let repeat = format!(
            "u = Unsqueeze {name} [2]; e = Expand u [1,1,2,1,1]; {name} = Reshape e [0,2,-1,4];"
        );
        match (positions, name) {
            (Positions::Absent, _) => project(8),
            (_, "q") => project(8) + &rotate,
            (_, "k") => project(4) + &rotate + &repeat,
            _ => project(4) + &repeat,
        }
    };
    let layer = |layer| {
        format!(
            "{} k = Transpose k perm=[0,1,3,2]; s = MatMul q k; l = Add s bias; p = Softmax l; m = MatMul p v;
             t = Transpose m perm=[0,2,1,3]; a = Reshape t [0,0,8]; w: const 8 8; o = MatMul a w;
             sum = Add o x{layer}; gain: const 8; x{} = LayerNormalization sum gain;",
            ["q", "k", "v"].map(|name| head(name, layer)).concat(),
            layer + 1
        )
    };
    let angles = "shape = Shape x0; n = Gather shape 1; steps = Range 0 n 1; steps = Cast steps to=float32;
        steps = Unsqueeze steps [1]; rates: const 4; angles = Mul steps rates; cos = Cos angles; sin = Sin angles;";
    format!("{angles} {} {}", layer(0), layer(1))
}

fn encoder_with(positions: Positions, bias_dims: &str, ending: &str) -> String {
    format!(
        "x: b n 8; bias: {bias_dims}; weights: b n 1; gain: const 8; x0 = LayerNormalization x gain; {} {ending}",
        layers(positions)
    )
}

fn encoder(bias_dims: &str, ending: &str) -> String {
    encoder_with(Positions::Absent, bias_dims, ending)
}

const FIRST_TOKEN: &str = "y = Gather x2 0 axis=1";
const ENDINGS: [&str; 5] = [
    FIRST_TOKEN,
    "y = Slice x2 [-1] [99] [1]",
    "weighed = Mul x2 weights; y = ReduceSum weighed [1]",
    "half = Mul x2 0.5; y = ReduceSum half [1]",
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
        masked in prop::sample::select(&[f32::MIN, f32::NEG_INFINITY, -1e9, -1e4, -3.0][..]),
        (causal, by_position) in any::<(bool, bool)>(),
        positions in prop::sample::select(&[Positions::Absent, Positions::Rotary][..]),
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
            ("x", noise(&[batch, len, 8], 2)),
            ("bias", Tensor::from_vec(offsets.shape(), bias.collect()).unwrap()),
            ("weights", Tensor::from_vec([batch, len, 1], masks.concat().into_iter().map(f32::from).collect()).unwrap()),
        ];
        check_same_on(&encoder_with(positions, &format!("b {heads} {} n", if causal || by_position { "n" } else { "1" }), ending), &inputs);
    }
}

/// The 8 x 8 products, counted by token, that a sequence of 10 tokens with 3 real ones takes.
fn token_products(text: &str, masked: f32) -> u64 {
    let real = |open: f32, masked: f32| Tensor::vector([vec![open; 3], vec![masked; 7]].concat());
    let inputs = [
        ("x", noise(&[1, 10, 8], 0)),
        ("bias", real(0.0, masked).reshape([1, 1, 1, 10]).unwrap()),
        ("weights", real(1.0, 0.0).reshape([1, 10, 1]).unwrap()),
    ];
    let options = RunOptions { profile: Some(Profile::default()), ..RunOptions::default() };
    prepare(text).run(inputs, &options).unwrap();
    let entries = options.profile.unwrap().entries();
    entries
        .iter()
        .filter(|entry| entry.op.starts_with("Linear"))
        .map(|entry| entry.flops / (2 * 8 * 8))
        .sum()
}

#[test]
fn only_tokens_that_are_read_are_computed() {
    let token_products = |ending| token_products(&encoder("b 1 1 n", ending), -10000.0);
    assert_eq!(token_products(FIRST_TOKEN), 4 * 3 + 2 * 3 + 2);
    assert_eq!(token_products(ENDINGS[2]), 2 * 4 * 3);
    // Every position is exposed, so only the keys and values of padding are spared.
    assert_eq!(token_products("y = Neg x2"), 2 * (2 * 10 + 2 * 3));
}

#[test]
fn rotary_embeddings_and_shared_keys_skip_tokens_too() {
    let text = encoder_with(Positions::Rotary, "b 1 1 n", ENDINGS[2]);
    assert_eq!(token_products(&text, f32::MIN), 2 * 3 * 3);
}

#[test]
fn a_finite_mask_hides_nothing_from_large_scores() {
    let plain = encoder("b 1 1 n", FIRST_TOKEN);
    let large = plain.replace(
        "x0 = LayerNormalization x gain",
        "gain = Mul gain 300.0; x0 = LayerNormalization x gain",
    );
    let unnormalised = plain.replace("x0 = LayerNormalization x gain", "x0 = Identity x");
    assert!(token_products(&large, -10000.0) > token_products(&large, f32::MIN));

    let bias = Tensor::from_vec([1, 1, 1, 6], vec![0f32, 0.0, 0.0, -1e4, -1e4, -1e4]).unwrap();
    for text in [plain, large, unnormalised] {
        for padding in [1.0, -9999.0, 1e6, f32::INFINITY, f32::NAN] {
            let mut x = noise(&[1, 6, 8], 3).as_slice::<f32>().unwrap().to_vec();
            x[24..].iter_mut().for_each(|value| *value *= padding);
            check_same_on(
                &text,
                &[("x", Tensor::from_vec([1, 6, 8], x).unwrap()), ("bias", bias.clone())],
            );
        }
    }
}

#[test]
fn a_concat_of_unequal_ranks_reports_its_own_error() {
    let model = prepare(&encoder("b 1 1 n", "c = Concat x2 gain axis=2; y = Gather c 0 axis=1"));
    let inputs = [("x", noise(&[2, 5, 8], 0)), ("bias", noise(&[2, 1, 1, 5], 1))];
    let message = run(&model, &inputs).unwrap_err().to_string();
    assert!(message.contains("shapes [2, 5, 8] and [8] cannot be joined"), "{message}");
}

/// Two layers of the op Attention, with one head of keys for two of queries.
fn banded_encoder(attributes: &str, ending: &str) -> String {
    let head = |name, layer, width| {
        format!(
            "w: const 8 {width}; p = MatMul x{layer} w; r = Reshape p [0,0,-1,4]; {name} = Transpose r perm=[0,2,1,3];"
        )
    };
    let layer = |layer| {
        format!(
            "{} m = Attention q k v mask {attributes}; t = Transpose m perm=[0,2,1,3]; a = Reshape t [0,0,8];
             sum = Add a x{layer}; x{} = LayerNormalization sum gain;",
            [("q", 8), ("k", 4), ("v", 4)].map(|(name, width)| head(name, layer, width)).concat(),
            layer + 1
        )
    };
    let inputs = "x: b n 8; mask: bool b 1 1 n; weights: b n 1; gain: const 8; x0 = LayerNormalization x gain;";
    format!("{inputs} {} {} {ending}", layer(0), layer(1))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn windows_keep_their_positions_when_tokens_are_skipped(
        masks in (1..12usize).prop_flat_map(|len| prop::collection::vec(sequence_mask(len), 1..4)),
        (causal, left, right) in (0..2, -1..3, -1..3),
        ending in prop::sample::select(&ENDINGS[..]),
    ) {
        let (batch, len) = (masks.len(), masks[0].len());
        let inputs = [
            ("x", noise(&[batch, len, 8], 2)),
            ("mask", Tensor::from_vec([batch, 1, 1, len], masks.concat()).unwrap()),
            ("weights", Tensor::from_vec([batch, len, 1], masks.concat().into_iter().map(f32::from).collect()).unwrap()),
        ];
        let text = banded_encoder(&format!("is_causal={causal} left_window_size={left} right_window_size={right}"), ending);
        prop_assert!(!prepare(&text).op_counts().contains_key("Attention"));
        check_same_on(&text, &inputs);
    }
}
