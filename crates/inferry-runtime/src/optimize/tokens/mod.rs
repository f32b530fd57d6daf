//! Computes only the tokens that some output depends on.
//!
//! A backward analysis finds how many of each value's tokens are read. Nodes that need fewer than
//! all then work on a matrix of just those tokens. Which tokens they are is decided in each run,
//! from the masks' values, so no way of building a mask has to be recognised.

mod demand;
mod pack;
mod roles;

use inferry_ir::Graph;
use inferry_ops::Registry;

use self::demand::Demand;
use self::roles::Space;
pub(crate) use self::roles::picked_positions;

/// How many of a batch's tokens are needed. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Level {
    /// The tokens that an output reads, such as a classifier's first or a masked mean's real ones.
    Wanted,
    /// The wanted tokens, and the unmasked ones whose keys and values they attend to.
    Attended,
    All,
}

pub(super) fn skip_unread(graph: &mut Graph, registry: &Registry) {
    let Some(space) = Space::find(graph, registry) else { return };
    let demand = Demand::of(&space);
    if let Some(packed) = pack::rewrite(&space, &demand) {
        *graph = packed;
    }
}
