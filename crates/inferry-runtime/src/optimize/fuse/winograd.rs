//! Gives 3 x 3 convolutions their filters in the form that Winograd's method needs.

use inferry_ir::Node;

use super::conv::{PACKED, TRANSFORMED};
use crate::optimize::editor::Editor;
use crate::optimize::pattern::{self, of};

/// Stands for a height or a width that is left open. A run on tiny images still sums directly.
const LIKELY_SIDE: i64 = 32;

/// It follows the other fusions, so that the filters are transformed once, with all their factors.
pub(in crate::optimize) fn transform_filters(graph: &mut Editor, node: &Node) -> Option<Node> {
    let attrs = graph.attrs(of(node, "PackedConv")?);
    if !matches!(attrs.get::<&[i64]>("weight_shape"), [_, _, 3, 3])
        || attrs.get::<Option<&[i64]>>("strides").into_iter().flatten().any(|step| *step != 1)
        || node.input(TRANSFORMED).is_some()
    {
        return None;
    }
    let (dims, height) =
        (graph.shape(node.output(0)?), if attrs.get("channels_last") { 1 } else { 2 });
    let expected = [(0, 1), (height, LIKELY_SIDE), (height + 1, LIKELY_SIDE)]
        .map(|(axis, likely)| dims.and_then(|dims| dims.get(axis)?.value()).unwrap_or(likely));
    let mut transform = pattern::node("TransformFilters", [node.input(PACKED)?])
        .with("expected", expected.to_vec());
    for name in ["weight_shape", "group"] {
        transform.attrs.set(name, node.attrs.get(name)?.clone());
    }
    let transformed = graph.emit(transform)?;
    graph.fact(transformed).tensor_value().filter(|values| !values.is_empty())?;
    let mut conv = node.clone();
    conv.inputs.resize(TRANSFORMED, None);
    conv.inputs.push(Some(transformed));
    Some(conv)
}
