//! Lookups in quantised tables, such as embeddings.

use inferry_ir::{Node, ValueId};
use inferry_tensor::Tensor;

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{of, operands};

/// Dequantises the rows that are gathered from a table, and not the table.
pub(super) fn gather_first(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let (table, indices) = lookup(graph, node)?;
    let mut dequantize = graph.producer(table)?.clone();
    let layout = TableScales::of(graph, &dequantize)?;
    let gather = |graph: &mut Editor, data| {
        graph.emit(Node { inputs: vec![Some(data), Some(indices)], ..node.clone() })
    };
    for (position, input) in dequantize.inputs.iter_mut().enumerate() {
        let Some(id) = input else { continue };
        *id = match layout {
            _ if position == 0 => gather(graph, *id)?,
            TableScales::Shared => continue,
            TableScales::Blocks => gather(graph, *id)?,
            TableScales::Rows { count, .. } => {
                let column = graph.fact(*id).tensor_value()?.reshape([count, 1]).ok()?;
                let column = graph.constant(column);
                gather(graph, column)?
            }
        };
    }
    if let TableScales::Rows { width, .. } = layout {
        dequantize.attrs.set("block_size", width as i64);
    }
    Some(Rewrite::Node(dequantize.with("axis", -1)))
}

/// Whether [`gather_first`] will take over all readers of this node, so that it must not be folded.
pub(in crate::optimize) fn is_only_gathered(graph: &Editor, node: &Node) -> bool {
    let Some(table) = node.output(0).filter(|_| TableScales::of(graph, node).is_some()) else {
        return false;
    };
    let lookups = graph.later_nodes().iter().filter_map(|node| lookup(graph, node));
    lookups.filter(|(data, _)| *data == table).count() == graph.readers(table)
}

/// The table and the indices, if the node picks rows that are not known before the run.
fn lookup(graph: &Editor, node: &Node) -> Option<(ValueId, ValueId)> {
    let [table, indices] = operands(of(node, "Gather")?)?;
    let is_zero = |name| node.attrs.get(name).is_none_or(|value| *value == 0.into());
    (is_zero("axis") && is_zero("batch_dims") && graph.fact(indices).value().is_none())
        .then_some((table, indices))
}

/// How the scales of a quantised table lie.
#[derive(Clone, Copy)]
enum TableScales {
    /// All rows have the same.
    Shared,
    /// Each row has one.
    Rows { count: usize, width: usize },
    /// Each row has one for each of its blocks.
    Blocks,
}

impl TableScales {
    /// The layout, if the node dequantises a constant matrix.
    fn of(graph: &Editor, node: &Node) -> Option<TableScales> {
        let node = of(node, "DequantizeLinear")?;
        let shape = |id| graph.fact(id).tensor_value().map(Tensor::shape);
        let (&[count, width], scale) = (shape(node.input(0)?)?, shape(node.input(1)?)?) else {
            return None;
        };
        node.input(2).map_or(Some(scale), shape).filter(|zero| *zero == scale)?;
        let attrs = graph.attrs(node);
        match (scale, attrs.get::<i64>("axis"), attrs.get::<i64>("block_size")) {
            ([] | [1], _, 0) | ([_], 1 | -1, 0) => Some(TableScales::Shared),
            (&[rows], 0 | -2, 0) if rows == count && width > 0 => {
                Some(TableScales::Rows { count, width })
            }
            (&[rows, _], 1 | -1, 1..) if rows == count => Some(TableScales::Blocks),
            _ => None,
        }
    }
}
