//! Transposes in a row.

use inferry_ir::Node;

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, compose, of};

/// Two transposes are one.
pub(crate) fn merge(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let first = graph.made_by(of(node, "Transpose")?.input(0)?, "Transpose")?;
    let perm = compose(&graph.perm(first)?, &graph.perm(node)?)?;
    Some(Rewrite::Node(pattern::node("Transpose", [first.input(0)?]).with("perm", perm)))
}

/// Merging the batch axes, swapping the last two, and parting the batch axes again is one transpose.
pub(super) fn through_merged_batch(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let swap = graph.made_by(of(node, "Reshape")?.input(0)?, "Transpose")?;
    let merged = swap.input(0)?;
    let source = graph.made_by(merged, "Reshape")?.input(0)?;
    let (batch, [rows, columns]) = graph.shape(source)?.split_last_chunk()?;
    let swapped = [batch, &[columns.clone(), rows.clone()]].concat();
    let fits = graph.shape(merged)?.ends_with(&[rows.clone(), columns.clone()])
        && graph.perm(swap)? == swap_last_two(graph.fact(merged).rank()?)
        && graph.shape(node.output(0)?)? == swapped;
    fits.then(|| {
        Rewrite::Node(
            pattern::node("Transpose", [source]).with("perm", swap_last_two(swapped.len())),
        )
    })
}

pub(super) fn swap_last_two(rank: usize) -> Vec<i64> {
    let mut perm: Vec<i64> = (0..rank as i64).collect();
    perm.swap(rank - 2, rank - 1);
    perm
}
