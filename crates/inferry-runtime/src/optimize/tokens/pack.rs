//! Rewrites a graph so that each node works on the tokens demanded of it.

use std::collections::HashMap;

use inferry_ir::{Dim, Fact, Graph, Node, ValueId};
use inferry_tensor::{DType, Tensor};

use super::Level;
use super::demand::{Demand, NodeDemand};
use super::roles::Space;
use crate::optimize::fuse::ATTENTION_PERMS;
use crate::optimize::order;

/// `None` if nothing is skipped, or if the choice of tokens would depend on the tokens chosen.
pub(super) fn rewrite(space: &Space, demand: &Demand) -> Option<Graph> {
    let mut nodes = space.graph.nodes.iter().zip(&demand.nodes);
    let like = nodes.clone().find_map(|(node, own)| {
        node.input(own.inputs.iter().position(|level| *level != Level::All)?)
    })?;
    let mut packer = Packer::new(space, demand, like);
    nodes.try_for_each(|(node, own)| packer.add(node.clone(), own))?;
    let mut graph = packer.graph;
    graph.nodes = order::sorted(std::mem::take(&mut graph.nodes), graph.values.len())?;
    Some(graph)
}

struct Packer<'a> {
    space: &'a Space<'a>,
    graph: Graph,
    /// The selection of each level below `All`, and its number of tokens.
    selections: [(ValueId, Dim); 2],
    /// The values that are computed packed.
    levels: HashMap<ValueId, Level>,
    moved: HashMap<(ValueId, Level), ValueId>,
}

impl<'a> Packer<'a> {
    /// `like` is the first value to be packed, which gives the batch's shape.
    fn new(space: &'a Space<'a>, demand: &Demand, like: ValueId) -> Packer<'a> {
        let mut graph = Graph { nodes: Vec::new(), ..space.graph.clone() };
        let selections = ["wanted tokens", "attended tokens"]
            .map(|name| (graph.add_value(name), Dim::named(name)));
        let (wanted, attended) = (selections[0].0, selections[1].0);
        for id in [wanted, attended] {
            graph[id].fact =
                Fact::partial(DType::Bool, graph[like].fact.shape().map(|dims| dims[..2].to_vec()));
        }
        graph.nodes.extend([
            Node::new(
                "WantedTokens",
                [&[like], &demand.masks[..], &demand.weights].concat(),
                [wanted],
            )
            .with("positions", demand.positions.clone())
            .with("biases", demand.masks.len() as i64),
            Node::new("AttendedTokens", [&[wanted], &demand.masks[..]].concat(), [attended])
                .with("all_queries", demand.all_queries),
        ]);
        Packer { space, graph, selections, levels: HashMap::new(), moved: HashMap::new() }
    }

    fn add(&mut self, mut node: Node, own: &NodeDemand) -> Option<()> {
        let packs_inputs = own.inputs.iter().any(|level| *level != Level::All);
        if packs_inputs && &*node.op == "Reshape" {
            // Its own shape names the batch and the positions; zeros copy what stands for them.
            let features = self.space.features(node.output(0)?)?.iter().map(Dim::value);
            let shape: Vec<i64> =
                [Some(0), Some(0)].into_iter().chain(features).collect::<Option<_>>()?;
            node.inputs[1] = Some(self.graph.add_constant("", Tensor::vector(shape)));
            node.attrs = Default::default();
        }
        for (id, &level) in node.inputs.iter_mut().zip(&own.inputs) {
            *id = id.map(|id| self.with_tokens(id, level));
        }
        if packs_inputs && &*node.op == "FusedAttention" {
            node.op = "PackedAttention".into();
            node.inputs.resize(4, None);
            node.inputs.extend([own.inputs[0], own.inputs[1]].map(|level| self.selection(level)));
            ATTENTION_PERMS.iter().for_each(|perm| _ = node.attrs.remove(perm));
        }
        for id in node.writes().filter(|_| own.level != Level::All) {
            self.graph[id].fact = self.fact(id, own.level);
            self.levels.insert(id, own.level);
        }
        self.graph.nodes.push(node);
        Some(())
    }

    /// The value with the tokens of `level`.
    fn with_tokens(&mut self, id: ValueId, level: Level) -> ValueId {
        let own = self.levels.get(&id).copied().unwrap_or(Level::All);
        if own == level {
            return id;
        }
        if let Some(&moved) = self.moved.get(&(id, level)) {
            return moved;
        }
        let moved = self.graph.add_value("");
        self.graph[moved].fact = self.fact(id, level);
        self.graph.nodes.push(Node::new(
            "MoveTokens",
            [Some(id), self.selection(own), self.selection(level)],
            [moved],
        ));
        self.moved.insert((id, level), moved);
        moved
    }

    fn selection(&self, level: Level) -> Option<ValueId> {
        self.selections.get(level as usize).map(|(id, _)| *id)
    }

    fn fact(&self, id: ValueId, level: Level) -> Fact {
        let dense = &self.space.graph[id].fact;
        let Some((_, count)) = self.selections.get(level as usize) else {
            return dense.without_contents();
        };
        let dims = self
            .space
            .features(id)
            .map(|features| [&[Dim::from(1), count.clone()], features].concat());
        Fact::partial(dense.dtype(), dims)
    }
}
