//! Nodes whose output is their input.

use inferry_ir::Node;

use crate::optimize::editor::{Editor, Rewrite};

pub(crate) fn remove(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (input, output) = (node.input(0)?, node.output(0)?);
    let idle = match &*node.op {
        "Identity" => true,
        "Dropout" => drops_nothing(graph, node),
        "Cast" | "CastLike" => {
            graph.fact(input).dtype().is_some_and(|dtype| graph.fact(output).dtype() == Some(dtype))
        }
        "Concat" => node.inputs.len() == 1 && graph.same_shape(input, output),
        "Reshape" | "Flatten" | "Squeeze" | "Tile" | "EnsureShape" | "BroadcastTo" => {
            graph.same_shape(input, output)
        }
        "Transpose" => graph.perm(node)?.is_sorted(),
        "Slice" => {
            let forwards =
                node.input(4).map_or(Some(Vec::new()), |steps| graph.fact(steps).ints())?;
            graph.same_shape(input, output) && forwards.iter().all(|step| *step > 0)
        }
        "Expand" => {
            // The shapes alone would also be equal where a size that does not fit fails the run.
            let (dims, asked) = (graph.shape(input)?, graph.fact(node.input(1)?).elements()?);
            let mut pairs = dims.iter().rev().zip(asked.iter().rev());
            asked.len() <= dims.len()
                && pairs.all(|(dim, asked)| dim == asked || asked.value() == Some(1))
        }
        _ => false,
    };
    idle.then_some(Rewrite::Value(input))
}

/// Whether a Dropout is known to be outside training, or to have a ratio of 0.
fn drops_nothing(graph: &Editor, node: &Node) -> bool {
    let is_zero = |index| {
        let value = node.input(index).and_then(|id| graph.fact(id).tensor_value());
        let bytes = value.filter(|value| value.len() == 1).and_then(|value| value.as_bytes().ok());
        bytes.is_some_and(|bytes| bytes.iter().all(|byte| *byte == 0))
    };
    node.input(2).is_none() || is_zero(2) || is_zero(1)
}
