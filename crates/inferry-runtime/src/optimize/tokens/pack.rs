//! Rewrites a graph so that each node works on the tokens demanded of it.

use std::collections::HashMap;

use inferry_ir::{Dim, Fact, Graph, Node, ValueId, topological_order};
use inferry_tensor::{DType, Tensor};

use super::Level;
use super::demand::{Demand, NodeDemand};
use super::roles::Space;

/// `None` if nothing is skipped, or if the choice of tokens would depend on the tokens chosen.
pub(super) fn rewrite(space: &Space, demand: &Demand) -> Option<Graph> {
    let mut nodes = space.graph.nodes.iter().zip(&demand.nodes);
    let like = nodes.clone().find_map(|(node, own)| {
        let packed = node.inputs.iter().zip(&own.inputs).filter(|(_, level)| **level != Level::All);
        packed.filter_map(|(id, _)| *id).find_map(|id| Some((id, space.token_axis(id)?)))
    })?;
    let mut packer = Packer::new(space, demand, like);
    nodes.try_for_each(|(node, own)| packer.add(node.clone(), own))?;
    let mut graph = packer.graph;
    let mut producers = vec![None; graph.values.len()];
    for (position, node) in graph.nodes.iter().enumerate() {
        node.writes().for_each(|id| producers[id.index()] = Some(position));
    }
    let inputs =
        |position: usize| graph.nodes[position].reads().filter_map(|id| producers[id.index()]);
    let order = topological_order(0..graph.nodes.len(), inputs).ok()?;
    graph.nodes = order.into_iter().map(|position| graph.nodes[position].clone()).collect();
    Some(graph)
}

struct Packer<'a> {
    space: &'a Space<'a>,
    graph: Graph,
    /// The selection of each level below `All`, and its number of tokens.
    selections: [(ValueId, Dim); 2],
    /// The values that are computed packed.
    levels: HashMap<ValueId, Level>,
    moved: HashMap<(ValueId, usize, Level), ValueId>,
}

impl<'a> Packer<'a> {
    /// `like` is the first value to be packed, with the axis of its positions. It gives the
    /// batch's shape.
    fn new(space: &'a Space<'a>, demand: &Demand, (like, axis): (ValueId, usize)) -> Packer<'a> {
        let mut graph = Graph { nodes: Vec::new(), ..space.graph.clone() };
        let selections = ["wanted tokens", "attended tokens"]
            .map(|name| (graph.add_value(name), Dim::named(name)));
        let (wanted, attended) = (selections[0].0, selections[1].0);
        for id in [wanted, attended] {
            let dims =
                graph[like].fact.shape().map(|dims| vec![dims[0].clone(), dims[axis].clone()]);
            graph[id].fact = Fact::partial(DType::Bool, dims);
        }
        let (biases, bounds): (Vec<_>, Vec<_>) =
            demand.masks.iter().map(|(bias, bound)| (*bias, *bound)).unzip();
        // An input that nothing reads may be left out of a run.
        let is_read = |id: &ValueId| {
            space.graph.nodes.iter().any(|node| node.reads().any(|read| read == *id))
        };
        let given = Vec::from_iter(space.given_vectors().filter(is_read));
        graph.nodes.extend([
            Node::new(
                "WantedTokens",
                [&[like], &biases[..], &demand.weights, &given].concat(),
                [wanted],
            )
            .with("axis", axis as i64)
            .with("positions", demand.positions.clone())
            .with("biases", biases.len() as i64)
            .with("weights", demand.weights.len() as i64),
            Node::new("AttendedTokens", [&[wanted], &biases[..]].concat(), [attended])
                .with("score_bounds", bounds)
                .with("all_queries", demand.all_queries),
        ]);
        Packer { space, graph, selections, levels: HashMap::new(), moved: HashMap::new() }
    }

    fn add(&mut self, mut node: Node, own: &NodeDemand) -> Option<()> {
        let packs_inputs = own.inputs.iter().any(|level| *level != Level::All);
        if let Some(sizes) = packs_inputs.then(|| self.space.packed_sizes(&node)).flatten() {
            node.inputs[1] = Some(self.graph.add_constant("", Tensor::vector(sizes)));
            node.attrs = Default::default();
        }
        for ((id, &level), &axis) in node.inputs.iter_mut().zip(&own.inputs).zip(&own.axes) {
            *id = id.map(|id| self.with_tokens(id, axis, level));
        }
        if packs_inputs && &*node.op == "FusedAttention" {
            node.op = "PackedAttention".into();
            node.inputs.resize(4, None);
            node.inputs.extend([own.inputs[0], own.inputs[1]].map(|level| self.selection(level)));
        }
        for id in node.writes().filter(|_| own.level != Level::All) {
            self.graph[id].fact = self.fact(id, self.space.token_axis(id)?, own.level);
            self.levels.insert(id, own.level);
        }
        self.graph.nodes.push(node);
        Some(())
    }

    /// The value with the tokens of `level` along `axis`.
    fn with_tokens(&mut self, id: ValueId, axis: usize, level: Level) -> ValueId {
        let own = self.levels.get(&id).copied().unwrap_or(Level::All);
        if own == level {
            return id;
        }
        // A node that takes all tokens states no axis.
        let axis = self.space.token_axis(id).unwrap_or(axis);
        if let Some(&moved) = self.moved.get(&(id, axis, level)) {
            return moved;
        }
        let moved = self.graph.add_value("");
        self.graph[moved].fact = self.fact(id, axis, level);
        self.graph.nodes.push(
            Node::new(
                "MoveTokens",
                [Some(id), self.selection(own), self.selection(level)],
                [moved],
            )
            .with("axis", axis as i64),
        );
        self.moved.insert((id, axis, level), moved);
        moved
    }

    fn selection(&self, level: Level) -> Option<ValueId> {
        self.selections.get(level as usize).map(|(id, _)| *id)
    }

    fn fact(&self, id: ValueId, axis: usize, level: Level) -> Fact {
        let dense = &self.space.graph[id].fact;
        let Some((_, count)) = self.selections.get(level as usize) else {
            return dense.without_contents();
        };
        let dims = dense.shape().map(|dims| {
            let mut dims = dims.to_vec();
            (dims[0], dims[axis]) = (Dim::from(1), count.clone());
            dims
        });
        Fact::partial(dense.dtype(), dims)
    }
}
