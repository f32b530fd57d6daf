use inferry_ir::{Dim, Fact, Graph, Node};
use inferry_tensor::{DType, Tensor};

#[test]
fn edges_carry_shapes_and_names_stay_text() {
    let mut graph = Graph::default();
    let x = graph.add_input("a\"] \\N &lt;\n", Fact::tensor(DType::F32, [Dim::named("b\"")]));
    let weights = graph.add_constant("w", Tensor::vector([0f32; 9]));
    let y = graph.add_value("y");
    graph.nodes.push(Node::new("Loop", [x, weights], [y]).with("body", graph.clone()));
    graph.add_output("y", y);
    let dot = graph.to_dot();
    for part in [
        r#"n0 [label="a\"] \\N &amp;lt;\\n""#,
        r#"n1 [label="Loop\ninput 1: float32[9]"]"#,
        r#"n0 -> n1 [label=" float32[b\"]"]"#,
        "subgraph cluster_2",
    ] {
        assert!(dot.contains(part), "{part} in {dot}");
    }
}
