//! Text in and text out: messages from protobuf's text format, and graphs as a line for each node.

use std::sync::LazyLock;

use inferry_import::rules::{Framework, Interpreter, RuleTable, Rules, SourceNode};
use inferry_import::{ImportError, Importer};
use inferry_ir::{Attr, Fact, Graph, Program, Signature, ValueId};
use inferry_proto::Message;
use inferry_proto::onnx::ModelProto;
use inferry_tensor::{DType, Memory, Tensor};
use prost_reflect::{DescriptorPool, DynamicMessage};

pub(crate) fn parse<M: Message + Default>(name: &str, text: &str) -> M {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        let mut compiler = protox::Compiler::new(["../../proto"]).unwrap();
        compiler.open_files(["onnx/onnx-ml.proto"]).unwrap().descriptor_pool()
    });
    let schema = POOL.get_message_by_name(name).unwrap();
    DynamicMessage::parse_text_format(schema, text).unwrap().transcode_to().unwrap()
}

/// The ops of a made-up framework, `toy`.
const SOURCE_OPS: &str = r#"
- 1 legacy Old(x) -> (y)
- 3 current Old(x) -> (y)
- 1 current Pair(a, b?) -> (y, extra?) {axis: int = 1, T: type implied}
- 1 current Join(parts...N, axis) -> (y) {N: int}
- 1 current Cut(x) -> (parts...)
- 1 current Pool(x) -> (y) {format: string = "NHWC", strides: ints = [1, 2, 3, 4]}
"#;

const TARGET_OPS: &[&str] = &[
    "Identity(x) -> (y)",
    "Cast(x) -> (y) {to: type}",
    "CastLike(x, like) -> (y)",
    "Any(a?, b?) -> (y?, z?) {axis: int?, n: int?, list: ints?, mode: string?, scale: float?}",
    "Concat(parts...) -> (y) {axis: int}",
    "Split(x) -> (parts...) {n: int?}",
];

/// Rules with one table, of which each entry is given as its op and the rest of its fields.
pub(crate) fn toy_rules(entries: &[(&str, &str)]) -> Rules {
    let mut rules =
        Rules::new(TARGET_OPS.iter().map(|text| text.parse::<Signature>().unwrap()).collect());
    rules.add_framework(Framework::new("toy", SOURCE_OPS).unwrap());
    add_table(&mut rules, entries);
    rules
}

pub(crate) fn add_table(rules: &mut Rules, entries: &[(&str, &str)]) {
    let entry = |(op, rest): &(&str, &str)| {
        format!("mappings {{ frameworkName: 'toy' inputFrameworkOpName: '{op}' {rest} }}")
    };
    rules.add_table(
        RuleTable::from_text("toy", entries.iter().map(entry).collect::<String>()).unwrap(),
    );
}

/// Maps one node, written as `OUTPUTS = Op(INPUTS)`. An input that is a number is a constant.
pub(crate) fn map(
    rules: &Rules,
    version: i64,
    call: &str,
    attrs: &[(&str, Attr)],
) -> Result<String, ImportError> {
    let (outputs, call) = call.split_once(" = ").unwrap();
    let (op, inputs) = call.trim_end_matches(')').split_once('(').unwrap();
    let mut graph = Graph::default();
    let inputs = inputs.split(", ").map(|name| match name.parse::<i32>() {
        Ok(number) => Some(graph.add_constant(name, Tensor::scalar(number))),
        Err(_) => (name != "_").then(|| graph.add_input(name, Fact::default())),
    });
    let node = SourceNode {
        name: "n",
        op,
        version,
        inputs: inputs.collect(),
        attrs: attrs.iter().cloned().collect(),
        outputs: outputs.split(", ").map(|name| (name != "_").then_some(name)).collect(),
        ..SourceNode::default()
    };
    Interpreter::new(rules, "toy", &Memory::default()).add_node(&mut graph, &node)?;
    Ok(render(&graph))
}

/// A model of one opset. `graph` is the text of its `GraphProto`, and `rest` that of other fields.
pub(crate) fn model(opset: i64, graph: &str, rest: &str) -> ModelProto {
    let text =
        format!("ir_version: 8 opset_import {{ version: {opset} }} graph {{ {graph} }} {rest}");
    parse("onnx.ModelProto", &text)
}

pub(crate) fn import(model: &ModelProto) -> Result<Graph, ImportError> {
    Importer::new(Memory::default()).import_onnx_bytes(&model.encode_to_vec(), &[]).map(main_graph)
}

pub(crate) fn main_graph(mut program: Program) -> Graph {
    program.graphs.remove(Program::MAIN).unwrap()
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T, ImportError>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

pub(crate) fn render(graph: &Graph) -> String {
    let list = |ids: &[Option<ValueId>]| {
        let show = |id: ValueId| {
            graph[id].fact.tensor_value().map_or(graph[id].name.to_string(), show_tensor)
        };
        ids.iter().map(|id| id.map_or("_".into(), show)).collect::<Vec<_>>().join(", ")
    };
    let lines = graph.nodes.iter().map(|node| {
        let attrs: String =
            node.attrs.iter().map(|(name, attr)| format!(" {name}={}", show_attr(attr))).collect();
        format!("{} = {}({}){attrs}", list(&node.outputs), node.op, list(&node.inputs))
    });
    lines.collect::<Vec<_>>().join("; ")
}

pub(crate) fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64, &Memory::default()).unwrap().as_slice().unwrap().to_vec()
}

fn show_tensor(tensor: &Tensor) -> String {
    let items = numbers(tensor).iter().map(f64::to_string).collect::<Vec<_>>().join(" ");
    if tensor.rank() == 0 {
        format!("{}:{items}", tensor.dtype())
    } else {
        format!("{}[{items}]", tensor.dtype())
    }
}

fn show_attr(attr: &Attr) -> String {
    match attr {
        Attr::Int(number) => number.to_string(),
        Attr::Float(number) => number.to_string(),
        Attr::Ints(numbers) => format!("{numbers:?}"),
        Attr::String(bytes) => String::from_utf8_lossy(bytes).into(),
        Attr::Type(dtype) => dtype.to_string(),
        Attr::Graph(graph) => format!("{{{}}}", render(graph)),
        other => format!("{other:?}"),
    }
}
