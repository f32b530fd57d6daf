//! Tied weights: a table of embeddings that is also the matrix of a model's last product.

use std::collections::{BTreeMap, HashMap};

use inferry_ir::{Fact, Graph, Node, ValueId};
use inferry_ops::{Context, Registry};
use inferry_tensor::{DType, Tensor};

use super::fuse::{pack_and_multiply, with_format_of};
use super::pattern::{of, operands};
use crate::Result;

/// Rows that are compared at a time, so that a table that differs is soon given up.
const COMPARED_ROWS: usize = 256;

/// Products that a table is compared with at most, which keeps the pass linear.
const MOST_CANDIDATES: usize = 4;

/// Packing pads no matrix whose sizes are multiples of this, and so can write over it.
const UNPADDED: usize = 16;

/// Packs a table that only one Gather and one Dense read over itself, so that it is never held twice.
/// That matters where it is a large part of the model. [`share`] finds the other tied weights.
pub(super) fn pack_in_place(
    graph: &mut Graph,
    registry: &Registry,
    context: &Context,
) -> Result<()> {
    let mut readers: BTreeMap<ValueId, Vec<usize>> = BTreeMap::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        let tables = node.reads().filter(|&id| graph[id].fact.value().is_some());
        tables.for_each(|id| readers.entry(id).or_default().push(position));
    }
    let ports = graph.inputs.iter().chain(graph.outputs.iter().map(|output| &output.value));
    ports.for_each(|id| _ = readers.remove(id));
    for (id, positions) in readers {
        let [first, second] = positions[..] else { continue };
        let Some((pack, gather, linear)) = tied_nodes(graph, registry, id, [first, second]) else {
            continue;
        };
        let mut table = [std::mem::take(&mut graph[id].fact).value().cloned()];
        let packed = registry.bind(&pack)?.eval(context, &mut table)?.into_iter().next();
        graph[id].fact = Fact::constant(packed.expect("packing has one result"));
        (graph.nodes[first], graph.nodes[second]) = (gather, linear);
    }
    Ok(())
}

/// The node that packs the table `id`, and those that take the places of its two readers.
fn tied_nodes(
    graph: &Graph,
    registry: &Registry,
    id: ValueId,
    positions: [usize; 2],
) -> Option<(Node, Node, Node)> {
    let [gather, dense] = positions.map(|position| &graph.nodes[position]);
    let (_, indices, table) = lookup(graph, gather).filter(|(read, ..)| *read == id)?;
    [gather, of(dense, "Dense")?].iter().all(|node| registry.bind(node).is_ok()).then_some(())?;
    let is_transposed = registry.get(&dense.op).ok()?.attributes(dense).get("transposed");
    let is_unpadded = table.shape().iter().all(|size| size.is_multiple_of(UNPADDED));
    (dense.input(1) == Some(id) && is_transposed && is_unpadded).then_some(())?;
    let (pack, linear) = pack_and_multiply(id, &graph[id].fact, true)?;
    let inputs = vec![dense.input(0), Some(id), dense.input(2), None];
    let linear =
        Node { inputs, outputs: dense.outputs.clone(), origin: dense.origin.clone(), ..linear };
    let reader = in_place_of(gather, column_reader(&linear, indices, table));
    Some((pack, reader, linear))
}

/// The node that reads rows of `table` from the weights of `linear`.
fn column_reader(linear: &Node, indices: ValueId, table: &Tensor) -> Node {
    let reader = Node::new("GatherColumns", [linear.input(1), Some(indices)], [indices])
        .with("columns", table.shape()[0] as i64)
        .with("inner", table.shape()[1] as i64)
        .with("output_type", table.dtype());
    with_format_of(linear, reader)
}

fn in_place_of(gather: &Node, mut reader: Node) -> Node {
    if let Some(negative) = gather.attrs.get("negative_indices") {
        reader.attrs.set("negative_indices", negative.clone());
    }
    reader.inputs[1] = gather.input(1);
    Node { outputs: gather.outputs.clone(), origin: gather.origin.clone(), ..reader }
}

/// Makes each Gather read its rows from the weights of a Linear, where those hold the same values.
/// It goes by the values, because exporters store tied weights twice as often as once.
pub(super) fn share(graph: &mut Graph, registry: &Registry, context: &Context) {
    let mut products: HashMap<[i64; 2], Vec<Node>> = HashMap::new();
    for linear in graph.nodes.iter().rev().filter_map(|node| of(node, "Linear")) {
        let Ok(op) = registry.get(&linear.op) else { continue };
        let shape = ["columns", "inner"].map(|name| op.attributes(linear).get(name));
        products.entry(shape).or_default().push(linear.clone());
    }
    let mut found: HashMap<ValueId, Option<Node>> = HashMap::new();
    for position in 0..graph.nodes.len() {
        let gather = &graph.nodes[position];
        let Some((id, indices, table)) = lookup(graph, gather) else { continue };
        let tied = found.entry(id).or_insert_with(|| {
            let shape = <[usize; 2]>::try_from(table.shape()).ok()?.map(|size| size as i64);
            products.get(&shape)?.iter().take(MOST_CANDIDATES).find_map(|linear| {
                let reader = column_reader(linear, indices, table);
                gives(graph, (registry, context), &reader, table)?.then_some(reader)
            })
        });
        let Some(reader) = tied.clone() else { continue };
        graph.nodes[position] = in_place_of(gather, reader);
    }
}

/// The table's id, the indices and the table, if the node picks rows of constant floats.
fn lookup<'g>(graph: &'g Graph, node: &Node) -> Option<(ValueId, ValueId, &'g Tensor)> {
    let [id, indices] = operands(of(node, "Gather")?)?;
    let is_zero = |name| node.attrs.get(name).is_none_or(|value| *value == 0.into());
    let table = graph[id].fact.tensor_value().filter(|table| !table.is_empty())?;
    let is_float = matches!(table.dtype(), DType::F32 | DType::F16 | DType::BF16);
    (is_float && is_zero("axis") && is_zero("batch_dims")).then_some((id, indices, table))
}

/// Whether `reader` gives each row of `table`, bit for bit.
fn gives(
    graph: &Graph,
    (registry, context): (&Registry, &Context),
    reader: &Node,
    table: &Tensor,
) -> Option<bool> {
    let (packed, op) = (graph[reader.input(0)?].fact.value()?, registry.bind(reader).ok()?);
    let row_bytes = table.size_in_bytes() / table.shape()[0];
    let parts = table.as_bytes().ok()?.chunks(COMPARED_ROWS * row_bytes);
    for (expected, first) in parts.zip((0i64..).step_by(COMPARED_ROWS)) {
        let indices = Tensor::vector(Vec::from_iter((first..).take(expected.len() / row_bytes)));
        let rows = op.eval(context, &mut [Some(packed.clone()), Some(indices.into())]).ok()?;
        if rows.into_iter().next()?.as_tensor()?.as_bytes().ok()? != expected {
            return Some(false);
        }
    }
    Some(true)
}
