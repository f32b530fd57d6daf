//! Moves the transpose that puts the channels first to after the node that reads it.

use inferry_ir::{Fact, Node, ValueId};
use inferry_ops::Layout;
use inferry_tensor::Tensor;

use super::{channels_last, source_with_channels_last, then_channels_first, to_first, to_last};
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::of;

const REDUCTIONS: [&str; 4] = ["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"];

pub(super) fn through(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    if graph.op(node).is_elementwise() || &*node.op == "Concat" {
        return all_inputs(graph, node);
    }
    let source = source_with_channels_last(graph, node.input(0)?)?;
    let (rank, attrs) = (graph.fact(source).rank()?, graph.attrs(node));
    let every_axis = || Vec::from_iter(0..rank as i64);
    let mut moved = node.clone();
    moved.inputs[0] = Some(source);
    match &*node.op {
        _ if graph.preferred_layout(node) == Layout::Follows => {
            moved.attrs.set("channels_last", true)
        }
        "QuantizeLinear" | "DequantizeLinear"
            if graph.scalar_shaped(node.input(1)?) && attrs.get::<i64>("block_size") == 0 => {}
        "Resize" => {
            let axes = attrs.get::<Option<&[i64]>>("axes").map_or_else(every_axis, <[i64]>::to_vec);
            moved.attrs.set("axes", moved_axes(&axes, rank)?);
        }
        "Pad" => {
            let axes =
                node.input(3).map_or_else(|| Some(every_axis()), |axes| graph.fact(axes).ints())?;
            set_axes(graph, &mut moved, 3, moved_axes(&axes, rank)?);
        }
        "Slice" => {
            let axes = moved_axes(&graph.fact(node.input(3)?).ints()?, rank)?;
            set_axes(graph, &mut moved, 3, axes);
        }
        op if REDUCTIONS.contains(&op) => {
            let axes = moved_axes(&graph.fact(node.input(1)?).ints()?, rank)?;
            // With every spatial axis gone, batch and channel are left in either layout.
            let is_global = (1..rank as i64 - 1).all(|axis| axes.contains(&axis));
            let keeps_rank = attrs.get::<bool>("keepdims");
            (!axes.is_empty() && (keeps_rank || is_global)).then_some(())?;
            set_axes(graph, &mut moved, 1, axes);
            if !keeps_rank {
                return Some(Rewrite::Node(moved));
            }
        }
        _ => return None,
    }
    then_channels_first(graph, moved, rank)
}

fn all_inputs(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let rank = graph.fact(node.output(0)?).rank()?;
    let is_moved = |id: ValueId| {
        graph.fact(id).rank() == Some(rank) && source_with_channels_last(graph, id).is_some()
    };
    if !node.reads().any(is_moved) || !node.reads().all(|id| graph.fact(id).rank().is_some()) {
        return None;
    }
    let mut moved = node.clone();
    if &*node.op == "Concat" {
        moved.attrs.set("axis", moved_axes(&[graph.attrs(node).get("axis")], rank)?[0]);
    }
    for id in moved.inputs.iter_mut().flatten() {
        *id = channels_last(graph, *id, rank)?;
    }
    then_channels_first(graph, moved, rank)
}

/// Where axes of a tensor with its channels first are when its channels are last.
fn moved_axes(axes: &[i64], rank: usize) -> Option<Vec<i64>> {
    let places = to_first(rank);
    let place = |axis: i64| {
        places.get(usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok()?).copied()
    };
    axes.iter().copied().map(place).collect()
}

fn set_axes(graph: &mut Editor, node: &mut Node, position: usize, axes: Vec<i64>) {
    node.inputs.resize(node.inputs.len().max(position + 1), None);
    node.inputs[position] = Some(graph.constant(Tensor::vector(axes)));
}

/// A Split has several outputs, and each gets its own transpose.
pub(crate) fn through_split(graph: &mut Editor, node: &Node) -> Option<Vec<Node>> {
    let source = source_with_channels_last(graph, of(node, "Split")?.input(0)?)
        .filter(|_| node.input(2).is_none())?;
    let rank = graph.fact(source).rank()?;
    let mut split =
        node.clone().with("axis", moved_axes(&[graph.attrs(node).get("axis")], rank)?[0]);
    split.inputs[0] = Some(source);
    let mut transposes = Vec::new();
    for output in split.outputs.iter_mut().flatten() {
        let dims = graph.shape(*output).filter(|dims| dims.len() == rank)?;
        let fact = Fact::tensor(
            graph.fact(*output).dtype(),
            to_last(rank).into_iter().map(|axis| dims[axis as usize].clone()),
        );
        let part = graph.value(fact);
        transposes.push(
            Node::new("Transpose", [part], [std::mem::replace(output, part)])
                .with("perm", to_first(rank)),
        );
    }
    Some([split].into_iter().chain(transposes).collect())
}
