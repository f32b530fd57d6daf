//! Chains of Shape, Gather, Unsqueeze and Concat.

use inferry_ir::Node;
use inferry_tensor::DType;

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern;

/// Reads a list of sizes straight from the earliest tensors that have them.
///
/// Equal lists then become one node, and stop holding on to the tensors they were read from.
pub(super) fn pick_dims(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [Some(output)] = node.outputs[..] else { return None };
    let fact = graph.fact(output);
    let rank = fact.rank().filter(|rank| *rank <= 1)?;
    let dtype = fact.dtype().filter(|dtype| matches!(dtype, DType::I32 | DType::I64))?;
    let (mut tensors, mut sources, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for element in fact.elements()? {
        let (source, value) = match element.value() {
            Some(value) => (-1, value),
            None => {
                let (tensor, axis) = graph.dim_source(&element)?;
                if !tensors.contains(&tensor) {
                    tensors.push(tensor);
                }
                (tensors.iter().position(|known| *known == tensor)? as i64, axis as i64)
            }
        };
        sources.push(source);
        values.push(value);
    }
    let picked = pattern::node("PickDims", tensors)
        .with("sources", sources)
        .with("values", values)
        .with("scalar", rank == 0)
        .with("to", dtype);
    let unchanged = picked.op == node.op && picked.inputs == node.inputs;
    (!unchanged).then_some(Rewrite::Node(picked))
}
