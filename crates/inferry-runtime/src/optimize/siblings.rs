//! Products that share their input, as those for queries, keys and values do, or a gate and its values.

use std::collections::HashMap;

use inferry_ir::{Attr, Graph, Node, ValueId};

use super::fuse::{FORMAT, with_format_of};

/// Makes one node of each group of Linear nodes with the same input and format. One may have an activation.
pub(super) fn group(graph: &mut Graph) {
    let mut groups: HashMap<(ValueId, i64), Vec<Vec<usize>>> = HashMap::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        let Some(key) = shared_input(node, graph) else { continue };
        let format = |position: usize| FORMAT.map(|name| graph.nodes[position].attrs.get(name));
        let by_format = groups.entry(key).or_default();
        let is_activated =
            |position: &usize| graph.nodes[*position].attrs.get("activation").is_some();
        let has_room =
            |members: &[usize]| !(is_activated(&position) && members.iter().any(is_activated));
        match by_format
            .iter_mut()
            .find(|members| format(members[0]) == format(position) && has_room(members))
        {
            Some(members) => members.push(position),
            None => by_format.push(vec![position]),
        }
    }
    let groups = groups
        .into_iter()
        .flat_map(|(key, all)| all.into_iter().map(move |members| (key, members)));
    for ((input, inner), members) in groups.filter(|(_, members)| members.len() > 1) {
        let group = Node::new("LinearGroup", [input], [None; 0]).with("inner", inner);
        let mut group = with_format_of(&graph.nodes[members[0]], group);
        let mut columns = Vec::new();
        for &member in &members {
            let node = &mut graph.nodes[member];
            group.inputs.extend([node.input(1), node.input(2)]);
            for name in ["activation", "parameters"] {
                if let Some(value) = node.attrs.remove(name) {
                    group = group.with(name, value).with("activated", columns.len() as i64);
                }
            }
            group.outputs.append(&mut node.outputs);
            group.origin = group.origin.or(node.origin.take());
            columns.extend(int(node, "columns"));
        }
        graph.nodes[members[0]] = group.with("columns", columns);
    }
    graph.nodes.retain(|node| !node.outputs.is_empty());
}

/// The input and its width, if the node needs nothing else but constants.
fn shared_input(node: &Node, graph: &Graph) -> Option<(ValueId, i64)> {
    let is_plain = &*node.op == "Linear"
        && node.outputs.len() == 1
        && node.input(3).is_none()
        && node.reads().skip(1).all(|id| graph[id].fact.value().is_some())
        && node.attrs.get("alpha").is_none_or(|alpha| *alpha == Attr::Float(1.0));
    node.input(0).zip(int(node, "inner")).filter(|_| is_plain)
}

fn int(node: &Node, name: &str) -> Option<i64> {
    if let Attr::Int(value) = node.attrs.get(name)? { Some(*value) } else { None }
}
