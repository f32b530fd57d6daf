use inferry_ir::Graph;
use inferry_runtime::Engine;
use inferry_tensor::Tensor;

use crate::support::{check_becomes, graph, noise, prepare, run};

#[test]
fn constants_fold_and_dead_code_goes() {
    check_becomes("x: n 3; w: const 3; unread = Exp x; twice = Add w w; y = Mul x twice", &["Mul"]);
}

#[test]
fn a_huge_constant_stays_an_op() {
    let model = prepare("y = ConstantOfShape [1024,1024,1024,1024]");
    assert_eq!(model.graph().nodes.len(), 1);
    assert!(run(&model, &[]).unwrap_err().to_string().contains("memory"));
}

#[test]
fn repeated_nodes_merge() {
    check_becomes("x: n 3; a = Mul x 2.0; b = Mul x 2.0; y = Less a b", &["Mul", "Less"]);
    check_becomes("x: n 3; a = Mul x 2.0; b = Mul x 3.0; y = Less a b", &["Mul", "Mul", "Less"]);
    check_becomes(
        "x: n 3; a = Softmax x axis=0; b = Softmax x axis=1; y = Sub a b",
        &["Softmax", "Softmax", "Sub"],
    );
}

#[test]
fn shared_weights_are_packed_once() {
    let engine = Engine::default();
    let _model =
        engine.prepare(graph("x: n 64; w: const 64 64; h = MatMul x w; y = MatMul h w")).unwrap();
    assert_eq!(engine.context.memory.used(), 64 * 64 * 4);
}

#[test]
fn nodes_that_do_nothing_go() {
    check_becomes(
        "x: n 3; a = Identity x; b = Cast a to=float32; c = Reshape b [0,-1]; d = Expand c [1,3];
         e = Slice d [0] [9] [1]; f = Transpose e; g = Transpose f; y = Exp g",
        &["Exp"],
    );
    check_becomes("x: n 3; y = Slice x [-1] [-9] [1] [-1]", &["Slice"]);
    check_becomes("x: n 1; y = Expand x [1,3]", &["Expand"]);
    check_becomes("x: 3 3; y = Transpose x", &["Transpose"]);
}

#[test]
fn shape_arithmetic_becomes_one_node() {
    let text = "x: b n 6; h = Exp x; s = Shape h; n = Gather s 1; ns = Unsqueeze n [0]; bs = Slice s [0] [1];
        heads = Concat ns bs [2,3] axis=0; y = Reshape h heads";
    check_becomes(text, &["Exp", "PickDims", "Reshape"]);
    assert_eq!(prepare(text).outputs()[0].value_type.to_string(), "float32[n, b, 2, 3]");
}

#[test]
fn a_transpose_between_reshapes_needs_neither() {
    let text = "x: 2 3 4 5; merged = Reshape x [-1,4,5]; t = Transpose merged perm=[0,2,1]; y = Reshape t [2,3,5,4]";
    check_becomes(text, &["Transpose"]);
    check_becomes(&text.replace("[-1,4,5]", "[-1,5,4]"), &["Reshape", "Transpose", "Reshape"]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain: String = (0..20_000).map(|i| format!("; x{} = Neg x{i}", i + 1)).collect();
    let x = noise(&[2], 0);
    assert_eq!(run(&prepare(&format!("x0: n {chain}")), &[("x0", x.clone())]).unwrap(), [x.into()]);
}

#[test]
fn shape_arithmetic_is_followed_through_int32() {
    let text = "x: b n 6; wide = Shape x; s = Cast wide to=int32; one = Cast 1 to=int32;
        b = StridedSlice s [0] [1] [1] shrink_axis_mask=1; rest = StridedSlice s [1] [0] [1] end_mask=1;
        size = ReduceProd rest keepdims=0; flat = Stack b size one; y = Reshape x flat allowzero=1";
    assert_eq!(prepare(text).outputs()[0].value_type.to_string(), "float32[b, 6*n, 1]");
    check_becomes(
        &text.replace("b size one", "b one").replace("x: b n 6", "x: b 1 1"),
        &["PickDims", "Reshape"],
    );
}

#[test]
fn known_axes_make_the_plain_ops() {
    check_becomes("x: n 3; y = ConcatAlong -1 x x", &["Concat"]);
    check_becomes("x: n 3 4; t = Permute x [1,0,2]; y = MatrixTranspose t", &["Transpose"]);
}

#[test]
fn a_shape_check_goes_only_if_it_must_pass() {
    check_becomes("x: n 3; m = EnsureShape x shape=[-1,3]; y = Exp m", &["Exp"]);
    let model = prepare("x: n 3; m = EnsureShape x shape=[2,3]; y = Exp m");
    assert!(run(&model, &[("x", noise(&[4, 3], 0))]).is_err());
}

#[test]
fn a_branch_that_is_always_taken_replaces_its_if() {
    let choose = |condition: &str| {
        let mut outer = graph(&format!(
            "x: n 3; s = Shape x; size = Gather s {condition}; c = Equal size 3; y = If c x"
        ));
        for (name, op) in [("then_branch", "Neg"), ("else_branch", "Abs")] {
            let branch = Graph { captures: 1, ..graph(&format!("x: n 3; y = {op} x")) };
            outer.nodes.last_mut().unwrap().attrs.set(name, branch);
        }
        let model = Engine::default().prepare(outer).unwrap();
        let outputs = run(&model, &[("x", Tensor::from_vec([1, 3], vec![1f32; 3]).unwrap())]);
        let first = outputs.unwrap()[0].tensor().unwrap().as_slice::<f32>().unwrap()[0];
        (model.op_counts().contains_key("If"), first)
    };
    assert_eq!(choose("1"), (false, -1.0));
    assert_eq!(choose("0"), (true, 1.0));
}

#[test]
fn batch_normalisation_goes_into_a_dense_layer() {
    let text = "x: n 5; w: const 5 5; c: const 5; p = Gemm x w c; gain: const 5; bias: const 5; mean: const 5;
        variance = Exp gain; normed = BatchNormalization p gain bias mean variance; y = Relu normed";
    check_becomes(text, &["Linear"]);
    check_becomes(&text.replace("x w c", "x w transB=1"), &["Linear"]);
    let with_its_input = text.replace("p = Gemm x w c;", "p = Gemm x w c; out p;");
    check_becomes(&with_its_input, &["Linear", "BatchNormalization", "Relu"]);
}
