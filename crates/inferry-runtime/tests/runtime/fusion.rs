use inferry_runtime::Engine;
use inferry_tensor::Tensor;

use crate::support::{check_becomes, check_lacks, check_same_on, graph, noise, prepare, run};

const LAYER_NORM: &str = "x: n 8 8; gain: const 8; bias: const 8;
    mean = ReduceMean x [-1]; centered = Sub x mean; square = Pow centered 2.0; variance = ReduceMean square [2];
    padded = Add variance 0.001; root = Sqrt padded; normed = Div centered root;
    scaled = Mul gain normed; y = Add scaled bias";

#[test]
fn layer_norm() {
    check_becomes(LAYER_NORM, &["LayerNormalization"]);
    check_becomes(
        &LAYER_NORM.replace("Pow centered 2.0", "Mul centered centered"),
        &["LayerNormalization"],
    );
    for (right, wrong) in [
        ("x [-1]", "x [1]"),
        ("square [2]", "square [1]"),
        ("2.0", "4.0"),
        ("Div centered", "Div x"),
        ("gain: const 8", "gain: const 8 1"),
    ] {
        check_lacks(&LAYER_NORM.replace(right, wrong), "LayerNormalization");
    }
    check_becomes(
        &LAYER_NORM.replace("bias: const 8", "bias: const 8 1"),
        &["LayerNormalization", "Add"],
    );
}

#[test]
fn rms_norm() {
    let text = "x: n 8; gain: const 8; square = Pow x 2.0; mean = ReduceMean square [-1]; padded = Add mean 0.001;
        root = Sqrt padded; inverse = Div 1.0 root; normed = Mul x inverse; y = Mul gain normed";
    check_becomes(text, &["RMSNormalization"]);
    check_lacks(&text.replace("Div 1.0", "Div 2.0"), "RMSNormalization");
}

#[test]
fn gelu_with_its_factors_in_any_order() {
    let gate = "x: n 5; t = Div x 1.4142135; e = Erf t; gate = Add e 1.0;";
    for product in [
        "p = Mul x gate; y = Mul p 0.5",
        "h = Mul x 0.5; y = Mul h gate",
        "h = Mul 0.5 gate; y = Mul x h",
    ] {
        let text = format!("{gate} {product}");
        check_becomes(&text, &["Gelu"]);
        for (right, wrong) in
            [("1.4142135", "1.41"), ("1.0", "1.5"), ("0.5", "0.4"), ("Erf", "Tanh")]
        {
            check_lacks(&text.replace(right, wrong), "Gelu");
        }
    }
}

#[test]
fn gelu_by_tanh() {
    let text = "x: n 5; h = Mul x 0.5; cube = Pow x 3.0; c = Mul cube 0.044715; s = Add x c; t = Mul s 0.7978846;
        curve = Tanh t; gate = Add curve 1.0; y = Mul h gate";
    check_becomes(text, &["Gelu"]);
    check_lacks(&text.replace("3.0", "2.0"), "Gelu");
}

#[test]
fn gelu_by_erfc() {
    for argument in [
        "m = Neg x; t = Mul m 0.70710678",
        "t = Div x -1.4142135",
        "m = Mul x 0.70710678; t = Neg m",
    ] {
        let text = format!("h = Mul 0.5 x; {argument}; gate = Erfc t; y = Mul h gate");
        check_becomes(&format!("x: n 5; {text}"), &["Gelu"]);
        check_becomes(&format!("{PRODUCT} {}", text.replace(" x", " p")), &["Linear"]);
        check_lacks(&format!("x: n 5; {}", text.replace("Neg", "Abs").replace('-', "")), "Gelu");
        check_lacks(&format!("x: n 5; z: n 5; {}", text.replace("0.5 x", "0.5 z")), "Gelu");
    }
}

