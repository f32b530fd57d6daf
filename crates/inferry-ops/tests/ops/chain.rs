use inferry_tensor::Tensor;

use crate::support::{Case, iota, noise, op, tensor};

fn chain(steps: &[&str], arguments: &[i64]) -> Case {
    op("Chain")
        .attr("steps", steps.iter().map(|name| name.as_bytes().to_vec()).collect::<Vec<_>>())
        .attr("arguments", arguments.to_vec())
        .attr("parameters", vec![0.5f32; arguments.len()])
}

#[test]
fn steps_read_inputs_and_earlier_results() {
    let case = chain(&["Sub", "LeakyRelu", "Mul"], &[0, 1, 2, 2, 3, 0]);
    let case = case.input(tensor(&[2, 1], [1.0f32, 4.0])).input(Tensor::vector([2.0f32, 3.0]));
    assert_eq!(case.run(), tensor(&[2, 2], [-0.5f32, -1.0, 8.0, 4.0]));
}

#[test]
fn bad_programs_and_inputs_are_refused() {
    let error =
        |steps: &[&str], arguments: &[i64]| chain(steps, arguments).input(noise(&[2], 1)).error();
    assert!(error(&["Neg", "Conv"], &[0, 0, 1, 1]).contains("Conv"));
    assert!(error(&["Neg", "Neg"], &[0, 0]).contains("two arguments"));
    assert!(error(&["Neg", "Neg"], &[1, 1, 1, 1]).contains("earlier"));
    assert!(error(&["Neg", "Neg"], &[-1, -1, -1, -1]).contains("earlier"));
    assert!(error(&["Add", "Neg"], &[0, 1, 2, 2]).contains("2 inputs"));
    assert!(error(&[], &[]).contains("1 to 16"));
    assert!(chain(&["Neg", "Neg"], &[0, 0, 1, 1]).input(iota(&[2])).error().contains("int64"));
}
