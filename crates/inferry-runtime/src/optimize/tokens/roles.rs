//! How each node treats the tokens of its inputs.

use inferry_ir::{Dim, Graph, Node, ValueId};
use inferry_ops::{Reads, Registry};
use inferry_tensor::DType;

use crate::optimize::fuse::ATTENTION_PERMS;
use crate::optimize::pattern::{of, operands};
use crate::optimize::score_bound;

pub(super) enum Role {
    /// Each token of the outputs comes from the same token of these inputs.
    TokenWise(Vec<TokenInput>),
    /// Self-attention on the first three inputs. Keys can be skipped if there is a `mask`.
    Attention {
        inputs: [TokenInput; 3],
        mask: Option<Mask>,
    },
    /// Reads only these positions of its first input.
    Picks(Vec<i64>),
    /// Multiplies one input by weights that are known before any attention runs, as mean pooling
    /// does with the mask.
    Weighs {
        input: usize,
        weights: ValueId,
    },
    Opaque,
}

/// An input that has a slice for each token.
#[derive(Clone, Copy)]
pub(super) struct TokenInput {
    pub(super) index: usize,
    /// Its sequence axis.
    pub(super) axis: usize,
}

/// A bias that is known beforehand, and is added to scores within a known bound.
#[derive(Clone, Copy)]
pub(super) struct Mask {
    pub(super) bias: ValueId,
    pub(super) score_bound: f32,
}

/// A graph, and which dimensions are its batch and its sequence. The first self-attention tells that.
pub(super) struct Space<'a> {
    pub(super) graph: &'a Graph,
    registry: &'a Registry,
    batch: &'a Dim,
    positions: &'a Dim,
    /// Whether each value depends on an attention, and so comes too late to choose tokens by.
    late: Vec<bool>,
}