#[test]
fn hard_swish() {
    let clip = "s = Add x 3.0; c = Clip s 0.0 6.0;";
    for text in [
        "gate = HardSigmoid x alpha=0.16666667 beta=0.5; y = Mul gate x".to_owned(),
        format!("{clip} m = Mul x c; y = Div m 6.0"),
        format!("{clip} m = Mul c 0.16666667; y = Mul x m"),
        format!("{clip} m = Div x 6.0; y = Mul c m"),
    ] {
        let source = "v: n 9; z: n 9; x = Mul v 5.0;";
        check_becomes(&format!("x: n 9; {text}"), &["HardSwish"]);
        check_becomes(&format!("{source} {text}"), &["Chain"]);
        check_becomes(&format!("{PRODUCT} {}", text.replace(" x", " p")), &["Linear"]);
        for (right, wrong) in [
            ("0.16666667", "0.2"),
            ("0.5", "0.4"),
            ("3.0", "2.0"),
            ("0.0 6.0", "0.0 5.0"),
            ("Add x", "Add z"),
            ("Sigmoid x", "Sigmoid z"),
        ] {
            if text.contains(right) {
                check_lacks(
                    &format!("x: n 9; z: n 9; {}", text.replace(right, wrong)),
                    "HardSwish",
                );
            }
        }
    }
}

#[test]
fn swish() {
    check_becomes("x: n; gate = Sigmoid x; y = Mul gate x", &["Swish"]);
    check_lacks("x: n; z: n; gate = Sigmoid z; y = Mul gate x", "Swish");
}

const PRODUCT: &str = "x: b n 7; r: b n 19; w: const 7 19; bias: const 19; p = MatMul x w;";

#[test]
fn bias_residual_and_activation_join_the_product() {
    for last in [
        "Relu s",
        "Gelu s",
        "Gelu s approximate=\"tanh\"",
        "Tanh s",
        "Sigmoid s",
        "HardSwish s",
        "Swish s",
        "Clip s -0.5 0.25",
    ] {
        check_becomes(&format!("{PRODUCT} q = Add bias p; s = Add q r; y = {last}"), &["Linear"]);
    }
}

#[test]
fn what_the_epilogue_cannot_do_stays_outside() {
    let after = |rest: &str, ops: &[&str]| check_becomes(&format!("{PRODUCT} {rest}"), ops);
    after("a = Relu p; y = Add a bias", &["Linear", "Add"]);
    after("out p; y = Add p bias", &["Linear", "Add"]);
    after("column: b n 1; y = Add p column", &["Linear", "Add"]);
    after("deep: const 1 1 1 19; y = Add p deep", &["Linear", "Add"]);
    after("y = Swish p alpha=2", &["Linear", "Swish"]);
}

#[test]
fn products_of_one_input_run_together_with_one_activation() {
    let gated = format!("{PRODUCT} v: const 7 19; q = MatMul x v; g = Sigmoid q;");
    check_becomes(&format!("{gated} y = Mul p g"), &["LinearGroup", "Mul"]);
    check_lacks(&format!("{gated} t = Tanh p; y = Mul t g"), "LinearGroup");
}

#[test]
fn gemm_with_constant_weights() {
    let text = "x: n 6; w: const 6 6; c: const 1 6; y = Gemm x w c transB=1 alpha=0.5";
    check_becomes(text, &["Linear"]);
    check_lacks(&text.replace("alpha", "beta"), "Linear");
    check_lacks(&text.replace("n 6", "6 6").replace("transB", "transA"), "Linear");
}

const ATTENTION: &str = "q: b n 2 8; k: b m 2 8; v: b m 2 5; mask: b 1 1 m;
    qt = Transpose q perm=[0,2,1,3]; kt = Transpose k perm=[0,2,3,1]; vt = Transpose v perm=[0,2,1,3];
    qs = Mul qt 0.5; product = MatMul qs kt; scaled = Div product 3.0; logits = Add scaled mask;
    p = Softmax logits axis=3; mixed = MatMul p vt; y = Transpose mixed perm=[0,2,1,3]";

fn guarded_attention() -> String {
    ATTENTION
        .replace("mixed = MatMul p", "bad = IsNaN p; safe = Where bad 0.0 p; mixed = MatMul safe")
}

#[test]
fn attention_takes_in_its_transposes_and_scales() {
    check_becomes(ATTENTION, &["FusedAttention"]);
    check_becomes(&guarded_attention(), &["FusedAttention"]);
    check_becomes(
        &ATTENTION
            .replace("k: b m 2", "k: 1 m 1")
            .replace("q: b n", "q: b 1")
            .replace("b 1 1 m", "n m"),
        &["FusedAttention"],
    );
    check_becomes(
        &ATTENTION.replace("mixed perm=[0,2,1,3]", "mixed perm=[0,1,3,2]"),
        &["FusedAttention", "Transpose"],
    );
}

