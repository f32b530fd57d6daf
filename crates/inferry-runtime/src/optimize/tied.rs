//! Tied weights: a table of embeddings that is also the matrix of a model's last product.

use std::collections::HashMap;

use inferry_ir::{Graph, Node, ValueId};
use inferry_ops::{Context, Registry};
use inferry_tensor::{DType, Tensor};

use super::fuse::with_format_of;
use super::pattern::{of, operands};

/// Rows that are compared at a time, so that a table that differs is soon given up.
const COMPARED_ROWS: usize = 256;

/// Products that a table is compared with at most, which keeps the pass linear.
const MOST_CANDIDATES: usize = 4;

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
                let reader = Node::new("GatherColumns", [linear.input(1), Some(indices)], [id])
                    .with("columns", shape[0])
                    .with("inner", shape[1])
                    .with("output_type", table.dtype());
                let reader = with_format_of(linear, reader);
                gives(graph, (registry, context), &reader, table)?.then_some(reader)
            })
        });
        let Some(mut reader) = tied.clone() else { continue };
        if let Some(negative) = gather.attrs.get("negative_indices") {
            reader.attrs.set("negative_indices", negative.clone());
        }
        reader.inputs[1] = Some(indices);
        let (outputs, origin) = (gather.outputs.clone(), gather.origin.clone());
        graph.nodes[position] = Node { outputs, origin, ..reader };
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
