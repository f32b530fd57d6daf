//! The structure of ONNX models.

use inferry_import::Importer;
use inferry_import::rules::{RuleTable, Rules};
use inferry_ir::{ErrorKind, Graph, MAX_NESTING};
use inferry_proto::Message;
use inferry_proto::onnx::{ModelProto, NodeProto};
use inferry_tensor::{Memory, Tensor};

use crate::support::{assert_refused, import, main_graph, model, render};

const X: &str = "input { name: 'x' }";

fn node(output: &str, op: &str, input: &str) -> String {
    format!("node {{ op_type: '{op}' input: '{input}' output: '{output}' }}")
}

fn of_nodes(nodes: &[(&str, &str, &str)]) -> ModelProto {
    let nodes: String = nodes.iter().map(|(output, op, input)| node(output, op, input)).collect();
    model(18, &format!("{X} {nodes}"), "")
}

/// Imports with an `If` of the test's own, and a `Dropout` that has no mask.
fn import_with_own_ops(model: &ModelProto) -> Result<Graph, inferry_import::ImportError> {
    let mut rules = Rules::builtin();
    rules.add_op(
        "Branch(cond) -> (results...) {then_branch: graph, else_branch: graph}".parse().unwrap(),
    );
    let table = "mappings { frameworkName: 'onnx' inputFrameworkOpName: 'If' opName: 'Branch' }
        mappings { frameworkName: 'onnx' inputFrameworkOpName: 'Dropout' opName: 'Identity' }";
    rules.add_table(RuleTable::from_text("own", table)?);
    let importer = Importer::new(Memory::default()).with_rules(rules)?;
    importer.import_onnx_bytes(&model.encode_to_vec(), &[]).map(main_graph)
}

fn branch(output: &str, then_graph: &str, else_graph: &str) -> String {
    format!(
        "node {{ op_type: 'If' input: 'x' output: '{output}'
            attribute {{ name: 'then_branch' type: GRAPH g {{ {then_graph} }} }}
            attribute {{ name: 'else_branch' type: GRAPH g {{ {else_graph} }} }} }}"
    )
}

#[test]
fn nodes_are_put_in_order() {
    let graph =
        import(&of_nodes(&[("c", "Abs", "b"), ("b", "Neg", "a"), ("a", "Exp", "x")])).unwrap();
    assert_eq!(render(&graph), "a = Exp(x); b = Neg(a); c = Abs(b)");
}

#[test]
fn a_long_chain_in_reverse_needs_no_deep_stack() {
    let mut model = model(18, "input { name: '0' }", "");
    let link = |index: usize| NodeProto {
        op_type: "Neg".into(),
        input: vec![index.to_string()],
        output: vec![(index + 1).to_string()],
        ..NodeProto::default()
    };
    model.graph.as_mut().unwrap().node = (0..30_000).rev().map(link).collect();
    let graph = import(&model).unwrap();
    assert!(graph.nodes.is_sorted_by(|a, b| a.outputs == b.inputs));
}

#[test]
fn broken_graphs_are_refused() {
    assert_refused(import(&of_nodes(&[("a", "Neg", "b"), ("b", "Neg", "a")])), "cycle");
    assert_refused(import(&of_nodes(&[("a", "Neg", "a")])), "cycle");
    assert_refused(import(&of_nodes(&[("a", "Neg", "ghost")])), "defines \"ghost\"");
    assert_refused(
        import(&of_nodes(&[("a", "Neg", "x"), ("a", "Abs", "x")])),
        "\"a\" is defined twice",
    );
    assert_refused(import(&model(18, &format!("{X} {X}"), "")), "\"x\" is defined twice");
    assert_refused(import(&model(18, "output { name: 'y' }", "")), "defines \"y\"");
}

#[test]
fn missing_ops_are_listed_together() {
    let foreign = "node { op_type: 'Relu' domain: 'com.example' }";
    let graph =
        format!("{} {foreign} {}", node("a", "Zig", "x"), branch("b", &node("c", "Zag", "x"), ""));
    let model = model(18, &graph, "opset_import { domain: 'com.example' version: 2 }");
    let error = import_with_own_ops(&model).unwrap_err();
    assert_eq!((error.kind(), error.missing_ops().len()), (ErrorKind::Unsupported, 3));
    assert_eq!(
        error.to_string().lines().next().unwrap(),
        "unsupported onnx ops: Zag (opset 18), Zig (opset 18), Relu (domain com.example, opset 2)"
    );
}

#[test]
fn opsets_are_supported_where_their_meaning_is_known() {
    let at = |opset, op| import(&model(opset, &format!("{X} {}", node("y", op, "x")), ""));
    assert_refused(at(999, "Relu"), "opset 999");
    assert!(at(6, "Relu").is_ok());
    assert_refused(at(5, "Relu"), "Relu (opset 5)");
    assert_refused(at(19, "Gelu"), "Gelu (opset 19)");
}

#[test]
fn an_initializer_that_is_an_input_is_a_default_from_ir_version_4() {
    let mut model =
        model(9, "input { name: 'w' } initializer { name: 'w' data_type: 7 int64_data: 3 }", "");
    let three = Some(Tensor::scalar(3i64).into());
    let graph = import(&model).unwrap();
    assert_eq!(
        (&graph[graph.inputs[0]].default, graph[graph.inputs[0]].fact.value()),
        (&three, None)
    );

    model.ir_version = Some(3);
    let graph = import(&model).unwrap();
    assert_eq!((graph.inputs.len(), graph.values[0].fact.value()), (0, three.as_ref()));
}

