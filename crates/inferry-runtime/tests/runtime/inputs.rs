use inferry_ir::ErrorKind;
use inferry_runtime::Engine;
use inferry_tensor::Tensor;

use crate::support::{check_same_on, graph, noise, prepare, run};

const SUM: &str = "x: rows 4; r: rows 4; w: const 4 4; p = MatMul x w; y = Add p r";

#[track_caller]
fn refusal(inputs: &[(&str, Tensor)]) -> String {
    let error = run(&prepare(SUM), inputs).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadInput);
    error.to_string()
}

#[test]
fn a_wrong_input_is_refused_by_name() {
    let good = noise(&[3, 4], 0);
    assert_eq!(
        refusal(&[("x", noise(&[4], 0))]),
        r#"input "x" is float32[4], expected float32[rows, 4]"#
    );
    assert!(
        refusal(&[("r", Tensor::from_vec([1, 4], vec![0f64; 4]).unwrap())])
            .contains("float64[1, 4]")
    );
    assert!(refusal(&[("z", good.clone())]).contains(r#"its inputs are ["x", "r"]"#));
    assert!(refusal(&[("x", good.clone())]).contains(r#""r" (float32[rows, 4]) is missing"#));
    assert!(refusal(&[("x", good.clone()), ("x", good)]).contains("twice"));
}

#[test]
fn sizes_that_disagree_are_refused_only_if_they_cannot_run() {
    let message = refusal(&[("x", noise(&[3, 4], 0)), ("r", noise(&[5, 4], 0))]);
    assert!(message.contains(r#""rows" is 3 in input "x" but 5 in input "r""#), "{message}");
    check_same_on(SUM, &[("x", noise(&[1, 4], 0)), ("r", noise(&[5, 4], 1))]);
    check_same_on("a: n; b: n; y = Shape b", &[("a", noise(&[2], 0)), ("b", noise(&[3], 0))]);
}

#[test]
fn a_size_of_zero_keeps_its_meaning_in_a_reshape() {
    let text = "a: n; x: 2 3; s = Shape a; asked = Concat s [-1] axis=0; r = Reshape x asked; y = Shape r end=1";
    check_same_on(text, &[("a", noise(&[0], 0)), ("x", noise(&[2, 3], 0))]);
}

#[test]
fn a_default_serves_until_it_is_overridden() {
    let mut graph = graph("x: 1; y = Neg x");
    let input = graph.inputs[0];
    graph[input].default = Some(Tensor::vector([1f32]).into());
    let model = Engine::default().prepare(graph).unwrap();
    assert_eq!(run(&model, &[]).unwrap(), [Tensor::vector([-1f32]).into()]);
    assert_eq!(
        run(&model, &[("x", Tensor::vector([2f32]))]).unwrap(),
        [Tensor::vector([-2f32]).into()]
    );
}
