//! Tables that are loaded at run time: their forms, their faults, and the skeleton of a new entry.

use inferry_import::rules::{Descriptors, RuleTable, Rules};
use inferry_import::tensorflow::Selection;
use inferry_import::{ImportError, Importer};
use inferry_proto::Message;
use inferry_tensor::Memory;

use crate::support::{assert_refused, main_graph, model, render};

const SOFT_GATE: &str = r#"# Gates a value. Braces { in comments do not count.
mappings { frameworkName: "onnx" domain: "com.example" inputFrameworkOpName: "SoftGate"
  inputs: ["x", "gate"] outputs: "y"
  steps { opName: "Sigmoid" inputs: "gate" outputs: "open" }
  steps { opName: "Mul" inputs: ["x", "open"] outputs: "y" } }
"#;

fn importer(table: &str) -> Result<Importer, ImportError> {
    let mut rules = Rules::builtin();
    rules.add_table(RuleTable::from_text("mine.textproto", table)?);
    Importer::new(Memory::default()).with_rules(rules)
}

fn import_onnx(table: &str, node: &str) -> Result<String, ImportError> {
    let graph = format!("input {{ name: 'a' }} input {{ name: '/b:0' }} node {{ {node} }}");
    let model = model(18, &graph, "opset_import { domain: 'com.example' version: 1 }");
    Ok(render(&main_graph(importer(table)?.import_onnx_bytes(&model.encode_to_vec(), &[])?)))
}

const GATE_NODE: &str =
    "name: 'n' op_type: 'SoftGate' domain: 'com.example' input: ['a', '/b:0'] output: 'c'";

#[test]
fn a_table_adds_an_op_however_its_file_was_saved() {
    let windows = format!("\u{feff}{}", SOFT_GATE.trim_end().replace('\n', "\r\n"));
    for table in [SOFT_GATE, &windows] {
        let graph = import_onnx(table, GATE_NODE).unwrap();
        assert_eq!(graph, "n/open = Sigmoid(/b:0); c = Mul(a, n/open)");
    }
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(RuleTable::from_text("mine", utf16), "UTF-16");
}

#[test]
fn a_table_overrides_a_builtin_entry() {
    let table = "mappings { frameworkName: 'onnx' inputFrameworkOpName: 'Relu' opName: 'Abs' }";
    assert_eq!(import_onnx(table, "op_type: 'Relu' input: 'a' output: 'c'").unwrap(), "c = Abs(a)");
}

#[test]
fn a_broken_entry_is_refused_with_its_place_and_a_near_name() {
    let rule = |function: &str, target: &str, source: &str| {
        let entry = format!("inputToOutput {{ key: '{target}' value: '{source}' }}");
        format!("opName: 'Softmax' rule {{ functionName: '{function}' {entry} }}")
    };
    for (framework, op, rest, near) in [
        ("onxx", "Relu", "opName: 'Relu'".into(), "onnx"),
        ("onnx", "Reul", "opName: 'Relu'".into(), "Relu"),
        ("onnx", "Relu", "opName: 'sigmod'".into(), "Sigmoid"),
        ("onnx", "Softmax", rule("valuemaping", "axis", "axis"), "valuemapping"),
        ("onnx", "Softmax", rule("", "axes", "axis"), "axis"),
        ("onnx", "Softmax", rule("", "axis", "axi"), "axis"),
    ] {
        let entry = format!("frameworkName: '{framework}' inputFrameworkOpName: '{op}' {rest}");
        let message =
            importer(&format!("{SOFT_GATE}mappings {{ {entry} }}")).err().unwrap().to_string();
        assert!(message.starts_with("mine.textproto:6: entry 2 ("), "{message}");
        assert!(message.contains(&format!("did you mean {near:?}?")), "{message}");
    }
}

#[test]
fn a_syntax_error_gives_its_entry_and_line() {
    for broken in ["mappings { opname: 'Relu' }", "mappings { opName: 'Relu'"] {
        let text = format!("{SOFT_GATE}\n{broken}\n{SOFT_GATE}");
        assert_refused(RuleTable::from_text("mine", text), "entry 2 at line 7");
    }
    assert_refused(RuleTable::from_text("mine", "mappings { steps {".repeat(10_000)), "nested");
}

