//! Works out, from the outputs back, how many tokens each node must compute.

use inferry_ir::{Node, ValueId};

use super::Level;
use super::roles::{Role, Space};

/// What the packed graph's nodes compute, and what decides the tokens of each level.
#[derive(Default)]
pub(super) struct Demand {
    /// For each node in order.
    pub(super) nodes: Vec<NodeDemand>,
    pub(super) positions: Vec<i64>,
    pub(super) weights: Vec<ValueId>,
    pub(super) masks: Vec<ValueId>,
    /// Whether an attention with a mask computes every query.
    pub(super) all_queries: bool,
}

pub(super) struct NodeDemand {
    /// The tokens of the node's outputs.
    pub(super) level: Level,
    /// The tokens that each input must come with.
    pub(super) inputs: Vec<Level>,
}

impl Demand {
    pub(super) fn of(space: &Space) -> Demand {
        let (graph, mut demand) = (space.graph, Demand::default());
        let mut needed = vec![Level::Wanted; graph.values.len()];
        graph.outputs.iter().for_each(|output| needed[output.value.index()] = Level::All);
        for node in graph.nodes.iter().rev() {
            let level = node.writes().map(|id| needed[id.index()]).max().unwrap_or(Level::All);
            let (own, filtered) = demand.visit(node, space.role(node), level);
            for (at, (id, &level)) in node.inputs.iter().zip(&own.inputs).enumerate() {
                if let Some(id) = id.filter(|_| filtered != Some(at)) {
                    needed[id.index()] = needed[id.index()].max(level);
                }
            }
            demand.nodes.push(own);
        }
        demand.nodes.reverse();
        for list in [&mut demand.weights, &mut demand.masks] {
            list.sort_unstable();
            list.dedup();
        }
        demand
    }

    /// Also gives the input, if any, that comes with all tokens but has only its wanted ones read.
    fn visit(&mut self, node: &Node, role: Role, level: Level) -> (NodeDemand, Option<usize>) {
        let mut own = NodeDemand { level: Level::All, inputs: vec![Level::All; node.inputs.len()] };
        match role {
            Role::TokenWise(inputs) => {
                own.level = level;
                inputs.into_iter().for_each(|at| own.inputs[at] = level);
            }
            Role::Attention { mask } => {
                let keys = if mask.is_some() { Level::Attended } else { Level::All };
                own.level = level;
                own.inputs[..3].copy_from_slice(&[level, keys, keys]);
                self.masks.extend(mask);
                self.all_queries |= mask.is_some() && level == Level::All;
            }
            Role::Picks(positions) => {
                self.positions.extend(positions);
                return (own, Some(0));
            }
            Role::Weighs { input, weights } => {
                self.weights.push(weights);
                return (own, Some(input));
            }
            Role::Opaque => {}
        }
        (own, None)
    }
}
