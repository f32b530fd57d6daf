//! Works out, from the outputs back, how many tokens each node must compute.

use std::collections::BTreeMap;

use inferry_ir::{Node, ValueId};

use super::Level;
use super::roles::{Mask, Role, Space, TokenInput};

/// What the packed graph's nodes compute, and what decides the tokens of each level.
#[derive(Default)]
pub(super) struct Demand {
    /// For each node in order.
    pub(super) nodes: Vec<NodeDemand>,
    pub(super) positions: Vec<i64>,
    pub(super) weights: Vec<ValueId>,
    /// Each attention bias, with a bound on all the scores that it is added to.
    pub(super) masks: BTreeMap<ValueId, f32>,
    /// Whether an attention with a mask computes every query.
    pub(super) all_queries: bool,
}

pub(super) struct NodeDemand {
    /// The tokens of the node's outputs.
    pub(super) level: Level,
    /// The tokens that it needs of each input.
    pub(super) inputs: Vec<Level>,
    /// The sequence axis of each input that is packed to fewer tokens.
    pub(super) axes: Vec<usize>,
}

impl NodeDemand {
    fn require(&mut self, TokenInput { index, axis }: TokenInput, level: Level) {
        (self.inputs[index], self.axes[index]) = (level, axis);
    }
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
        demand.weights.sort_unstable();
        demand.weights.dedup();
        demand
    }

    /// Also gives the input, if any, that comes with all tokens but has only its wanted ones read.
    fn visit(&mut self, node: &Node, role: Role, level: Level) -> (NodeDemand, Option<usize>) {
        let count = node.inputs.len();
        let mut own =
            NodeDemand { level: Level::All, inputs: vec![Level::All; count], axes: vec![1; count] };
        match role {
            Role::TokenWise(inputs) => {
                own.level = level;
                inputs.into_iter().for_each(|input| own.require(input, level));
            }
            Role::Attention { inputs, mask } => {
                let keys = if mask.is_some() { Level::Attended } else { Level::All };
                own.level = level;
                for (input, level) in inputs.into_iter().zip([level, keys, keys]) {
                    own.require(input, level);
                }
                if let Some(Mask { bias, score_bound }) = mask {
                    let bound = self.masks.entry(bias).or_insert(score_bound);
                    *bound = bound.max(score_bound);
                }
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
