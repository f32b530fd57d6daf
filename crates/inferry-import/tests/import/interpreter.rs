//! How a declaration is chosen and wired.

use inferry_ir::{Attr, ErrorKind, Node};
use inferry_tensor::DType;

use crate::support::{add_table, assert_refused, map, toy_rules};

#[track_caller]
fn check(op: &str, entry: &str, call: &str, attrs: &[(&str, Attr)], expected: &str) {
    assert_eq!(map(&toy_rules(&[(op, entry)]), 1, call, attrs).unwrap(), expected);
}

#[test]
fn inputs_pass_by_position_and_attributes_by_name_with_the_sources_defaults() {
    check("Pair", "opName: 'Any'", "y, e = Pair(a, b)", &[], "y, e = Any(a, b) axis=1");
    check(
        "Pair",
        "opName: 'Any'",
        "y = Pair(a, _)",
        &[("axis", Attr::Int(5))],
        "y = Any(a) axis=5",
    );
}

#[test]
fn inputs_and_outputs_can_be_reordered_and_dropped() {
    let swapped = "opName: 'Any' inputs: ['b', 'a'] outputs: ['', 'y'] ignore: ['extra', 'axis']";
    check("Pair", swapped, "y, e = Pair(a)", &[], "_, y = Any(_, a)");
    let overridden =
        "opName: 'Any' indexOverrides { key: 0 value: 1 } indexOverrides { key: 1 value: 0 }";
    check("Pair", overridden, "y = Pair(a, b)", &[], "y = Any(b, a) axis=1");
}

#[test]
fn literals_and_attributes_become_constants() {
    let check = |inputs: &str, expected| {
        let entry = format!("opName: 'Any' inputs: {inputs} ignore: ['a', 'axis']");
        check("Pair", &entry, "y = Pair(a)", &[("T", DType::I8.into())], expected);
    };
    check("['=[0, -1]', '=0.5']", "y = Any(int64[0 -1], float32:0.5)");
    check("['', 'axis']", "y = Any(_, int64:1)");
    check("['=true', '=2 as T']", "y = Any(bool:1, int8:2)");
    check("'=0.1 like a'", "n/CastLike = CastLike(float64:0.1, a); y = Any(n/CastLike)");
    check("'a as int32'", "n/Cast = Cast(a) to=int32; y = Any(n/Cast)");
}

#[test]
fn lists_spread_and_a_constant_input_becomes_an_attribute() {
    let entry = "opName: 'Concat' rule { inputToOutput { key: 'axis' value: 'axis' } }";
    let two = [("N", Attr::Int(2))];
    check("Join", entry, "y = Join(a, b, -1)", &two, "y = Concat(a, b) axis=-1");

    let rules = toy_rules(&[("Join", entry)]);
    assert_refused(map(&rules, 1, "y = Join(a, b, c)", &two), "\"c\" is computed");
    assert_refused(
        map(&rules, 1, "y = Join(a, 0)", &[("N", Attr::Int(i64::MAX))]),
        "does not count",
    );
}

#[test]
fn steps_may_have_variadic_results() {
    let entry = "steps { opName: 'Split' outputs: 'pieces...parts' }
        steps { opName: 'Concat' inputs: ['pieces', 'x'] outputs: 'all'
            rule { functionName: 'literal' inputToOutput { key: 'axis' value: '-1' } } }
        steps { opName: 'Split' inputs: 'all' }";
    let expected = "n/pieces, n/pieces = Split(x); n/all = Concat(n/pieces, n/pieces, x) axis=-1; p, _ = Split(n/all)";
    check("Cut", entry, "p, _ = Cut(x)", &[], expected);
}

#[test]
fn a_step_is_skipped_by_its_condition_or_when_its_optional_output_is_unwanted() {
    let entry = "steps { opName: 'Any' inputs: ['a', 'b'] outputs: 'sum' ignore: 'axis' when { present: 'b' } }
        steps { opName: 'Any' inputs: 'sum' outputs: 'y' when { attr: 'axis' noneOf: '1' } }
        steps { opName: 'Identity' inputs: 'y' outputs: 'extra' }";
    check("Pair", entry, "y = Pair(a)", &[], "y = Identity(a)");
    let all = "n/sum = Any(a, b); y = Any(n/sum) axis=0; e = Identity(y)";
    check("Pair", entry, "y, e = Pair(a, b)", &[("axis", Attr::Int(0))], all);
}

