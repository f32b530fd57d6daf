//! Gives 3 x 3 convolutions their filters in the form that Winograd's method needs.

use inferry_ir::{Node, ValueId};

use super::conv::{PACKED, TRANSFORMED};
use crate::optimize::editor::Editor;
use crate::optimize::pattern;

/// Stands for a height or a width that is left open. A run on tiny images still sums directly.
const LIKELY_SIDE: i64 = 32;

/// It follows the other fusions, so that the filters are transformed once, with all their factors.
pub(in crate::optimize) fn transform_filters(graph: &mut Editor, node: &Node) -> Option<Node> {
    match &*node.op {
        "PackedConv" if node.input(TRANSFORMED).is_none() => {
            let transformed = transform(graph, node, ("TransformFilters", "weight_shape"), PACKED)?;
            graph.fact(transformed).tensor_value().filter(|values| !values.is_empty())?;
            let mut conv = node.clone();
            conv.inputs.resize(TRANSFORMED, None);
            conv.inputs.push(Some(transformed));
            Some(conv)
        }
        "QuantizedConv" | "ConvInteger" | "QLinearConv" => {
            let (mut conv, slot) =
                (node.clone(), if &*node.op == "QLinearConv" { 3 } else { PACKED });
            conv.inputs[slot] =
                Some(transform(graph, node, ("TransformIntegerFilters", "packed_shape"), slot)?);
            Some(conv)
        }
        _ => None,
    }
}

/// What `op` makes of the packed filters in input `slot`, whose sizes are in the attribute `shape`.
fn transform(
    graph: &mut Editor,
    node: &Node,
    (op, shape): (&str, &str),
    slot: usize,
) -> Option<ValueId> {
    let attrs = graph.attrs(node);
    let is_strided =
        attrs.get::<Option<&[i64]>>("strides").into_iter().flatten().any(|step| *step != 1);
    (matches!(attrs.get::<Option<&[i64]>>(shape)?, [_, _, 3, 3]) && !is_strided).then_some(())?;
    let (dims, height) =
        (graph.shape(node.output(0)?), if attrs.get("channels_last") { 1 } else { 2 });
    let expected = [(0, 1), (height, LIKELY_SIDE), (height + 1, LIKELY_SIDE)]
        .map(|(axis, likely)| dims.and_then(|dims| dims.get(axis)?.value()).unwrap_or(likely));
    let transform = pattern::node(op, [node.input(slot)?])
        .with("expected", expected.to_vec())
        .with("group", attrs.get::<i64>("group"))
        .with(shape, node.attrs.get(shape)?.clone());
    graph.has_constant_inputs(&transform).then(|| graph.emit(transform))?
}
