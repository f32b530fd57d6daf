//! What a run takes and gives, and how it fails.

use std::error::Error as _;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inferry_ir::{ErrorKind, Fact, Graph, Node, Program, Value};
use inferry_model::{Error, Input, Model, ModelBuilder, Profile, RunOptions, inputs};
use inferry_ops::{Registry, Site};
use inferry_tensor::{Tensor, TensorError};
use ndarray::{Array2, Ix2, array};

const AFFINE: &str = "tests/models/affine.onnx";

/// A model of one node, from the inputs `a` and `b` as far as it takes them, to `y`.
fn one_node(builder: ModelBuilder, op: &str, inputs: usize) -> Model {
    let (mut graph, mut file) = (Graph::default(), Vec::new());
    let inputs = Vec::from_iter(
        ["a", "b"][..inputs].iter().map(|name| graph.add_input(name, Fact::default())),
    );
    let y = graph.add_value("y");
    graph.nodes.push(Node::new(op, inputs, [y]));
    graph.add_output("y", y);
    Program::from(graph).write_to(&mut file).unwrap();
    builder.load_bytes(&file).unwrap()
}

#[test]
fn every_kind_of_input_gives_the_same() -> Result<(), Error> {
    let (model, x) = (Model::load(AFFINE)?, array![[1f32, 2.0], [0.0, 0.0]]);
    let (tensor, columns) = (Tensor::try_from(x.view())?, x.t().as_standard_layout().into_owned());
    let kinds: [Input; 7] = [
        tensor.clone().into(),
        (&tensor).into(),
        x.clone().into(),
        (&x).into(),
        x.view().into(),
        columns.t().into(),
        Input::from_slice([2, 2], tensor.as_slice::<f32>()?),
    ];
    for input in kinds {
        let y: Array2<f32> = model.run([("x", input)])?.take("y")?.into_array()?;
        assert_eq!(y, array![[7.5, 9.5], [0.5, -0.5]]);
    }
    Ok(())
}

#[test]
fn no_result_and_no_op_keeps_a_borrowed_input() -> Result<(), Error> {
    let (mut ops, kept) = (Registry::default(), Arc::new(Mutex::new(Vec::new())));
    let store = kept.clone();
    ops.add("Keep(x) -> (y)", Site::like_input, move |call| {
        store.lock().unwrap().push(call.tensor(0)?.clone());
        call.take(0)
    });
    let mut x = vec![1f32; 100];
    let run = |op| {
        one_node(Model::builder().ops(ops.clone()), op, 1)
            .run([("a", Input::from_slice([100], &x))])
    };
    let mut outputs = [run("Identity")?, run("SequenceConstruct")?, run("Keep")?];
    x.fill(0.0);
    let ones = Tensor::vector([1f32; 100]);
    assert_eq!(outputs[0].take("y")?, ones);
    assert_eq!(outputs[1].take_value("y")?, Value::sequence([ones.clone()]));
    assert_eq!(*kept.lock().unwrap(), [ones]);
    Ok(())
}

#[test]
fn outputs_are_iterated_and_taken() -> Result<(), Error> {
    let model = one_node(Model::builder(), "Add", 2);
    let mut outputs =
        model.run(inputs!["a" => &array![[1i64, 2]], "b" => Tensor::scalar(10i64)])?;
    assert_eq!(Vec::from_iter((&outputs).into_iter().map(|(name, _)| name)), ["y"]);
    let (name, value) = outputs.clone().into_iter().next().unwrap();
    assert_eq!((&*name, value.view::<i64, Ix2>()?), ("y", array![[11, 12]].view()));
    assert_eq!(outputs.take("y")?.into_vec::<i64>()?, [11, 12]);
    assert!(outputs.is_empty() && outputs.take("y").is_err());
    Ok(())
}

#[test]
fn errors_tell_their_causes_apart() -> Result<(), Error> {
    let (model, x) = (Model::load(AFFINE)?, array![[1f32, 2.0]]);
    let kind = |options| model.run_with([("x", &x)], &options).unwrap_err().kind();
    assert_eq!(kind(RunOptions::default().with_timeout(Duration::ZERO)), ErrorKind::TimedOut);
    assert_eq!(
        kind(RunOptions::default().with_cancel(AtomicBool::new(true).into())),
        ErrorKind::Cancelled
    );

    let small = Model::builder().max_memory(10_000).load(AFFINE)?;
    let error = small.run([("x", Array2::<f32>::zeros((10_000, 2)))]).unwrap_err();
    assert_eq!(
        (error.kind(), error.node().map(|node| &*node.framework)),
        (ErrorKind::OutOfMemory, Some("onnx"))
    );
    assert!(matches!(
        error.source().unwrap().downcast_ref(),
        Some(TensorError::OutOfMemory { .. })
    ));

    assert_eq!(model.run([("x", array![[1i64, 2]])]).unwrap_err().input(), Some("x"));
    assert_eq!(model.run([("ex", &x)]).unwrap_err().input(), Some("ex"));
    assert_eq!(model.run([("x", Input::from_slice([3], &[1f32]))]).unwrap_err().input(), Some("x"));
    let absent = Model::load("tests/models/absent.onnx").unwrap_err();
    let cause = absent.source().unwrap().downcast_ref().map(std::io::Error::kind);
    assert_eq!((absent.kind(), cause), (ErrorKind::Io, Some(std::io::ErrorKind::NotFound)));
    Ok(())
}

#[test]
fn a_profile_has_each_node() -> Result<(), Error> {
    let (model, profile) = (Model::builder().optimize(false).load(AFFINE)?, Profile::default());
    for _ in 0..3 {
        model.run_with(
            [("x", array![[1f32, 2.0]])],
            &RunOptions::default().with_profile(&profile),
        )?;
    }
    let nodes = profile
        .nodes()
        .into_iter()
        .map(|node| (node.origin.unwrap().op.to_string(), node.totals.calls));
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort();
    assert_eq!(nodes, [("Add".into(), 3), ("MatMul".into(), 3)]);
    Ok(())
}