#[test]
fn near_attention_is_left_alone() {
    check_lacks(&ATTENTION.replace("axis=3", "axis=2"), "FusedAttention");
    check_lacks(&format!("{ATTENTION}; out p"), "FusedAttention");
    check_lacks(&guarded_attention().replace("bad 0.0", "bad 1.0"), "FusedAttention");
}

#[test]
fn attention_keeps_the_meaning_of_a_fully_masked_row() {
    for text in [ATTENTION, &guarded_attention()] {
        for masked in [f32::MIN, f32::NEG_INFINITY] {
            let mask = Tensor::from_vec([2, 1, 1, 2], vec![masked, masked, 0.0, masked]).unwrap();
            let (q, k, v) =
                (noise(&[2, 3, 2, 8], 1), noise(&[2, 2, 2, 8], 2), noise(&[2, 2, 2, 5], 3));
            check_same_on(text, &[("q", q), ("k", k), ("v", v), ("mask", mask)]);
        }
    }
}

#[test]
fn log_softmax_keeps_a_probability_near_one() {
    let text = "x: n 2; max = ReduceMax x [1]; d = Sub x max; e = Exp d; sum = ReduceSum e [1];
        log = Log sum; y = Sub d log";
    check_becomes(text, &["LogSoftmax"]);
    check_lacks(&text.replace("e [1]", "e [0]"), "LogSoftmax");
    let x = Tensor::from_vec([1, 2], vec![0f32, -20.0]).unwrap();
    let y = run(&prepare(text), &[("x", x)]).unwrap();
    let first = y[0].tensor().unwrap().as_slice::<f32>().unwrap()[0];
    assert!((first / (-20f32).exp() + 1.0).abs() < 1e-5, "{first}");
}

#[test]
fn a_position_bias_joins_the_mask() {
    let text = ATTENTION.replace(
        "logits = Add scaled",
        "position: 2 n m; near = Add position scaled; logits = Add near",
    );
    check_becomes(&text, &["Add", "FusedAttention"]);
}

#[test]
fn the_attention_op_is_fused_and_keeps_its_zeros() {
    let text = "q: b 2 n 8; k: b 2 m 8; v: b 2 m 5; mask: bool b 1 n m; y = Attention q k v mask";
    // Noise is nowhere 0, so these masks hide nothing.
    check_becomes(text, &["Where", "FusedAttention"]);
    check_becomes(&format!("{text} is_causal=1"), &["Where", "FusedAttention"]);
    let grouped = text.replace("k: b 2", "k: b 1").replace("v: b 2", "v: b 1");
    check_becomes(&grouped, &["Where", "FusedAttention"]);
    check_lacks(&format!("{} is_causal=1", text.replace("bool ", "")), "FusedAttention");
    let mask = Tensor::from_vec([1, 1, 2, 2], vec![false, false, true, false]).unwrap();
    let (k, v) = (noise(&[1, 2, 2, 8], 2), noise(&[1, 2, 2, 5], 3));
    for q in [noise(&[1, 2, 2, 8], 1), Tensor::from_vec([1, 2, 2, 8], vec![f32::NAN; 32]).unwrap()]
    {
        check_same_on(
            text,
            &[("q", q), ("k", k.clone()), ("v", v.clone()), ("mask", mask.clone())],
        );
    }
}

#[test]
fn atan2_is_defined_where_its_quotient_is_not() {
    let text = "y: n; x: n; q = Div y x; a = Atan q; up = Greater y 0.0; plus = Add a 3.14159274;
        minus = Sub a 3.14159274; turned = Where up plus minus; left = Less x 0.0; z = Where left turned a";
    check_becomes(text, &["Atan2"]);
    check_lacks(&text.replace("Less x", "Less y"), "Atan2");
    check_lacks(&text.replace("Sub a 3.14159274", "Sub a 3.0"), "Atan2");
    let (y, x) = ([0f32, 0.0, 1.0, -1.0], [0f32, -1.0, -0.0, -1.0]);
    let inputs = [("y", Tensor::vector(y)), ("x", Tensor::vector(x))];
    let expected = Vec::from_iter(y.iter().zip(x).map(|(y, x)| y.atan2(x)));
    assert_eq!(run(&prepare(text), &inputs).unwrap(), [Tensor::vector(expected).into()]);

    let plain = Engine { optimize: false, ..Engine::default() }.prepare(graph(text)).unwrap();
    assert!(!plain.op_counts().contains_key("Atan2"));
}