/// The entry that a refusal ends with, mapped onto `target`.
fn completed(refusal: ImportError, target: &str) -> String {
    let message = refusal.to_string();
    message[message.find("mappings {").unwrap()..].replace("IR_OP", target)
}

#[test]
fn the_skeleton_of_an_onnx_op_needs_only_its_target() {
    let node = format!("{GATE_NODE} attribute {{ name: 'fmod' type: INT i: 1 }}");
    let table = completed(import_onnx("", &node).unwrap_err(), "Mod");
    assert!(table.contains(r#"inputs: ["a", "input1"] outputs: ["c"] attributes: ["fmod: int"]"#));
    assert_eq!(import_onnx(&table, &node).unwrap(), "c = Mod(a, /b:0) fmod=1");
}

#[test]
fn the_skeleton_of_a_tensorflow_op_needs_only_its_target() {
    let graph = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'y' op: 'Twice\"' input: ['x', 'x', '^x'] attr { key: 'T' value { type: DT_FLOAT } } }";
    let import = |table: &str| importer(table)?.import_graph_def_text(graph, Selection::default());
    let table = completed(import("").unwrap_err(), "Add");
    assert!(render(&main_graph(import(&table).unwrap())).starts_with("y = Add(x, x)"));
}

#[test]
fn a_refusal_points_to_an_entry_that_nearly_matches() {
    let refusal = import_onnx(&SOFT_GATE.replace("SoftGate", "Softgate"), GATE_NODE);
    assert_refused(refusal, "mine.textproto:2: entry 1 (onnx com.example.Softgate) comes close");
}

#[test]
fn tables_survive_text_and_binary() {
    let own = RuleTable::from_text("own", format!("name: 'a \"{{' {SOFT_GATE}")).unwrap();
    for table in Rules::builtin().tables().chain([&own]) {
        let binary = RuleTable::from_binary("copy", &table.to_binary()).unwrap();
        let text = RuleTable::from_text("copy", binary.to_text()).unwrap();
        assert_eq!(text.message(), table.message());
        assert_eq!(text.to_text(), table.to_text());
    }
}

#[test]
fn a_table_is_checked_against_descriptors() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ops.pbtxt");
    let ops = "opList { name: 'scale' argDescriptor { name: 'input' argType: INPUT_TENSOR }
        argDescriptor { name: 'factor' argType: DOUBLE } }";
    std::fs::write(&path, ops).unwrap();
    let faults = |rest: &str| {
        let text =
            format!("mappings {{ frameworkName: 'onnx' inputFrameworkOpName: 'Neg' {rest} }}");
        let table = RuleTable::from_text("t", text).unwrap();
        let faults = Rules::builtin().check_against(&table, &Descriptors::read(&path).unwrap());
        faults.into_iter().map(|fault| fault.message).collect::<Vec<_>>().join("; ")
    };
    let constant = |arg: &str| {
        let args = format!("transformerArgs {{ transformerArgs {{ {arg} }} }}");
        faults(&format!("opName: 'scale' rule {{ ruleName: 'argdescriptorconstant' {args} }}"))
    };
    assert_eq!(constant("name: 'factor'"), "");
    assert!(constant("name: 'factor' argType: BOOL").contains("takes type DOUBLE"));
    assert!(
        constant("name: 'facter'").contains(r#"no argument "facter" (did you mean "factor"?)"#)
    );
    assert!(faults("opName: 'scal'").contains(r#"no op "scal""#));
    let tensor = "ruleType: 'tensor' inputToOutput { key: 'factor' value: 'X' }";
    assert!(faults(&format!("opName: 'scale' rule {{ {tensor} }}")).contains("INPUT_TENSOR"));
}

#[test]
fn an_explanation_has_signatures_and_entries() {
    let rules = Rules::builtin();
    let text = rules.explain("onnx", "Unsqueeze").unwrap();
    for part in
        ["from version 13: Unsqueeze(data, axes)", "opName: \"Unsqueeze\"", "# IR: Unsqueeze("]
    {
        assert!(text.contains(part), "{text}");
    }
    assert_refused(rules.explain("onnx", "Unsqeeze"), r#"did you mean "Unsqueeze"?"#);
}