#[test]
fn a_constant_node_is_a_value() {
    let constant = "node { op_type: 'Constant' output: 'c' attribute { name: 'value_ints' type: INTS ints: [4, 5] } }";
    let graph = import(&model(18, &format!("{constant} {}", node("y", "Neg", "c")), "")).unwrap();
    assert_eq!(render(&graph), "y = Neg(int64[4 5])");
}

#[test]
fn subgraphs_share_their_captures_through_every_level() {
    let inner = branch("r", "output { name: 'a' }", "output { name: 'x' }");
    let outer = branch("y", &format!("{inner} output {{ name: 'r' }}"), "output { name: 'b' }");
    let text = format!("{X} {outer} {} {}", node("a", "Neg", "x"), node("b", "Abs", "x"));
    let graph = import_with_own_ops(&model(18, &text, "")).unwrap();
    assert_eq!(
        render(&graph),
        "a = Neg(x); b = Abs(x); y = Branch(x, a, b, x) else_branch={} \
         then_branch={r = Branch(x, a, x) else_branch={} then_branch={}}"
    );
    let else_branch = graph.nodes[2].attrs.graphs().next().unwrap();
    assert_eq!((else_branch.captures, else_branch.outputs[0].value), (3, else_branch.inputs[1]));
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| {
        let level = model(18, &branch("y", "", ""), "").graph.unwrap();
        let mut model = model(18, X, "");
        let mut graph = model.graph.as_mut().unwrap();
        for _ in 0..depth {
            graph.node = level.node.clone();
            graph = graph.node[0].attribute[0].g.as_mut().unwrap();
        }
        import_with_own_ops(&model)
    };
    assert!(nested(MAX_NESTING).is_ok());
    assert_eq!(nested(MAX_NESTING + 1).unwrap_err().kind(), ErrorKind::LimitExceeded);
    assert_eq!(nested(50).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn a_dropped_output_is_refused_only_when_read() {
    let dropout = format!("{X} node {{ op_type: 'Dropout' input: 'x' output: ['y', 'mask'] }}");
    assert!(import_with_own_ops(&model(18, &dropout, "")).is_ok());
    let read = format!("{dropout} output {{ name: 'mask' }}");
    assert_refused(
        import_with_own_ops(&model(18, &read, "")),
        "(onnx Dropout) that is not supported",
    );
}

#[test]
fn what_calls_copy_must_fit_in_memory() {
    let (text, numbers) = ("a".repeat(100_000), "floats: 1 ".repeat(25_000));
    for value in [
        format!("name: 'value_floats' type: FLOATS {numbers}"),
        format!("name: 'value_string' type: STRING s: '{text}'"),
        format!("name: 'value' type: TENSOR t {{ data_type: 8 string_data: '{text}' }}"),
    ] {
        let function = format!(
            "functions {{ domain: 'own' name: 'F' output: 'y'
               node {{ op_type: 'Constant' output: 'y' attribute {{ {value} }} }} }}"
        );
        let called = |times: usize| {
            let call = |at| format!("node {{ domain: 'own' op_type: 'F' output: 'y{at}' }}");
            let model = model(18, &(0..times).map(call).collect::<String>(), &function);
            Importer::new(Memory::new(1 << 20)).import_onnx_bytes(&model.encode_to_vec(), &[])
        };
        assert_eq!(main_graph(called(10).unwrap()).values.len(), 10);
        assert_eq!(called(11).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}

#[test]
fn functions_are_inlined_with_their_attributes() {
    let function = "functions { name: 'F' input: 'a' output: 'b'
        attribute_proto { name: 'slope' type: FLOAT f: 0.25 }
        node { op_type: 'Elu' input: 'a' output: 'b' attribute { name: 'alpha' type: FLOAT ref_attr_name: 'slope' } } }";
    let second =
        "node { op_type: 'F' input: 'y' output: 'z' attribute { name: 'slope' type: FLOAT f: 2 } }";
    let graph =
        import(&model(18, &format!("{X} {} {second}", node("y", "F", "x")), function)).unwrap();
    assert_eq!(render(&graph), "y = Elu(x) alpha=0.25; z = Elu(y) alpha=2");
}

#[test]
fn functions_that_never_end_or_explode_are_refused() {
    let function = |name: &str, body: &str| {
        format!("functions {{ name: '{name}' input: 'x' output: 'y' {body} }}")
    };
    let call = format!("{X} {}", node("y", "F0", "x"));
    assert_refused(import(&model(18, &call, &function("F0", &node("y", "F0", "x")))), "recursive");

    let level = |depth| {
        let callee = if depth < 20 { format!("F{}", depth + 1) } else { "Neg".into() };
        function(
            &format!("F{depth}"),
            &["a", "b", "c", "y"].map(|name| node(name, &callee, "x")).concat(),
        )
    };
    let error = import(&model(18, &call, &(0..=20).map(level).collect::<String>())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let whole = include_bytes!("../data/relu.onnx");
    let importer = Importer::new(Memory::default());
    for (bytes, words) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>", "HTML"),
        (b"PK\x03\x04", "zip"),
        (b"\x40\0\0\0\0\0\0\0{\"w\"", "safetensors"),
    ] {
        assert_refused(importer.import_onnx_bytes(bytes, &[]), words);
    }
    for len in 3..whole.len() {
        assert_refused(importer.import_onnx_bytes(&whole[..len], &[]), "truncated");
    }
}
