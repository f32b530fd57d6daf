//! Puts nodes back in an order in which they can run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use inferry_ir::Node;

/// The nodes, each as early as it was unless its inputs come later; `None` if they form a cycle.
pub(super) fn sorted(nodes: Vec<Node>, value_count: usize) -> Option<Vec<Node>> {
    let mut readers: Vec<Option<Vec<usize>>> = vec![None; value_count];
    nodes.iter().flat_map(Node::writes).for_each(|id| readers[id.index()] = Some(Vec::new()));
    let mut missing = vec![0; nodes.len()];
    for (position, node) in nodes.iter().enumerate() {
        for id in node.reads() {
            if let Some(readers) = &mut readers[id.index()] {
                readers.push(position);
                missing[position] += 1;
            }
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&position| missing[position] == 0).map(Reverse).collect();
    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(position)) = ready.pop() {
        let node = nodes[position].take()?;
        for reader in node.writes().flat_map(|id| readers[id.index()].take().unwrap_or_default()) {
            missing[reader] -= 1;
            if missing[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
        order.push(node);
    }
    (order.len() == nodes.len()).then_some(order)
}
