//! Attention, spelled out. The core is fused first, and then takes in the nodes around it.

use inferry_ir::{Node, ValueId};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, compose, either_way, of, operands};

const INPUT_PERMS: [&str; 3] = ["q_perm", "k_perm", "v_perm"];

/// `softmax(scale * q x k + bias) x v`, where NaN probabilities may be replaced by zeros.
pub(super) fn attention(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [weights, v] = operands(of(node, "MatMul")?)?;
    let guarded = without_nan(graph, weights);
    let softmax = guarded.or_else(|| graph.only_by(weights, "Softmax"))?;
    let logits = softmax.input(0)?;
    let ((q, k, scale), bias) = match graph.only_by(logits, "Add") {
        Some(sum) => {
            either_way(sum, "Add", |product, bias| Some((scores(graph, product)?, Some(bias))))?
        }
        None => (scores(graph, logits)?, None),
    };
    let has_heads = |id| graph.is_f32(id) && graph.fact(id).rank() == Some(4);
    if ![q, k, v, logits].into_iter().all(has_heads)
        || !graph.is_last_axis(logits, graph.attrs(softmax).get("axis"))
    {
        return None;
    }
    let fused = pattern::node("FusedAttention", [Some(q), Some(k), Some(v), bias]);
    Some(Rewrite::Node(
        fused
            .with("scale", scale)
            .with("k_perm", vec![0i64, 1, 3, 2])
            .with("zero_nan_rows", guarded.is_some()),
    ))
}

/// The softmax `p`, if the value is `where(isnan(p), 0, p)`.
fn without_nan<'a>(graph: &'a Editor, id: ValueId) -> Option<&'a Node> {
    let [condition, zero, p] = operands(graph.only_by(id, "Where")?)?;
    let fits = graph.only_by(condition, "IsNaN")?.input(0)? == p && graph.scalar(zero, p)? == 0.0;
    graph.made_by(p, "Softmax").filter(|_| fits && graph.readers(p) == 2)
}

/// `q`, `k` and `scale`, if the value is `scale * q x k`.
fn scores(graph: &Editor, id: ValueId) -> Option<(ValueId, ValueId, f32)> {
    let (product, scale) = graph.scaled(id).unwrap_or((id, 1.0));
    let [q, k] = operands(graph.only_by(product, "MatMul")?)?;
    scale.is_normal().then_some((q, k, scale))
}

/// A transpose of any input, or a scaling of the queries or keys.
pub(super) fn absorb_input(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "FusedAttention")?);
    INPUT_PERMS.into_iter().enumerate().find_map(|(index, name)| {
        let input = node.input(index)?;
        let (source, mut fused) = match graph.made_by(input, "Transpose") {
            Some(transpose) => (
                transpose.input(0)?,
                node.clone().with(name, compose(&graph.perm(transpose)?, attrs.get(name))?),
            ),
            None => {
                let (source, factor) = graph.scaled(input).filter(|_| name != "v_perm")?;
                let scale =
                    Some(factor * attrs.get::<f32>("scale")).filter(|scale| scale.is_normal())?;
                (source, node.clone().with("scale", scale))
            }
        };
        fused.inputs[index] = Some(source);
        Some(Rewrite::Node(fused))
    })
}

/// A transpose of the output that leaves the features last.
pub(super) fn absorb_output_transpose(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let fused = graph.only_by(of(node, "Transpose")?.input(0)?, "FusedAttention")?;
    let perm = compose(graph.attrs(fused).get("output_perm"), &graph.perm(node)?)?;
    (perm.last() == Some(&3)).then(|| Rewrite::Node(fused.clone().with("output_perm", perm)))
}
