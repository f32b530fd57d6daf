//! CombinedNonMaxSuppression: each image's best boxes over all classes, padded with zeros.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor, ToSize};

use super::suppress::{Suppression, floats};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "CombinedNonMaxSuppression(boxes, scores, max_output_size_per_class, max_total_size, iou_threshold, score_threshold)
            -> (nmsed_boxes, nmsed_scores, nmsed_classes, valid_detections) {pad_per_class: int = 0, clip_boxes: int = 1}",
        |_| [(DType::F32, 3), (DType::F32, 2), (DType::F32, 2), (DType::I32, 1)].map(|(dtype, rank)| Fact::tensor(dtype, args::unknown_dims(rank))),
        eval,
    );
}

fn eval(call: &mut Call) -> Result<[Tensor; 4]> {
    let (boxes, scores, suppression) =
        (floats(call, 0)?, floats(call, 1)?, Suppression::from_inputs(call, [2, 4, 5])?);
    let (images, count, variants, classes) = match (boxes.shape(), scores.shape()) {
        (&[images, count, variants, 4], &[same, scored, classes])
            if (images, count) == (same, scored) && [1, classes].contains(&variants) =>
        {
            (images, count, variants, classes)
        }
        (boxes, scores) => {
            return Err(invalid!(
                "boxes {boxes:?} and scores {scores:?} are not [images, n, 1 or classes, 4] and [images, n, classes]"
            ));
        }
    };
    let mut slots = call.int(3)?.max(0).to_size();
    ensure!(
        slots > 0 && suppression.most() > 0,
        "the most boxes for a class and in all must be positive"
    );
    if call.attr("pad_per_class") {
        slots = slots.min(suppression.most().saturating_mul(classes));
    }
    let (boxes, scores) = (boxes.as_slice::<f32>()?.as_chunks::<4>().0, scores.as_slice::<f32>()?);
    let mut kept_boxes = call.memory().zeroed(DType::F32, [images, slots, 4])?;
    let mut kept_scores = call.memory().zeroed(DType::F32, [images, slots])?;
    let mut kept_classes = call.memory().zeroed(DType::F32, [images, slots])?;
    let mut valid = call.memory().zeroed(DType::I32, [images])?;
    for (image, scores) in scores.chunks((count * classes).max(1)).enumerate() {
        let corners = |index: usize, class: usize| {
            boxes[(image * count + index) * variants + class % variants]
        };
        let mut best = Vec::new();
        for class in 0..classes {
            let chosen = suppression
                .choose(&mut scores[class..].iter().step_by(classes).copied(), &|index| {
                    corners(index, class)
                });
            best.extend(
                chosen.into_iter().map(|(index, score)| (score, class, corners(index, class))),
            );
        }
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        best.truncate(slots);
        valid.as_mut_slice::<i32>()?[image] = best.len() as i32;
        for (slot, (score, class, corners)) in (image * slots..).zip(best) {
            let clipped = if call.attr("clip_boxes") {
                corners.map(|corner| corner.clamp(0.0, 1.0))
            } else {
                corners
            };
            kept_boxes.as_mut_slice::<f32>()?.as_chunks_mut().0[slot] = clipped;
            kept_scores.as_mut_slice::<f32>()?[slot] = score;
            kept_classes.as_mut_slice::<f32>()?[slot] = class as f32;
        }
    }
    Ok([kept_boxes, kept_scores, kept_classes, valid].map(|tensor| tensor.finish()))
}
