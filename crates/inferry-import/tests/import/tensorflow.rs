//! The structure of TensorFlow graphs. The command line's cases check what they compute.

use inferry_import::tensorflow::Selection;
use inferry_import::{ImportError, Importer};
use inferry_ir::Graph;
use inferry_tensor::{Memory, Tensor};

use crate::support::{assert_refused, main_graph, render};

const X: &str =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }";

fn import(text: &str, outputs: &[&str]) -> Result<Graph, ImportError> {
    let outputs: Vec<String> = outputs.iter().map(|&name| name.into()).collect();
    let selection = Selection { outputs: &outputs, ..Selection::default() };
    Importer::new(Memory::new(1 << 26)).import_graph_def_text(text, selection).map(main_graph)
}

/// The fields of a node that is written as `name Op inputs...`.
fn fields(line: &str) -> String {
    let keys = ["name", "op"].into_iter().chain(std::iter::repeat("input"));
    keys.zip(line.split(' ')).map(|(key, word)| format!("{key}: '{word}' ")).collect()
}

fn graph(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("node {{ {} }}\n", fields(line))).collect::<String>() + X
}

/// A function of `a`, whose result `r` is `result`.
fn function(name: &str, lines: &[&str], result: &str) -> String {
    let nodes: String =
        lines.iter().map(|line| format!("node_def {{ {} }}", fields(line))).collect();
    format!(
        "function {{ signature {{ name: '{name}' input_arg {{ name: 'a' }} output_arg {{ name: 'r' }} }}
           {nodes} ret {{ key: 'r' value: '{result}' }} }}"
    )
}

fn constant(tensor: &str) -> Result<Tensor, ImportError> {
    let value = format!("attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}");
    let graph = import(&format!("node {{ name: 'c' op: 'Const' {value} }}"), &[])?;
    Ok(graph[graph.outputs[0].value].fact.tensor_value().unwrap().clone())
}

#[test]
fn the_outputs_are_what_nothing_reads_and_nodes_come_in_any_order() {
    let graph = import(&graph(&["z Neg y", "y Identity w", "w Abs x", "v Exp x"]), &[]).unwrap();
    assert_eq!(render(&graph), "w = Abs(x); z = Neg(w); v = Exp(x)");
    assert_eq!(graph.outputs.iter().map(|output| &*output.name).collect::<Vec<_>>(), ["z", "v"]);
}

#[test]
fn only_what_the_outputs_need_must_be_supported() {
    let text = graph(&["y Abs x", "u Odd y", "v Stranger u"]);
    assert_eq!(render(&import(&text, &["y:0"]).unwrap()), "y = Abs(x)");
    assert_refused(import(&text, &[]), "ops: Odd, Stranger");
}

#[test]
fn broken_graphs_are_refused() {
    for (lines, words) in [
        (&["y Abs ghost"][..], "reads \"ghost\""),
        (&["y Abs z", "z Abs y"], "cycle"),
        (&["y Abs x", "y Neg x"], "two nodes"),
        (&["y Abs x", "z Abs y:1"], "no output 1"),
        (&["v VarHandleOp", "y ReadVariableOp v"], "must be frozen"),
        (&["y ReadFile x"], "no asset"),
    ] {
        assert_refused(import(&graph(lines), &[]), words);
    }
    assert_refused(import(&graph(&["y Abs x"]), &["why"]), "its outputs are [\"y\"]");
}

#[test]
fn text_is_read_as_editors_save_it() {
    let clean = graph(&["y Abs x"]);
    let saved = format!("\u{feff}# A comment {{\r\n{}", clean.replace('\n', "\r\n"));
    assert_eq!(import(&saved, &[]).unwrap(), import(&clean, &[]).unwrap());
    let nested = format!("node {{ {}", "attr { value { func { ".repeat(10_000));
    assert_refused(import(&nested, &[]), "nested");
}

