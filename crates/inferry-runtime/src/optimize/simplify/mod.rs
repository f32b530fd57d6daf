//! Rewrites that leave less to do, and bring different exporters' graphs to one form.

mod dense_norm;
mod dequantized;
mod expanded;
mod known_axes;
mod no_op;
mod shape_arithmetic;
mod transposes;
mod widen;

use inferry_ir::{Graph, Node};

pub(super) use self::no_op::remove as remove_no_op;
pub(super) use self::transposes::merge as merge_transposes;
use super::editor::{Editor, Rule};
use super::{Optimizer, fuse, inline, subgraphs};
use crate::Result;

const RULES: &[Rule] = &[
    no_op::remove,
    shape_arithmetic::pick_dims,
    known_axes::settle,
    expanded::log_softmax,
    expanded::atan2,
    dense_norm::into_gemm,
    dequantized::linear,
    dequantized::convolution,
    dequantized::keep_levels,
    transposes::merge,
    transposes::through_merged_batch,
];

/// The first sweep. It infers each node's outputs, folds or merges it if it can, and otherwise widens
/// it or tries the rules on it.
pub(super) fn sweep(graph: &mut Graph, optimizer: &Optimizer) -> Result<()> {
    let inputs = graph.inputs.clone();
    let mut editor = Editor::new(graph, optimizer);
    for id in inputs {
        if editor.readers(id) > 0 {
            editor.note_dims(id);
        }
    }
    let mut widening = widen::Widening::default();
    editor.sweep(|editor, mut node| {
        if let Some(nodes) = inline::taken_branch(&node, editor.values()) {
            editor.splice(&node, nodes);
            return Ok(());
        }
        for unread in subgraphs::optimize(&mut node, editor.values(), optimizer)? {
            editor.release(unread);
        }
        editor.infer(&node)?;
        let constant = editor.has_constant_inputs(&node);
        // Merging comes first where it saves folding the same weights twice.
        if (constant && editor.merge(&node)) || fold(editor, &node) {
            return Ok(());
        }
        if let Some(nodes) = widening.expand(editor, &node) {
            editor.splice(&node, nodes);
            return Ok(());
        }
        if let Some(node) = editor.apply(RULES, node).filter(|node| constant || !editor.merge(node))
        {
            editor.keep(node);
        }
        Ok(())
    })
}

/// Later rewrites go back to the bytes behind dequantised weights, and to tables that stay quantised.
fn fold(editor: &mut Editor, node: &Node) -> bool {
    match &*node.op {
        "DequantizeLinear" => {
            !fuse::is_only_gathered(editor, node) && editor.fold_keeping_recipe(node)
        }
        _ => editor.fold(node, 0),
    }
}
