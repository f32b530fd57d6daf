//! The built-in tables, and the check that finds a table's faults.

use inferry_import::rules::{Fault, Rules};
use inferry_ir::Signature;

use crate::support::{import, model, render, toy_rules};

fn check(rules: &Rules) -> Vec<Fault> {
    rules.tables().flat_map(|table| rules.check(table)).collect()
}

#[test]
fn the_builtin_tables_have_no_faults() {
    let faults: Vec<String> = check(&Rules::builtin()).iter().map(Fault::to_string).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_signature_parses_and_prints_as_itself() {
    let rules = Rules::builtin();
    for framework in ["onnx", "tensorflow"].map(|name| rules.framework(name).unwrap()) {
        for (domain, op, version) in framework.versions() {
            let signature = framework.signature(domain, op, version).unwrap().unwrap();
            assert_eq!(signature.name, op);
            let reparsed: Signature = signature.to_string().parse().unwrap();
            // A default may be NaN, which equals nothing.
            assert_eq!(format!("{reparsed:?}"), format!("{signature:?}"));
        }
    }
}

#[test]
fn the_check_finds_each_kind_of_fault() {
    for (op, entry, words) in [
        ("Odl", "opName: 'Any'", "no such op"),
        ("Old", "opName: 'Nay'", "no op \"Nay\""),
        ("Old", "untilVersion: 2 opName: 'Any'", "covers no version"),
        ("Old", "opName: 'Any' expander: 'e'", "exactly one of"),
        ("Old", "opName: 'Concat'", "nothing gives Concat its \"axis\""),
        ("Old", "opName: 'Any' inputs: 'z'", "\"z\" (did you mean \"x\"?) names nothing"),
        ("Old", "opName: 'Any' ignore: 'z'", "ignores \"z\""),
        ("Old", "opName: 'Any' rule { functionName: 'f' }", "no rule function \"f\""),
        (
            "Old",
            "opName: 'Any' rule { inputToOutput { key: 'q' value: 'x' } }",
            "no argument \"q\"",
        ),
        ("Old", "opName: 'Any' rule { outputIntName: 'q' }", "no argument \"q\""),
        (
            "Old",
            "steps { opName: 'Any' outputs: 't' } steps { opName: 'Any' }",
            "no step reads \"t\"",
        ),
        ("Pair", "opName: 'Any' outputs: 'y'", "nothing defines the output \"extra\""),
        ("Pair", "opName: 'Any' when { attr: 'axis' oneOf: 'last' }", "expected an integer"),
        ("Pool", "opName: 'Any' ignore: 'format'", "\"strides\" reaches no target"),
        (
            "Pool",
            "opName: 'Any' rule { inputToOutput { key: 'n' value: 'format' } }",
            "takes type int",
        ),
    ] {
        let faults = check(&toy_rules(&[(op, entry)]));
        assert!(
            matches!(&faults[..], [fault] if fault.message.contains(words)),
            "{entry}: {faults:?}"
        );
    }
}

#[test]
fn entries_overlap_unless_versions_or_conditions_part_them() {
    let faults = |first: &str, second: &str| {
        let [first, second] = [first, second].map(|fields| format!("opName: 'Any' {fields}"));
        check(&toy_rules(&[("Pair", &first), ("Pair", &second)])).len()
    };
    assert_eq!(faults("untilVersion: 4", "sinceVersion: 5"), 0);
    assert_eq!(faults("untilVersion: 5", "sinceVersion: 5"), 1);
    assert_eq!(faults("when { present: 'b' }", "when { absent: 'b' }"), 0);
    assert_eq!(faults("when { attr: 'axis' oneOf: '1' }", "when { attr: 'axis' noneOf: '1' }"), 0);
    assert_eq!(
        faults("when { attr: 'axis' oneOf: '1' }", "when { attr: 'axis' oneOf: ['1', '2'] }"),
        1
    );
}

#[test]
fn old_opsets_keep_their_meaning() {
    let imported = |opset, node: &str| {
        let graph =
            format!("input {{ name: 'x' }} node {{ name: 'n' input: 'x' output: 'y' {node} }}");
        render(&import(&model(opset, &graph, "")).unwrap())
    };
    let axes = "attribute { name: 'axes' type: INTS ints: [0, 2] }";
    assert_eq!(
        imported(11, &format!("op_type: 'Unsqueeze' {axes}")),
        "y = Unsqueeze(x, int64[0 2])"
    );
    assert_eq!(
        imported(17, &format!("op_type: 'ReduceMax' {axes}")),
        "y = ReduceMax(x, int64[0 2]) keepdims=1"
    );
    assert_eq!(
        imported(13, "op_type: 'Split' output: 'z'"),
        "y, z = Split(x) axis=0 num_outputs=2"
    );
    assert_eq!(
        imported(9, "op_type: 'Cast' attribute { name: 'to' type: INT i: 7 }"),
        "y = Cast(x) to=int64"
    );
    assert_eq!(imported(13, "op_type: 'Softmax'"), "y = Softmax(x) axis=-1");
    assert!(imported(12, "op_type: 'Softmax'").contains("Flatten(x) axis=1"));
    assert!(imported(10, "op_type: 'Clip'").ends_with("Clip(x, n/CastLike, n/CastLike)"));
}
