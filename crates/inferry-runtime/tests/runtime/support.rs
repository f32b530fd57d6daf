//! Graphs from text, and the checks that each rewrite gets.
//!
//! A graph is statements with `;` between them, and its output is the last value defined:
//!
//! | statement | meaning |
//! | --- | --- |
//! | `x: batch 8` | a float32 input; `ids: int64 n` for another type |
//! | `w: const 8 4` | a float32 constant of seeded noise |
//! | `y = Softmax x axis=1` | a node; an operand can also be a literal: `0.5`, `1`, `[0,2]` |
//! | `a,b = Split x` | a node with several outputs |
//! | `out y` | one more output |

use std::collections::HashMap;

use inferry_ir::{Attr, AttrKind, Dim, Fact, Graph, Node, Value, ValueId};
use inferry_ops::Registry;
use inferry_runtime::{Engine, Error, Executable, RunOptions};
use inferry_tensor::{DType, Memory, Tensor};

pub(crate) fn noise(shape: &[usize], seed: usize) -> Tensor {
    let mut state = seed as u64;
    let next = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    Tensor::from_vec(shape, std::iter::repeat_with(next).take(shape.iter().product()).collect())
        .unwrap()
}

pub(crate) fn graph(text: &str) -> Graph {
    let (mut graph, mut names, mut last) = (Graph::default(), HashMap::new(), None);
    for statement in text.split(';') {
        let (name, id) = match statement.split_whitespace().collect::<Vec<_>>()[..] {
            [] => continue,
            ["out", name] => {
                graph.add_output(name, names[name]);
                continue;
            }
            [name, "=", op, ref arguments @ ..] => {
                let outputs = add_node(&mut graph, &names, name, op, arguments);
                let mut outputs = name.split(',').zip(outputs);
                let first = outputs.next().unwrap();
                names.extend(outputs);
                first
            }
            [name, "const", ref sizes @ ..] => {
                let shape: Vec<usize> = sizes.iter().map(|size| size.parse().unwrap()).collect();
                (name, graph.add_constant(name, noise(&shape, names.len())))
            }
            [name, ref words @ ..] => {
                let dtype = words.first().and_then(|word| DType::from_name(word));
                let dims = words[usize::from(dtype.is_some())..].iter();
                let dims =
                    dims.map(|dim| dim.parse::<i64>().map_or_else(|_| Dim::named(dim), Dim::from));
                (
                    name,
                    graph.add_input(
                        name.trim_end_matches(':'),
                        Fact::tensor(dtype.unwrap_or(DType::F32), dims),
                    ),
                )
            }
        };
        names.insert(name.trim_end_matches(':'), id);
        last = Some((name, id));
    }
    let (name, id) = last.unwrap();
    graph.add_output(name, id);
    graph
}

fn add_node(
    graph: &mut Graph,
    names: &HashMap<&str, ValueId>,
    name: &str,
    op: &str,
    arguments: &[&str],
) -> Vec<ValueId> {
    let outputs: Vec<ValueId> = name.split(',').map(|name| graph.add_value(name)).collect();
    let mut node = Node::new(op, [None; 0], outputs.clone());
    for argument in arguments {
        match argument.split_once('=') {
            Some((key, text)) => {
                let kind = Registry::builtin().get(op).unwrap().signature().attr(key).unwrap().kind;
                node.attrs.set(key, Attr::parse(kind, text).unwrap());
            }
            None => node.inputs.push(Some(
                names
                    .get(argument)
                    .copied()
                    .unwrap_or_else(|| graph.add_constant("", literal(argument))),
            )),
        }
    }
    graph.nodes.push(node);
    outputs
}

fn literal(text: &str) -> Tensor {
    match Attr::parse(AttrKind::Ints, text) {
        Ok(Attr::Ints(values)) => Tensor::vector(values),
        _ => text
            .parse::<i64>()
            .map_or_else(|_| Tensor::scalar(text.parse::<f32>().expect(text)), Tensor::scalar),
    }
}

pub(crate) fn prepare(text: &str) -> Executable {
    Engine::default().prepare(graph(text)).unwrap()
}

pub(crate) fn run(model: &Executable, inputs: &[(&str, Tensor)]) -> Result<Vec<Value>, Error> {
    model.run(inputs.iter().cloned(), &RunOptions::default())
}

/// The optimised graph must give what the plain one gives on these inputs.
#[track_caller]
pub(crate) fn check_same_on(text: &str, inputs: &[(&str, Tensor)]) {
    let plain = Engine { optimize: false, ..Engine::default() }.prepare(graph(text)).unwrap();
    for (got, want) in run(&prepare(text), inputs).unwrap().iter().zip(run(&plain, inputs).unwrap())
    {
        let [got, want] = [got, &want].map(|value| value.tensor().unwrap());
        assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()));
        let [got, want] =
            [got, want].map(|tensor| tensor.cast(DType::F64, &Memory::default()).unwrap());
        for (a, b) in got.as_slice::<f64>().unwrap().iter().zip(want.as_slice::<f64>().unwrap()) {
            assert!(
                a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 2e-5 * (1.0 + b.abs()),
                "{a} is not {b}"
            );
        }
    }
}

/// The graph must become these ops, and keep its results at several sizes of its open dimensions.
#[track_caller]
pub(crate) fn check_becomes(text: &str, ops: &[&str]) {
    assert_eq!(optimized_ops(text), ops);
}

/// A near miss: the optimiser must not produce `op`, and must keep the results.
#[track_caller]
pub(crate) fn check_lacks(text: &str, op: &str) {
    assert!(!optimized_ops(text).iter().any(|found| found == op), "{op} was made of {text}");
}

#[track_caller]
pub(crate) fn optimized_ops(text: &str) -> Vec<String> {
    let source = graph(text);
    for base in [1, 4, 17] {
        let mut sizes = HashMap::new();
        let inputs = source.inputs.iter().map(|&id| {
            let mut size_of = |dim: &Dim| {
                let next = base + sizes.len();
                dim.size().unwrap_or_else(|| *sizes.entry(dim.clone()).or_insert(next))
            };
            let shape: Vec<usize> =
                source[id].fact.shape().unwrap().iter().map(&mut size_of).collect();
            let values = noise(&shape, base + 100 * id.index());
            (
                &*source[id].name,
                values.cast(source[id].fact.dtype().unwrap(), &Memory::default()).unwrap(),
            )
        });
        check_same_on(text, &inputs.collect::<Vec<_>>());
    }
    prepare(text).graph().nodes.iter().map(|node| node.op.to_string()).collect()
}
