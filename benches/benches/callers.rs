//! Runs a second of one small model: from one caller on one thread, and from several callers that
//! share the default pool and budget.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_main};
use inferry::ir::{Dim, Fact, Graph, Node, Program};
use inferry::{DType, Input, Model, Tensor};
use inferry_benches::Buffer;

const ROWS: usize = 8;
const WIDTH: usize = 128;
const LAYERS: usize = 4;

/// The `.inferry` file of a perceptron.
fn perceptron() -> Vec<u8> {
    let (mut graph, mut file) = (Graph::default(), Vec::new());
    let mut x =
        graph.add_input("x", Fact::tensor(DType::F32, [Dim::named("rows"), Dim::of(WIDTH)]));
    for layer in 0..LAYERS {
        let noise = Buffer::noise(WIDTH * WIDTH + layer).values()[layer..].to_vec();
        let weights = graph.add_constant("", Tensor::from_vec([WIDTH, WIDTH], noise).unwrap());
        let [product, y] = [(); 2].map(|()| graph.add_value(""));
        graph.nodes.extend([
            Node::new("MatMul", [x, weights], [product]),
            Node::new("Tanh", [product], [y]),
        ]);
        x = y;
    }
    graph.add_output("y", x);
    Program::from(graph).write_to(&mut file).unwrap();
    file
}

/// The time in which each of `callers` threads makes `runs` runs.
fn time_runs(model: &Model, callers: u64, runs: u64) -> Duration {
    let (x, start) = (Buffer::noise(ROWS * WIDTH), Instant::now());
    let run = || model.run([("x", Input::from_slice([ROWS, WIDTH], x.values()))]).unwrap();
    thread::scope(|scope| {
        (0..callers)
            .for_each(|_| _ = scope.spawn(|| (0..runs).for_each(|_| drop(black_box(run())))));
    });
    start.elapsed()
}

fn callers() {
    let (mut criterion, file) = (Criterion::default().configure_from_args(), perceptron());
    let mut group = criterion.benchmark_group("callers");
    for (name, builder, callers) in [
        ("one, on one thread", Model::builder().threads(1), 1),
        ("one", Model::builder(), 1),
        ("two", Model::builder(), 2),
        ("four", Model::builder(), 4),
    ] {
        let model = builder.load_bytes(&file).unwrap();
        group.throughput(Throughput::Elements(callers));
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|runs| time_runs(&model, callers, runs))
        });
    }
    group.finish();
}

criterion_main!(callers);
