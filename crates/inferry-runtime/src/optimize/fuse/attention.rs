//! Attention, spelled out. The core is fused first, and then takes in the nodes around it.

use inferry_ir::{Dim, Node, ValueId};
use inferry_tensor::{DType, Tensor};

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, compose, either_way, of, operands};

/// The attributes of a FusedAttention that order the axes of its first three inputs and its output.
pub(crate) const ATTENTION_PERMS: [&str; 4] = ["q_perm", "k_perm", "v_perm", "output_perm"];

/// Those that limit how far back and ahead its queries see.
pub(crate) const ATTENTION_BAND: [&str; 2] = ["keys_before", "keys_after"];

/// A position bias and a mask.
const MOST_BIASES: usize = 2;

/// `q`, `k` and the scale of their product.
type Scores = (ValueId, ValueId, f32);

/// `softmax(scale * q x k + bias) x v`, where NaN probabilities may be replaced by zeros.
pub(super) fn attention(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [weights, v] = operands(of(node, "MatMul")?)?;
    let guarded = without_nan(graph, weights);
    let softmax = guarded.or_else(|| graph.only_by(weights, "Softmax"))?;
    let logits = softmax.input(0)?;
    let ((q, k, scale), biases) = biased_scores(graph, logits, MOST_BIASES)?;
    let has_heads = |id| graph.is_f32(id) && graph.fact(id).rank() == Some(4);
    if ![q, k, v, logits].into_iter().all(has_heads)
        || !graph.is_last_axis(logits, graph.attrs(softmax).get("axis"))
    {
        return None;
    }
    let zero_nan_rows = guarded.is_some();
    let bias = match biases[..] {
        [position, mask] => Some(graph.emit(pattern::node("Add", [position, mask]))?),
        _ => biases.first().copied(),
    };
    let fused = pattern::node("FusedAttention", [Some(q), Some(k), Some(v), bias]);
    Some(Rewrite::Node(
        fused
            .with("scale", scale)
            .with("k_perm", vec![0i64, 1, 3, 2])
            .with("zero_nan_rows", zero_nan_rows),
    ))
}

/// The softmax `p`, if the value is `where(isnan(p), 0, p)`.
fn without_nan<'a>(graph: &'a Editor, id: ValueId) -> Option<&'a Node> {
    let [condition, zero, p] = operands(graph.only_by(id, "Where")?)?;
    let fits = graph.only_by(condition, "IsNaN")?.input(0)? == p && graph.scalar(zero, p)? == 0.0;
    graph.made_by(p, "Softmax").filter(|_| fits && graph.readers(p) == 2)
}

/// The scores in a sum, and its other terms, of which there may be `most`.
fn biased_scores(graph: &Editor, id: ValueId, most: usize) -> Option<(Scores, Vec<ValueId>)> {
    let Some(sum) = graph.only_by(id, "Add") else { return Some((scores(graph, id)?, Vec::new())) };
    either_way(sum, "Add", |rest, bias| {
        let (scores, mut biases) = biased_scores(graph, rest, most.checked_sub(1)?)?;
        biases.push(bias);
        Some((scores, biases))
    })
}

/// The scores, if the value is `scale * q x k`.
fn scores(graph: &Editor, id: ValueId) -> Option<Scores> {
    let (product, scale) = graph.scaled(id).unwrap_or((id, 1.0));
    let [q, k] = operands(graph.only_by(product, "MatMul")?)?;
    scale.is_normal().then_some((q, k, scale))
}

/// The op Attention without a cache, so that it takes in its transposes and skips padding too.
pub(super) fn from_op(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "Attention")?);
    let [q, k, v] = [node.input(0)?, node.input(1)?, node.input(2)?];
    let ([batch, heads, queries, features], [_, key_heads, keys, _]) =
        (graph.shape(q)?, graph.shape(k)?)
    else {
        return None;
    };
    let group_size = match (heads.value(), key_heads.value()) {
        _ if heads == key_heads => 1,
        (Some(heads @ 1..), Some(shared @ 1..)) if heads % shared == 0 => heads / shared,
        _ => return None,
    };
    let [left, right] =
        ["left_window_size", "right_window_size"].map(|size| attrs.get::<i64>(size));
    let reaches = [left, if attrs.get("is_causal") { 0 } else { right }];
    let is_bool = |mask| graph.fact(mask).dtype() == Some(DType::Bool);
    let scores = [batch, heads, queries, keys];
    let is_alike = |id| {
        graph.is_f32(id)
            && matches!(graph.shape(id), Some([b, h, n, _]) if [b, h, n] == [batch, key_heads, keys])
    };
    // A mask with too few keys would be padded, not broadcast.
    let fits_scores = |mask| {
        let fits = |dims: &[Dim]| {
            dims.iter()
                .rev()
                .zip(scores.iter().rev())
                .all(|(dim, full)| dim == *full || dim.value() == Some(1))
        };
        graph
            .shape(mask)
            .is_some_and(|dims| dims.len() <= 4 && dims.last() == Some(keys) && fits(dims))
    };
    let is_plain = graph.is_f32(q)
        && is_alike(k)
        && is_alike(v)
        && node.input(3).is_none_or(fits_scores)
        && node.inputs.iter().skip(4).all(Option::is_none)
        && (reaches == [-1; 2] || node.input(3).is_none_or(is_bool))
        && attrs.get::<f32>("softcap") == 0.0
        && attrs.get::<Option<DType>>("softmax_precision").is_none_or(|dtype| dtype == DType::F32)
        && left.min(right) >= -1;
    let scale = attrs
        .get::<Option<f32>>("scale")
        .or(features.size().map(|size| (size as f32).sqrt().recip()));
    let scale = scale.filter(|scale| is_plain && scale.is_normal() && *scale > 0.0)?;
    let bias = match node.input(3) {
        Some(mask) if is_bool(mask) => {
            let [open, closed] =
                [0.0, f32::NEG_INFINITY].map(|bias| graph.constant(Tensor::scalar(bias)));
            Some(graph.emit(pattern::node("Where", [mask, open, closed]))?)
        }
        Some(mask) if !graph.is_f32(mask) => return None,
        bias => bias,
    };
    let mut fused = pattern::node("FusedAttention", [Some(q), Some(k), Some(v), bias]);
    for (name, keys) in ATTENTION_BAND.into_iter().zip(reaches).filter(|(_, keys)| *keys >= 0) {
        fused.attrs.set(name, keys);
    }
    Some(Rewrite::Node(
        fused.with("scale", scale).with("group_size", group_size).with("zero_masked_rows", true),
    ))
}

/// A transpose of any input, or a scaling of the queries or keys.
pub(super) fn absorb_input(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let attrs = graph.attrs(of(node, "FusedAttention")?);
    ATTENTION_PERMS.into_iter().take(3).enumerate().find_map(|(index, name)| {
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
