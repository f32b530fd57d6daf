//! Keeps the channels last through a whole network, as the convolution kernels want them.
//!
//! An op that can work with its channels last is put between two transposes. The one after it then
//! sinks through whatever does not care about the layout, until it meets the one before the next
//! such op, and the two cancel. Transposes are left only at the network's edges.

mod sink;

use inferry_ir::{Node, ValueId};
use inferry_ops::Layout;

pub(super) use self::sink::through_split;
use super::editor::{Editor, Rewrite, Rule};
use super::pattern;

pub(super) const RULES: &[Rule] = &[
    prefer_channels_last,
    sink::through,
    super::simplify::merge_transposes,
    super::simplify::remove_no_op,
];

/// The permutation that moves the channels from the last axis to the second.
fn to_first(rank: usize) -> Vec<i64> {
    let last = rank as i64 - 1;
    [0, last].into_iter().chain(1..last).collect()
}

/// The permutation that undoes [`to_first`].
fn to_last(rank: usize) -> Vec<i64> {
    [0].into_iter().chain(2..rank as i64).chain([1]).collect()
}

fn prefer_channels_last(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let input = node.input(0)?;
    (graph.preferred_layout(node) == Layout::ChannelsLast).then_some(())?;
    let rank = graph.fact(input).rank().filter(|rank| *rank > 2)?;
    let mut moved = node.clone().with("channels_last", true);
    moved.inputs[0] = Some(channels_last(graph, input, rank)?);
    then_channels_first(graph, moved, rank)
}

/// The value that `id` is with its channels moved first, if it is made that way.
fn source_with_channels_last(graph: &Editor, id: ValueId) -> Option<ValueId> {
    let transpose = graph.made_by(id, "Transpose")?;
    let perm = graph.perm(transpose)?;
    transpose.input(0).filter(|_| perm.len() > 2 && perm == to_first(perm.len()))
}

/// A value that broadcasts to rank `rank` with its channels first, as one with its channels last.
fn channels_last(graph: &mut Editor, mut id: ValueId, rank: usize) -> Option<ValueId> {
    let missing = rank.checked_sub(graph.fact(id).rank()?)?;
    if graph.fact(id).known_shape().is_some_and(|shape| shape.iter().all(|size| *size == 1)) {
        return Some(id);
    }
    if missing > 0 {
        let axes =
            graph.constant(inferry_tensor::Tensor::vector(Vec::from_iter(0..missing as i64)));
        id = graph.emit(pattern::node("Unsqueeze", [id, axes]))?;
    }
    source_with_channels_last(graph, id)
        .or_else(|| graph.emit(pattern::node("Transpose", [id]).with("perm", to_last(rank))))
}

fn then_channels_first(graph: &mut Editor, node: Node, rank: usize) -> Option<Rewrite> {
    let result = graph.emit(node)?;
    Some(Rewrite::Node(pattern::node("Transpose", [result]).with("perm", to_first(rank))))
}