#[test]
fn versions_and_conditions_choose_one_entry() {
    let rules = toy_rules(&[
        ("Old", "untilVersion: 4 opName: 'Any'"),
        ("Old", "sinceVersion: 5 opName: 'Identity'"),
        ("Pool", "when { attr: 'format' oneOf: 'NHWC' } ignore: 'strides' opName: 'Identity'"),
    ]);
    assert_eq!(map(&rules, 4, "y = Old(x)", &[]).unwrap(), "y = Any(x)");
    assert_eq!(map(&rules, 5, "y = Old(x)", &[]).unwrap(), "y = Identity(x)");
    assert_eq!(map(&rules, 2, "y = Old(x)", &[]).unwrap_err().missing_ops()[0].version, 2);

    assert_eq!(map(&rules, 1, "y = Pool(x)", &[]).unwrap(), "y = Identity(x)");
    let error = map(&rules, 1, "y = Pool(x)", &[("format", "NCHW".into())]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(
        error.to_string(),
        r#"node "n" (toy Pool): this form is not supported: "format" is "NCHW" and should be NHWC"#
    );
}

#[test]
fn a_later_table_overrides_but_two_matches_in_one_are_an_error() {
    let mut rules = toy_rules(&[("Old", "opName: 'Any'"), ("Old", "opName: 'Any'")]);
    assert_refused(map(&rules, 3, "y = Old(x)", &[]), "two entries");
    add_table(&mut rules, &[("Old", "opName: 'Identity'")]);
    assert_eq!(map(&rules, 3, "y = Old(x)", &[]).unwrap(), "y = Identity(x)");
}

#[test]
fn nothing_is_dropped_silently() {
    let rules = toy_rules(&[("Pair", "opName: 'Identity'")]);
    let harmless = [("T", DType::F32.into()), ("_device", "cpu".into())];
    assert_eq!(map(&rules, 1, "y = Pair(a)", &harmless).unwrap(), "y = Identity(a)");
    assert_refused(map(&rules, 1, "y = Pair(a)", &[("axis", Attr::Int(0))]), "attribute \"axis\"");
    assert_refused(map(&rules, 1, "y = Pair(a)", &[("new", Attr::Int(0))]), "attribute \"new\"");
    assert_refused(map(&rules, 1, "y = Pair(a, b)", &[]), "input \"b\"");
}

#[test]
fn a_node_must_fit_its_signature() {
    let rules = toy_rules(&[("Pair", "opName: 'Any'")]);
    assert_refused(map(&rules, 1, "y = Pair(_, b)", &[]), "input \"a\" is missing");
    assert_refused(map(&rules, 1, "y = Pair(a, b, c)", &[]), "3 inputs");
    assert_refused(map(&rules, 1, "y = Pair(a)", &[("axis", "last".into())]), "has type string");
}

#[test]
fn an_entry_may_describe_an_unknown_op() {
    let gate = "inputs: ['x', 'gate'] outputs: 'y'
        steps { opName: 'Identity' inputs: 'gate' outputs: 'open' }
        steps { opName: 'Any' inputs: ['x', 'open'] outputs: 'y' }";
    let expected = "n/open = Identity(b); r = Any(a, n/open) n=2";
    check("Gate", gate, "r = Gate(a, b)", &[("n", Attr::Int(2))], expected);
    check("Alias", "opName: 'Any'", "r = Alias(a, b)", &[], "r = Any(a, b)");
    check(
        "Scaled",
        "opName: 'Any' attributes: 'scale: float = 2'",
        "r = Scaled(a)",
        &[],
        "r = Any(a) scale=2",
    );
}

#[test]
fn an_expander_must_read_what_the_node_has() {
    let mut rules = toy_rules(&[("Pair", "expander: 'first'")]);
    rules.add_expander("first", |expansion| {
        let node = Node::new("Identity", [expansion.input("a")], expansion.outputs("y"));
        expansion.emit(node)
    });
    assert_eq!(map(&rules, 1, "y = Pair(a)", &[]).unwrap(), "y = Identity(a)");
    assert_refused(map(&rules, 1, "y = Pair(a, b)", &[]), "input \"b\"");
}
