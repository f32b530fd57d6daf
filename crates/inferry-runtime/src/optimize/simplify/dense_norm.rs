//! Batch normalisation after a dense layer.

use inferry_ir::Node;
use inferry_tensor::Tensor;

use crate::optimize::editor::{Editor, Rewrite};
use crate::optimize::pattern::{self, of, operands};

/// Constant statistics go into a Gemm's weights and bias. It comes before the weights are packed.
pub(super) fn into_gemm(graph: &mut Editor, node: &Node) -> Option<Rewrite> {
    let [result, statistics @ ..] = operands::<5>(of(node, "BatchNormalization")?)?;
    let (mut gemm, attrs) = (graph.only_by(result, "Gemm")?.clone(), graph.attrs(node));
    let [_, columns] = graph.shape(result)? else { return None };
    let (columns, weights) =
        (columns.size()?, gemm.input(1).filter(|id| graph.fact(*id).value().is_some())?);
    let row = |id| {
        graph.fact(id).tensor_value().filter(|row| row.shape() == [columns])?.as_slice::<f32>().ok()
    };
    let [gain, bias, mean, variance] = statistics.map(row);
    let (gain, bias, mean, variance, epsilon) =
        (gain?, bias?, mean?, variance?, attrs.get::<f32>("epsilon"));
    let old_bias =
        gemm.input(2).map_or(Some(vec![0.0; columns]), |id| row(id).map(<[f32]>::to_vec))?;
    let scale: Vec<f32> =
        (0..columns).map(|at| gain[at] / (variance[at] + epsilon).sqrt()).collect();
    let shift: Vec<f32> =
        (0..columns).map(|at| (old_bias[at] - mean[at]) * scale[at] + bias[at]).collect();
    // An infinite factor does not distribute over a sum.
    let fits = graph.is_f32(weights)
        && graph.attrs(&gemm).get::<f32>("beta") == 1.0
        && scale.iter().all(|factor| factor.is_finite());
    if !fits || attrs.get("training_mode") {
        return None;
    }
    let shape = if graph.attrs(&gemm).get("transB") { [columns, 1] } else { [1, columns] };
    let scale = graph.constant(Tensor::from_vec(shape, scale).ok()?);
    gemm.inputs.truncate(1);
    gemm.inputs.extend(
        [
            graph.emit(pattern::node("Mul", [weights, scale]))?,
            graph.constant(Tensor::vector(shift)),
        ]
        .map(Some),
    );
    Some(Rewrite::Node(gemm))
}
