//! Ops that find their axes at run time.

use inferry_ir::Node;

use super::transposes::swap_last_two;
use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern;

/// Axes that have become known make a plain Transpose or Concat, which the other rules recognise.
pub(super) fn settle(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let first = node.input(0)?;
    let transpose = |perm: Vec<i64>| pattern::node("Transpose", [first]).with("perm", perm);
    Some(Rewrite::Node(match &*node.op {
        "Permute" => transpose(graph.fact(node.input(1)?).ints()?),
        "MatrixTranspose" => {
            transpose(swap_last_two(graph.fact(first).rank().filter(|rank| *rank >= 2)?))
        }
        "ConcatAlong" => {
            let [axis] = graph.fact(first).ints()?[..] else { return None };
            pattern::node("Concat", node.inputs[1..].iter().copied()).with("axis", axis)
        }
        _ => return None,
    }))
}