impl<'a> Space<'a> {
    pub(super) fn find(graph: &'a Graph, registry: &'a Registry) -> Option<Space<'a>> {
        let mut space = graph.nodes.iter().find_map(|node| {
            let attrs = registry.get(&of(node, "FusedAttention")?.op).ok()?.attributes(node);
            let (dims, perm) = (graph[node.input(0)?].fact.shape()?, attrs.get::<&[i64]>("q_perm"));
            let (batch, positions) = (dims.first()?, dims.get(*perm.get(2)? as usize)?);
            Some(Space { graph, registry, batch, positions, late: Vec::new() })
                .filter(|space| space.self_attention(node).is_some())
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
        if let Some(inputs) = self.self_attention(node) {
            let bias = node.input(3).filter(|bias| !self.late[bias.index()]);
            let mask =
                bias.zip(score_bound(node)).map(|(bias, score_bound)| Mask { bias, score_bound });
            return Role::Attention { inputs, mask };
        }
        let role = self.picking(node).or_else(|| self.weighing(node));
        role.or_else(|| self.token_inputs(node).map(Role::TokenWise)).unwrap_or(Role::Opaque)
    }

    /// The sequence axis, if the value has both a batch and a sequence axis.
    pub(super) fn token_axis(&self, id: ValueId) -> Option<usize> {
        let (batch, rest) = self.graph[id].fact.shape()?.split_first()?;
        Some(1 + rest.iter().position(|dim| dim == self.positions)?).filter(|_| batch == self.batch)
    }

    /// The inputs in which the caller gives a vector of floats for each token.
    pub(super) fn given_vectors(&self) -> impl Iterator<Item = ValueId> {
        self.graph.parameters().iter().copied().filter(|&id| {
            let fact = &self.graph[id].fact;
            self.token_axis(id) == Some(1)
                && fact.rank() == Some(3)
                && fact.dtype() == Some(DType::F32)
        })
    }

    fn self_attention(&self, node: &Node) -> Option<[TokenInput; 3]> {
        let attrs = self.registry.get(&of(node, "FusedAttention")?.op).ok()?.attributes(node);
        let [q, k, v, output] = ATTENTION_PERMS.map(|perm| attrs.get::<&[i64]>(perm));
        let heads = |index, perm: &[i64]| {
            self.graph[node.input(index)?].fact.shape()?.get(*perm.get(1)? as usize)
        };
        let result = self.graph[node.output(0)?].fact.shape()?;
        let result_heads = result.get(output.iter().position(|axis| *axis == 1)?);
        (output[0] == 0 && *output.get(self.token_axis(node.output(0)?)?)? == 2).then_some(())?;
        let input = |index, perm: &[i64]| {
            let axis = self.token_axis(node.input(index)?)?;
            let fits = matches!(*perm, [0, _, positions, _] if positions == axis as i64);
            let served = Dim::from(if index == 0 { 1 } else { attrs.get("group_size") });
            let served = heads(index, perm)?.clone() * served;
            (fits && Some(&served) == result_heads).then_some(TokenInput { index, axis })
        };
        Some([input(0, q)?, input(1, k)?, input(2, v)?])
    }

    fn picking(&self, node: &Node) -> Option<Role> {
        let (axis, positions) = picked_positions(node, self.graph, self.registry)?;
        (axis == 1 && self.token_axis(node.input(0)?)? == 1).then_some(Role::Picks(positions))
    }

    fn weighing(&self, node: &Node) -> Option<Role> {
        let pair: [ValueId; 2] = operands(of(node, "Mul")?)?;
        let input =
            (0..2).find(|&at| self.late[pair[at].index()] && !self.late[pair[1 - at].index()])?;
        let weights = pair[1 - input];
        let dims = self.graph[weights].fact.shape()?;
        let fits = pair.iter().all(|&id| self.token_axis(id) == Some(1))
            && self.graph[pair[input]].fact.rank() == Some(dims.len())
            && self.graph[weights].fact.dtype() == Some(DType::F32)
            // Factors for each head, such as a rotary embedding's, are seldom 0 for a whole token.
            && (dims.len() <= 3 || dims[2..].iter().all(|dim| dim.value() == Some(1)));
        fits.then_some(Role::Weighs { input, weights })
    }

    fn token_inputs(&self, node: &Node) -> Option<Vec<TokenInput>> {
        let (op, output) = (self.registry.get(&node.op).ok()?, node.writes().next()?);
        let token_axis = self.token_axis(output)?;
        node.writes().all(|id| self.token_axis(id) == Some(token_axis)).then_some(())?;
        let by_batch = op.slicing(node, self.graph, 0)?;
        let by_position = op.slicing(node, self.graph, token_axis)?;
        let (mut inputs, mut has_tokens) = (Vec::new(), false);
        for (index, reads) in by_batch.into_iter().zip(by_position).enumerate() {
            let Some(id) = node.input(index) else { continue };
            match reads {
                (Reads::Whole, Reads::Whole) => {}
                (Reads::Sizes, Reads::Sizes) => _ = self.packed_sizes(node)?,
                (Reads::Slice(0) | Reads::Whole, Reads::Slice(axis))
                    if self.token_axis(id) == Some(axis) =>
                {
                    // An input that is read whole has a batch only if that is 1.
                    (reads.0 != Reads::Whole || self.batch.value() == Some(1)).then_some(())?;
                    has_tokens = true;
                    inputs.push(TokenInput { index, axis });
                }
                // It is the same for every sequence, as a table of positions is.
                (Reads::Whole, Reads::Slice(axis)) if self.token_axis(id).is_none() => {
                    let dims = self.graph[id].fact.shape()?;
                    (axis == 0 || dims[0].value() == Some(1)).then_some(())?;
                    inputs.push(TokenInput { index, axis });
                }
                _ => return None,
            }
        }
        has_tokens.then_some(inputs)
    }

    /// What the second input of a Reshape or an Expand becomes when its first is packed.
    pub(super) fn packed_sizes(&self, node: &Node) -> Option<Vec<i64>> {
        let follows_input = match &*node.op {
            "Reshape" => -1,
            "Expand" => 1,
            _ => return None,
        };
        let (output, token_axis) = (node.output(0)?, self.token_axis(node.output(0)?)?);
        let size = |(axis, dim): (usize, &Dim)| match axis {
            0 => Some(1),
            _ if axis == token_axis => Some(follows_input),
            _ => dim.value().filter(|size| *size > 0),
        };
        self.graph[output].fact.shape()?.iter().enumerate().map(size).collect()
    }
}

/// An axis of the first input and the few positions along it that the node reads, if it reads no others.
pub(crate) fn picked_positions(
    node: &Node,
    graph: &Graph,
    registry: &Registry,
) -> Option<(usize, Vec<i64>)> {
    let ints = |index| graph[node.input(index)?].fact.ints();
    let (axis, positions) = match &*node.op {
        "Gather" if node.input(2).is_none() => {
            let attrs = registry.get(&node.op).ok()?.attributes(node);
            (attrs.get::<i64>("axis"), ints(1)?)
        }
        "Slice" if node.input(4).is_none() || ints(4)? == [1] => {
            match (&ints(3)?[..], &ints(1)?[..], &ints(2)?[..]) {
                (&[axis], &[start @ 0..=16], &[end @ 0..=16]) => (axis, (start..end).collect()),
                (&[axis], &[-1], _) => (axis, vec![-1]),
                _ => return None,
            }
        }
        _ => return None,
    };
    let rank = graph[node.input(0)?].fact.rank()? as i64;
    Some((usize::try_from(if axis < 0 { axis + rank } else { axis }).ok()?, positions))
}
