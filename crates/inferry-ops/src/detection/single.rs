//! SelectBoxes: suppression within one list of boxes, which may be soft and padded.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::suppress::{Suppression, floats};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SelectBoxes(boxes, scores, max_output_size, iou_threshold, score_threshold?, soft_nms_sigma?)
            -> (selected_indices, selected_scores, valid_outputs) {pad_to_max_output_size: int = 0}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> [Fact; 3] {
    let len = Dim::unknown();
    [
        Fact::tensor(DType::I32, [len.clone()]),
        Fact::tensor(site.dtype(1), [len]),
        Fact::tensor(DType::I32, []),
    ]
}

fn eval(call: &mut Call) -> Result<[Tensor; 3]> {
    let (boxes, scores, mut suppression) =
        (floats(call, 0)?, floats(call, 1)?, Suppression::from_inputs(call, [2, 3, 4])?);
    let fits = boxes.shape() == [scores.len(), 4] && scores.rank() == 1;
    ensure!(
        fits,
        "boxes {:?} and scores {:?} are not [n, 4] and [n]",
        boxes.shape(),
        scores.shape()
    );
    suppression.softness = if call.has(5) { call.float(5)? as f32 } else { 0.0 };
    ensure!(
        suppression.softness >= 0.0 && call.int(2)? >= 0,
        "soft_nms_sigma and max_output_size cannot be negative"
    );
    let boxes = boxes.as_slice::<f32>()?.as_chunks().0;
    let mut chosen =
        suppression.choose(&mut scores.as_slice()?.iter().copied(), &|index| boxes[index]);
    let valid = Tensor::scalar(chosen.len() as i32);
    if call.attr("pad_to_max_output_size") {
        call.memory().check(suppression.most(), 2 * size_of::<(usize, f32)>())?;
        chosen.resize(suppression.most(), (0, 0.0));
    }
    let (indices, scores): (Vec<i32>, Vec<f32>) =
        chosen.into_iter().map(|(index, score)| (index as i32, score)).unzip();
    Ok([
        Tensor::vector(indices),
        Tensor::vector(scores).cast(call.tensor(1)?.dtype(), call.memory())?,
        valid,
    ])
}
