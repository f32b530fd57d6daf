use std::sync::{Arc, Mutex};

use inferry_ir::{Dim, Fact, Graph, Node, Value};
use inferry_ops::Site;
use inferry_runtime::Engine;
use inferry_tensor::Tensor;

use crate::support::{graph, prepare, run};

/// The graph of `text`, with `attrs` set on its one node of `op`.
fn holding(text: &str, op: &str, attrs: impl FnOnce(Node) -> Node) -> Graph {
    let mut graph = graph(text);
    let node = graph.nodes.iter_mut().find(|node| &*node.op == op).unwrap();
    *node = attrs(node.clone());
    graph
}

fn capturing(captures: usize, text: &str) -> Graph {
    Graph { captures, ..graph(text) }
}

#[test]
fn if_follows_tensorflows_truth_rule_only_when_asked() {
    let taken = |truthy: bool, cond: Tensor| {
        let mut outer = holding("c: bool; y = If c", "If", |node| {
            node.with("then_branch", graph("y = Identity 1"))
                .with("else_branch", graph("y = Identity 0"))
                .with("truthy", truthy)
        });
        let input = outer.inputs[0];
        outer[input].fact = Fact::default();
        let outputs = run(&Engine::default().prepare(outer).unwrap(), &[("c", cond)]).ok()?;
        outputs[0].tensor().unwrap().item::<i64>().ok()
    };
    assert_eq!(taken(false, Tensor::vector([false])), Some(0));
    assert_eq!(taken(false, Tensor::scalar(1f32)), None);
    assert_eq!(taken(true, Tensor::vector([false])), Some(1));
    assert_eq!(taken(true, Tensor::vector([0f32; 0])), Some(0));
    assert_eq!(taken(true, Tensor::scalar(0.5f32)), Some(1));
    assert_eq!(taken(true, Tensor::scalar(-0f32)), Some(0));
    assert_eq!(taken(true, Tensor::scalar_string("")), Some(0));
    assert_eq!(taken(true, Tensor::scalar_string("0")), Some(1));
}

#[test]
fn case_keeps_what_its_branches_agree_on_and_defaults_to_the_last() {
    let branches = ["y = Neg x", "y = Concat x x axis=0"];
    let branches = branches.map(|text| capturing(1, &format!("x: 1 2; {text}")));
    let outer = holding("i: int64; x: 1 2; y = Case i x", "Case", |node| {
        node.with("branches", branches.to_vec())
    });
    let model = Engine::default().prepare(outer).unwrap();
    let dims = model.graph()[model.graph().outputs[0].value].fact.shape().unwrap();
    assert_eq!(Vec::from_iter(dims.iter().map(Dim::size)), [None, Some(2)]);
    for (index, rows) in [(0i64, 1), (1, 2), (2, 2), (-1, 2)] {
        let x = Tensor::from_vec([1, 2], vec![1f32, 2.0]).unwrap();
        let outputs = run(&model, &[("i", Tensor::scalar(index)), ("x", x)]).unwrap();
        assert_eq!(outputs[0].tensor().unwrap().shape(), [rows, 2]);
    }
}

#[test]
fn an_assertion_guards_even_a_constant() {
    let model = prepare("x: int64; ok = Less x 3; token = Assert ok x; y = After 7 token");
    let outputs = run(&model, &[("x", Tensor::scalar(2i64))]).unwrap();
    assert_eq!(outputs, [Tensor::scalar(7i64).into()]);
    let error = run(&model, &[("x", Tensor::scalar(41i64))]).unwrap_err().to_string();
    assert!(error.contains("assertion failed") && error.contains("41"), "{error}");
}

#[test]
fn a_loop_may_not_change_an_element_type() {
    let outer = holding("x: int64; y = While x", "While", |node| {
        node.with("cond", graph("x: int64; y = Less x 3"))
            .with("body", graph("x: int64; y = Identity 0.5"))
    });
    let model = Engine::default().prepare(outer).unwrap();
    let error = run(&model, &[("x", Tensor::scalar(0i64))]).unwrap_err().to_string();
    assert!(error.contains("from int64 into float32"), "{error}");
}

#[test]
fn a_loop_changes_its_list_in_place() {
    let addresses = Arc::new(Mutex::new(Vec::new()));
    let (mut engine, seen) = (Engine::default(), addresses.clone());
    engine.registry.to_mut().add("Probe(list) -> (list)", Site::unknown, move |call| {
        let Value::List(list) = call.value(0)? else { panic!("expected a list") };
        seen.lock().unwrap().push(list.items.as_ptr().addr());
        call.take_value(0)
    });
    let of_list = |text: &str| {
        let mut graph = capturing(1, &format!("list: 1; n: int64; {text}"));
        let list = graph.inputs[0];
        graph[list].fact = Fact::default();
        graph
    };
    let cond = of_list("len = ListLength list; wide = CastLike len n; y = Less wide n");
    let mut body = of_list("pushed = ListPush list n; y = Identity pushed");
    body.nodes[1].op = "Probe".into();
    let outer = holding(
        "n: int64; long = ListNew [] n element_dtype=int64; empty = ListResize long 0;
         full = While empty n; y = ListStack full element_dtype=int64",
        "While",
        |node| node.with("cond", cond).with("body", body),
    );
    let outputs = run(&engine.prepare(outer).unwrap(), &[("n", Tensor::scalar(5i64))]).unwrap();
    assert_eq!(outputs, [Tensor::vector([5i64; 5]).into()]);
    let addresses = addresses.lock().unwrap();
    assert_eq!(*addresses, [addresses[0]; 5]);
}
