use inferry_proto::tensorflow::GraphDef;
use inferry_proto::tensorflow::attr_value::Value;

use super::{proto, raise, retain_outermost};
use crate::Result;

/// Statements of the form `name Op inputs...`. `Invariant` is an Enter.
fn graph(text: &str) -> GraphDef {
    let node = |statement: &str| {
        let words: Vec<_> = statement.split_whitespace().map(String::from).collect();
        let attrs = [
            ("frame_name", Value::S(b"frame".into())),
            ("is_constant", Value::B(words[1] == "Invariant")),
            ("num_outs", Value::I(3)),
        ];
        proto::node(&words[0], &words[1].replace("Invariant", "Enter"), words[2..].into(), attrs)
    };
    let node = format!("x Placeholder; p Placeholder; {text}").split(';').map(node).collect();
    GraphDef { node, ..GraphDef::default() }
}

fn raised(text: &str) -> Result<GraphDef> {
    let mut graph = graph(text);
    raise(&mut graph, ["y"]).map(|()| graph)
}

/// The ops of each new function, without those that only pass values on.
fn functions(text: &str) -> Vec<String> {
    let functions = raised(text).unwrap().library.unwrap().function;
    let ops = functions.iter().map(|function| {
        let ops = function.node_def.iter().map(|node| &*node.op);
        Vec::from_iter(ops.filter(|op| !op.starts_with("Identity"))).join(" ")
    });
    ops.collect()
}

const LOOP: &str = "e RefEnter x; m RefMerge n e; k Invariant p; less Less m k; c LoopCond less;
    s RefSwitch m c; out RefExit s";

#[test]
fn merges_that_share_work_become_one_conditional() {
    let text = "s Switch x p; shared Exp s:1; a Merge s shared; b Merge shared s; y Add a b";
    assert_eq!(functions(text), ["", "Exp"]);
}

#[test]
fn conditionals_in_sequence_on_one_predicate_stay_apart() {
    let text = "s Switch x p; a Exp s:1; m Merge s a; t Switch m p; b Neg t; y Merge b t:1";
    let mut found = functions(text);
    found.sort();
    assert_eq!(found, ["", "", "Exp", "Neg"]);
}

#[test]
fn an_index_selects_among_many_branches() {
    let text = "s _SwitchN x p; a Exp s:2; b Neg s; y Merge a b s:1";
    assert_eq!(functions(text), ["Neg", "", "Exp"]);
}

#[test]
fn a_merge_waits_only_for_the_taken_branch() {
    let text = "s Switch x p; check Assert s:1; y Merge s s:1 ^check";
    assert_eq!(functions(text), ["", "Assert"]);
}

#[test]
fn a_loop_holds_a_conditional() {
    let body = "t Switch s:1 k; a Exp t; j Merge a t:1; n RefNextIteration j; y Identity out";
    assert_eq!(functions(&format!("{LOOP}; {body}")), ["Exp", "", "Less", "If"]);
}

#[test]
fn a_long_branch_needs_no_deep_stack() {
    let chain: String = (0..50_000).map(|i| format!("n{} Neg n{i};", i + 1)).collect();
    assert_eq!(functions(&format!("n0 Switch x p; {chain} y Merge n50000 n0:1")).len(), 2);
}

#[test]
fn unstructured_uses_are_refused_only_where_they_are_reached() {
    let first_turn_only = format!("{LOOP}; n NextIteration e; y Identity out");
    for (text, fault) in [
        ("y Merge x p", "one value from each branch"),
        ("s Switch x p; y Neg s:1", "inside a branch"),
        ("s Switch x p; y Add s s:1", "two branches"),
        ("y Exit x", "final state"),
        ("a Neg y; y Switch a p", "cycle"),
        ("y Switch x", "lacks"),
        (&first_turn_only, "cannot read output 0 of \"e\""),
    ] {
        let error = raised(text).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    assert!(functions("unused Merge x p; y Neg x").is_empty());
}

#[test]
fn values_inside_a_branch_are_no_default_outputs() {
    let graph = graph("s Switch x p; t Identity s:1; spare Const ^t; y Merge s t");
    let mut names = ["s:1", "spare", "y"].map(String::from).to_vec();
    retain_outermost(&graph, &mut names).unwrap();
    assert_eq!(names, ["y"]);
}