#[test]
fn constants_take_every_form() {
    let three = "tensor_shape { dim { size: 3 } }";
    let read = |fields: &str| constant(&format!("{three} {fields}"));
    assert_eq!(read("dtype: DT_INT8 int_val: [4, -5]").unwrap(), Tensor::vector([4_i8, -5, -5]));
    assert_eq!(read("dtype: DT_DOUBLE").unwrap(), Tensor::vector([0.0_f64; 3]));
    assert_eq!(
        read(r"dtype: DT_STRING tensor_content: '\002\000\001abc'").unwrap(),
        Tensor::from_strings(["ab", "", "c"])
    );
    assert_refused(read("dtype: DT_INT16 tensor_content: 'abc'"), "3 bytes");
    assert_refused(read(r"dtype: DT_STRING tensor_content: '\002\000\011abc'"), "3 strings");
    assert_refused(constant("dtype: DT_FLOAT tensor_shape { dim { size: -1 } }"), "known");
}

#[test]
fn calls_are_inlined_within_limits() {
    let tower = |height: usize, calls: usize| {
        let level = |at: usize| {
            let [first, second] = [format!("p f{} a", at + 1), format!("q f{} p:r:0", at + 1)];
            function(&format!("f{at}"), &[&*first, &second][..calls], ["p:r:0", "q:r:0"][calls - 1])
        };
        let levels: String = (1..height).map(level).collect();
        let top = function(&format!("f{height}"), &["n Neg a"], "n:y:0");
        import(&format!("{} library {{ {levels} {top} }}", graph(&["y f1 x"])), &[])
    };
    assert_eq!(tower(4, 2).unwrap().nodes.len(), 8);
    assert_eq!(render(&tower(30, 1).unwrap()), "n = Neg(x)");
    assert_refused(tower(31, 1), "nested more than 30");
    assert_refused(tower(30, 2), "inlining");

    let endless = function("f", &["p f a"], "p:r:0");
    assert_refused(
        import(&format!("{} library {{ {endless} }}", graph(&["y f x"])), &[]),
        "recursive",
    );
}

#[test]
fn a_loop_captures_what_it_never_changes() {
    let text = format!(
        "{} node {{ {} attr {{ key: 'cond' value {{ func {{ name: 'cond' }} }} }}
                       attr {{ key: 'body' value {{ func {{ name: 'body' }} }} }} }}
         library {{
           function {{ signature {{ name: 'cond' {arguments} output_arg {{ name: 'r' }} }}
             node_def {{ {} }} ret {{ key: 'r' value: 'less:z:0' }} }}
           function {{ signature {{ name: 'body' {arguments} output_arg {{ name: 'r' }} output_arg {{ name: 's' }} }}
             node_def {{ {} }} node_def {{ {} }}
             ret {{ key: 'r' value: 'twice:z:0' }} ret {{ key: 's' value: 'same:output:0' }} }} }}",
        graph(&["bound Exp x"]),
        fields("loop While x bound"),
        fields("less Less a b"),
        fields("twice Mul a a"),
        fields("same Identity b"),
        arguments = "input_arg { name: 'a' } input_arg { name: 'b' }",
    );
    let graph = import(&text, &["loop", "loop:1"]).unwrap();
    let [bound, repeat] = &graph.nodes[..] else { panic!("{}", render(&graph)) };
    assert_eq!(Some(graph.outputs[1].value), bound.output(0));
    assert_eq!(repeat.outputs.len(), 1);
    assert!(repeat.attrs.graphs().all(|part| (part.inputs.len(), part.captures) == (2, 1)));
}

#[test]
fn a_tensor_array_is_not_read_through_an_outdated_flow() {
    let text = |read: &str| {
        let array = format!(
            "node {{ {} attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} }}",
            fields("array TensorArrayV3 x")
        );
        array + &graph(&["write TensorArrayWriteV3 array x x array:1", "wait NoOp ^write", read])
    };
    assert_refused(
        import(&text("y TensorArraySizeV3 array array:1 ^wait"), &["y"]),
        "flow from before",
    );
    for sound in ["y TensorArraySizeV3 array write ^wait", "y TensorArraySizeV3 array array:1"] {
        import(&text(sound), &["y", "write"]).unwrap();
    }
}
