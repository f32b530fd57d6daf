//! Tells the optimiser that a caller does not read its outputs' padding.

use inferry_ir::{Graph, Node};
use inferry_tensor::{DType, Tensor};

/// Multiplies each output that has a vector for each token by 0 where the input `mask` is 0.
/// Tells whether there is such an input.
pub(crate) fn mask_outputs(graph: &mut Graph, mask: &str) -> bool {
    let is_mask = |id: &_| *graph[*id].name == *mask && graph[*id].fact.rank() == Some(2);
    let Some(mask) = graph.inputs.iter().copied().find(is_mask) else { return false };
    let [real, ones, weights] =
        ["real tokens", "ones", "token weights"].map(|name| graph.add_value(name));
    let last_axis = graph.add_constant("last axis", Tensor::vector([2i64]));
    graph.nodes.extend([
        Node::new("Cast", [mask], [real]).with("to", DType::Bool),
        Node::new("Cast", [real], [ones]).with("to", DType::F32),
        Node::new("Unsqueeze", [ones, last_axis], [weights]),
    ]);
    for index in 0..graph.outputs.len() {
        let (declared, value) = (&graph.outputs[index].declared, graph.outputs[index].value);
        let has_tokens = matches!(declared.shape(), Some([_, positions, _]) if Some(positions) == graph[mask].fact.shape().and_then(<[_]>::last));
        if has_tokens && declared.dtype() == Some(DType::F32) {
            graph.outputs[index].value = graph.add_value("masked output");
            graph.nodes.push(Node::new("Mul", [value, weights], [graph.outputs[index].value]));
        }
    }
    true
}
