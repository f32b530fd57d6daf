//! Topological sorting, for every kind of graph.

use std::hash::Hash;

use foldhash::HashMap;

/// An edge that closes a cycle: `dependency` depends on `reader` in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle<N> {
    /// The node that the edge starts at.
    pub reader: N,
    /// The node that it reads.
    pub dependency: N,
}

/// The nodes that `roots` reach, each after its `dependencies`. Roots that are in such an order
/// already stay in it.
///
/// ```
/// let needs = [vec![2], vec![], vec![1]];
/// assert_eq!(inferry_ir::topological_order(0..3, |node| needs[node].clone()), Ok(vec![1, 2, 0]));
/// ```
pub fn topological_order<N: Copy + Eq + Hash, D: IntoIterator<Item = N>>(
    roots: impl IntoIterator<Item = N>,
    mut dependencies: impl FnMut(N) -> D,
) -> Result<Vec<N>, Cycle<N>> {
    let (mut order, mut is_done) = (Vec::new(), HashMap::default());
    // A stack of its own, because a chain of nodes can be longer than the thread's allows.
    let mut path: Vec<(N, D::IntoIter)> = Vec::new();
    let mut roots = roots.into_iter();
    loop {
        let next = match path.last_mut() {
            None => roots.next(),
            Some((_, unvisited)) => unvisited.next(),
        };
        match (next, next.and_then(|node| is_done.get(&node)), path.last()) {
            (None, _, None) => return Ok(order),
            (None, _, Some(&(node, _))) => {
                is_done.insert(node, true);
                order.push(node);
                path.pop();
            }
            (Some(dependency), Some(false), Some(&(reader, _))) => {
                return Err(Cycle { reader, dependency });
            }
            (Some(node), None, _) => {
                is_done.insert(node, false);
                path.push((node, dependencies(node).into_iter()));
            }
            (Some(_), Some(_), _) => {}
        }
    }
}
