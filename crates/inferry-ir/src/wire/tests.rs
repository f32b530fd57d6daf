use std::sync::Arc;

use inferry_proto::{Message, ir};
use inferry_tensor::{DType, Memory, Tensor};

use crate::{
    Attr, Dim, ErrorKind, Fact, Graph, MAX_NESTING, Node, Origin, Program, Value, ValueType,
};

fn through_bytes(program: &Program) -> Program {
    let model = ir::Model::decode(&*program.to_proto().encode_to_vec()).unwrap();
    Program::from_proto(&model, &Memory::default()).unwrap()
}

/// `y = Op(x, _, weights)`, with the given attributes.
fn graph(attrs: Vec<Attr>) -> Graph {
    let mut graph = Graph::default();
    let x = graph.add_input("x", Fact::tensor(DType::F32, [Dim::named("batch"), Dim::from(3)]));
    let weights = graph.add_constant("weights", Tensor::vector([1.5f32; 64]));
    let y = graph.add_value("y");
    graph.nodes.push(Node {
        attrs: attrs.into_iter().map(|attr| (attr.kind().name(), attr)).collect(),
        origin: Some(Arc::new(Origin {
            framework: "onnx".into(),
            op: "A".into(),
            name: "a".into(),
        })),
        ..Node::new("Op", [Some(x), None, Some(weights)], [None, Some(y)])
    });
    graph.add_output("result", y);
    graph
}

#[test]
fn everything_survives_a_round_trip() {
    let strings = Tensor::from_strings([&b"\xff"[..], b""]);
    let body =
        Graph { captures: 1, ..graph(vec![Attr::Graphs(Vec::new()), Attr::Ints(Vec::new())]) };
    let mut main = graph(vec![
        Attr::Int(i64::MIN),
        Attr::Float(0.25),
        Attr::String(vec![0xff, 0]),
        Attr::Type(DType::I4),
        Attr::Tensor(strings.clone()),
        Attr::Graph(body.clone()),
        Attr::Ints(vec![-1]),
        Attr::Floats(vec![0.5, 2.0]),
        Attr::Strings(vec![b"a".into()]),
        Attr::Types(vec![DType::Bool, DType::F8E5M2]),
        Attr::Tensors(vec![Tensor::scalar(true)]),
        Attr::Graphs(vec![body.clone(), body]),
    ]);
    let list = ValueType::Sequence(Box::new(ValueType::Tensor { dtype: None, shape: None }));
    let maybe = main.add_input("maybe", ValueType::Optional(Box::new(list)).into());
    main[maybe].default = Some(Value::Optional(Some(Arc::new(Value::sequence([strings])))));
    main.add_constant("none", Value::Optional(None));
    main.outputs[0].declared = Fact::tensor(DType::I64, []);

    let program = Program { init: Some(graph(Vec::new())), ..main.into() };
    assert_eq!(through_bytes(&program), program);
}

#[test]
fn negative_zero_keeps_its_sign() {
    let program = through_bytes(&graph(vec![Attr::Float(-0.0)]).into());
    let attr = program.graphs[Program::MAIN].nodes[0].attrs.get("float");
    assert!(matches!(attr, Some(Attr::Float(zero)) if zero.is_sign_negative()));
}

#[test]
fn the_deepest_allowed_nesting_decodes() {
    let nest = |inner, _| graph(vec![Attr::Graphs(vec![inner])]);
    let deepest = (0..MAX_NESTING).fold(graph(Vec::new()), nest);
    let program = deepest.clone().into();
    assert_eq!(through_bytes(&program), program);

    let too_deep = Program::from(nest(deepest, 0)).to_proto();
    assert!(Program::from_proto(&too_deep, &Memory::default()).is_err());
}

#[test]
fn malformed_graphs_are_refused() {
    let refusal = |damage: fn(&mut ir::Graph)| {
        let mut model = Program::from(graph(Vec::new())).to_proto();
        model.init = Program::from(graph(Vec::new())).to_proto().graphs.into_values().next();
        model.graphs.values_mut().for_each(damage);
        Program::from_proto(&model, &Memory::default()).unwrap_err().to_string()
    };
    assert!(refusal(|graph| graph.nodes[0].inputs[0] = 9).contains("no value 9"));
    assert!(refusal(|graph| graph.nodes[0].inputs[0] = 2).contains("before it is defined"));
    assert!(refusal(|graph| graph.nodes[0].outputs[0] = 0).contains("defined twice"));
    assert!(refusal(|graph| graph.captures = 2).contains("captures 2 of 1"));
}

#[test]
fn weights_count_against_the_memory_limit() {
    let model = Program::from(graph(Vec::new())).to_proto();
    let error = Program::from_proto(&model, &Memory::new(100)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}
