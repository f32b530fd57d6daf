//! Puts a branch in the place of an If whose condition is a constant.

use inferry_ir::{Attr, Graph, Node, ValueId, ValueInfo};

/// The nodes that stand for `node`, over values that this adds to `outer`.
pub(super) fn taken_branch(node: &Node, outer: &mut Graph) -> Option<Vec<Node>> {
    let condition = outer[node.input(0).filter(|_| &*node.op == "If")?].fact.tensor_value()?;
    let name = if condition.item().ok()? { "then_branch" } else { "else_branch" };
    let Attr::Graph(branch) = node.attrs.get(name)? else { return None };
    let arguments: Vec<ValueId> = node.inputs[1..].iter().copied().collect::<Option<_>>()?;
    if arguments.len() != branch.inputs.len() || node.outputs.len() > branch.outputs.len() {
        return None;
    }

    let mut places = vec![None; branch.values.len()];
    for (input, argument) in branch.inputs.iter().zip(arguments) {
        places[input.index()] = Some(argument);
    }
    let mut place = |id: ValueId| {
        *places[id.index()].get_or_insert_with(|| {
            outer.values.push(ValueInfo::clone(&branch[id]));
            ValueId::from_index(outer.values.len() - 1)
        })
    };
    let mut nodes = branch.nodes.clone();
    for node in &mut nodes {
        node.inputs.iter_mut().chain(&mut node.outputs).flatten().for_each(|id| *id = place(*id));
    }
    for (result, output) in branch.outputs.iter().zip(&node.outputs) {
        nodes.extend(output.map(|output| Node::new("Identity", [place(result.value)], [output])));
    }
    Some(nodes)
}
