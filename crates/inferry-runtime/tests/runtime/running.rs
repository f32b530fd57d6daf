use std::sync::Arc;
use std::time::Instant;

use inferry_ir::{ErrorKind, Fact, Node};
use inferry_ops::Site;
use inferry_runtime::{Engine, Profile, RunOptions};
use inferry_tensor::Tensor;

use crate::support::{graph, noise, prepare, run};

#[test]
fn an_output_that_is_also_read_is_not_written_over() {
    let model = prepare("x: 32; a = Neg x; out a; out a; y = Neg a");
    let (x, negated) = (Tensor::vector([1f32; 32]), Tensor::vector([-1f32; 32]));
    assert_eq!(
        run(&model, &[("x", x.clone())]).unwrap(),
        [negated.clone().into(), negated.into(), x.into()]
    );
}

#[test]
fn threads_share_a_model() {
    let model = prepare("x: n 40; w: const 40 40; p = MatMul x w; y = Softmax p");
    let answer = |seed| run(&model, &[("x", noise(&[200, 40], seed))]).unwrap();
    let together = std::thread::scope(|scope| {
        [0, 1, 2].map(|seed| scope.spawn(move || answer(seed))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(together, [0, 1, 2].map(answer));
}

#[test]
fn a_deadline_or_a_flag_stops_a_run() {
    let late = RunOptions { deadline: Some(Instant::now()), ..RunOptions::default() };
    let cancelled = RunOptions { cancel: Some(Arc::new(true.into())), ..RunOptions::default() };
    for (options, kind) in [(late, ErrorKind::TimedOut), (cancelled, ErrorKind::Cancelled)] {
        let error = prepare("x: 1; y = Neg x").run([("x", noise(&[1], 0))], &options).unwrap_err();
        assert_eq!(error.kind(), kind);
    }
}

#[test]
fn a_profile_counts_calls_and_arithmetic() {
    let profile = Profile::default();
    let options = RunOptions { profile: Some(profile.clone()), ..RunOptions::default() };
    prepare("x: 2 3; w: const 3 5; y = MatMul x w")
        .run([("x", noise(&[2, 3], 0))], &options)
        .unwrap();
    let [entry] = &profile.entries()[..] else { panic!("expected one op") };
    assert_eq!((&*entry.op, entry.calls, entry.flops), ("Linear", 1, 60));
}

#[test]
fn a_subgraph_is_optimised_with_the_constants_it_captures() {
    let mut engine = Engine::default();
    engine.registry.to_mut().add(
        "Apply(captures...) -> (output) {body: graph}",
        Site::unknown,
        |call| {
            let inputs = (0..call.input_count())
                .map(|index| call.take_value(index))
                .collect::<Result<_, _>>()?;
            call.run_subgraph("body", 0, inputs)
        },
    );
    let mut body = graph("x: n 2; w: 2 2; y = MatMul x w");
    body.captures = 2;
    let mut outer = inferry_ir::Graph::default();
    let x = outer.add_input("x", Fact::default());
    let w = outer.add_constant("w", Tensor::from_vec([2, 2], vec![1f32, 2.0, 3.0, 4.0]).unwrap());
    let y = outer.add_value("y");
    outer.nodes.push(Node::new("Apply", [x, w], [y]).with("body", body));
    outer.add_output("y", y);
    let model = engine.prepare(outer).unwrap();
    assert_eq!(model.op_counts().into_keys().collect::<Vec<_>>(), ["Apply", "Linear"]);
    assert_eq!(
        run(&model, &[("x", Tensor::vector([1f32, 1.0]))]).unwrap(),
        [Tensor::vector([4f32, 6.0]).into()]
    );
}

#[test]
fn the_init_graph_feeds_captures_by_name() {
    let mut main = graph("x: int64 1; offset: int64 1; y = Add x offset");
    main.captures = 1;
    let engine = Engine::default();
    engine.initialize(&mut main, graph("offset = Mul [6] [7]")).unwrap();
    let outputs = run(&engine.prepare(main).unwrap(), &[("x", Tensor::vector([1i64]))]).unwrap();
    assert_eq!(outputs, [Tensor::vector([43i64]).into()]);
}
