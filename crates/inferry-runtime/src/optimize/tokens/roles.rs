//! How each node treats the tokens of its inputs.

use inferry_ir::{Dim, Graph, Node, ValueId};
use inferry_ops::{Attributes, Registry};
use inferry_tensor::DType;

use crate::optimize::fuse::ATTENTION_PERMS;
use crate::optimize::pattern::operands;
use crate::optimize::pointwise::is_pointwise;

/// Batch, position, head, feature.
const TOKENS_FIRST: [i64; 4] = [0, 2, 1, 3];

pub(super) enum Role {
    /// Each token of the outputs comes from the same token of the inputs at these positions.
    TokenWise(Vec<usize>),
    /// Self-attention. Keys can be skipped if there is a `mask`: a bias that is known beforehand.
    Attention {
        mask: Option<ValueId>,
    },
    /// Reads only these positions of its first input.
    Picks(Vec<i64>),
    /// Multiplies the input at this position by weights that are known beforehand.
    Weighs {
        input: usize,
        weights: ValueId,
    },
    Opaque,
}

/// A graph, with the batch and position dimensions of its first self-attention.
pub(super) struct Space<'a> {
    pub(super) graph: &'a Graph,
    registry: &'a Registry,
    leading: &'a [Dim],
    /// Whether each value depends on an attention, and so comes too late to choose tokens by.
    late: Vec<bool>,
}

impl<'a> Space<'a> {
    pub(super) fn find(graph: &'a Graph, registry: &'a Registry) -> Option<Space<'a>> {
        let mut attentions = graph.nodes.iter().filter(|node| &*node.op == "FusedAttention");
        let mut space = attentions.find_map(|node| {
            let leading = graph[node.input(0)?].fact.shape()?.get(..2)?;
            Some(Space { graph, registry, leading, late: Vec::new() })
                .filter(|space| space.is_self_attention(node))
        })?;
        space.late = vec![false; graph.values.len()];
        for node in &graph.nodes {
            let late =
                &*node.op == "FusedAttention" || node.reads().any(|id| space.late[id.index()]);
            node.writes().for_each(|id| space.late[id.index()] = late);
        }
        Some(space)
    }

    pub(super) fn role(&self, node: &Node) -> Role {
        if &*node.op == "FusedAttention" && self.is_self_attention(node) {
            return Role::Attention { mask: node.input(3).filter(|bias| !self.late[bias.index()]) };
        }
        let role = self.picked_positions(node).map(Role::Picks).or_else(|| self.weighing(node));
        role.or_else(|| self.token_inputs(node).map(Role::TokenWise)).unwrap_or(Role::Opaque)
    }

    /// The dimensions of each token, if the value has a token for each batch and position.
    pub(super) fn features(&self, id: ValueId) -> Option<&'a [Dim]> {
        self.graph[id].fact.shape()?.strip_prefix(self.leading)
    }

    fn attrs<'n>(&self, node: &'n Node) -> Option<Attributes<'n>>
    where
        'a: 'n,
    {
        Some(self.registry.get(&node.op).ok()?.attributes(node))
    }

    fn is_self_attention(&self, node: &Node) -> bool {
        let heads = |id: Option<ValueId>| self.features(id?)?.first();
        let has_tokens_first =
            |perm| self.attrs(node).is_some_and(|attrs| attrs.get::<&[i64]>(perm) == TOKENS_FIRST);
        ATTENTION_PERMS.into_iter().all(has_tokens_first)
            && heads(node.output(0)).is_some()
            && (0..3).all(|index| heads(node.input(index)) == heads(node.output(0)))
    }

    fn picked_positions(&self, node: &Node) -> Option<Vec<i64>> {
        let rank = 2 + self.features(node.input(0)?)?.len() as i64;
        let ints = |index| self.graph[node.input(index)?].fact.ints();
        let is_position = |axis| axis == 1 || axis == 1 - rank;
        match &*node.op {
            "Gather" if is_position(self.attrs(node)?.get("axis")) && node.input(2).is_none() => {
                ints(1)
            }
            "Slice" if matches!(ints(3)?[..], [axis] if is_position(axis)) => {
                let forwards = node.input(4).is_none() || ints(4)? == [1];
                match (&ints(1)?[..], &ints(2)?[..]) {
                    (&[start @ 0..=16], &[end @ 0..=16]) if forwards => {
                        Some((start..end).collect())
                    }
                    (&[-1], _) if forwards => Some(vec![-1]),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn weighing(&self, node: &Node) -> Option<Role> {
        let pair: [ValueId; 2] = operands(node).filter(|_| &*node.op == "Mul")?;
        let input =
            (0..2).find(|&at| self.late[pair[at].index()] && !self.late[pair[1 - at].index()])?;
        let weights = pair[1 - input];
        let fits = self.features(weights)?.len() == self.features(pair[input])?.len();
        (fits && self.graph[weights].fact.dtype() == Some(DType::F32))
            .then_some(Role::Weighs { input, weights })
    }

    fn token_inputs(&self, node: &Node) -> Option<Vec<usize>> {
        let output = self.features(node.writes().next()?)?;
        let rank = 2 + output.len();
        let is_feature_axis = |axis: i64| (if axis < 0 { axis + rank as i64 } else { axis }) >= 2;
        let on_feature_axis =
            || self.attrs(node).is_some_and(|attrs| is_feature_axis(attrs.get("axis")));
        let all = 0..node.inputs.len();
        let broadcast = match &*node.op {
            "Reshape" if output.iter().all(|dim| dim.is_at_least(1) && dim.value().is_some()) => {
                return self.features(node.input(0)?).map(|_| vec![0]);
            }
            "Linear" if rank > 2 => {
                return Some([0, 3].into_iter().filter(|&at| node.input(at).is_some()).collect());
            }
            "LayerNormalization" | "RMSNormalization" | "Softmax" | "LogSoftmax"
                if on_feature_axis() =>
            {
                all
            }
            "Concat" if on_feature_axis() => {
                // A part of another rank is an error, which the Concat itself must report.
                let fits = |id: ValueId| self.graph[id].fact.rank().is_none_or(|own| own == rank);
                return node.reads().all(fits).then(|| all.collect());
            }
            "Split" if on_feature_axis() && node.input(2).is_none() => return Some(vec![0]),
            _ if is_pointwise(node) => all,
            _ => return None,
        };
        let mut inputs = Vec::new();
        for (at, id) in broadcast.filter_map(|at| Some((at, node.input(at)?))) {
            let dims = self.graph[id].fact.shape()?;
            if dims.len() == rank && self.features(id).is_some() {
                inputs.push(at);
            } else if dims.iter().rev().skip(output.len()).any(|dim| dim.value() != Some(1)) {
                return None;
            }
        }
        Some(inputs).filter(|inputs| !inputs.is_empty())
    }
}
