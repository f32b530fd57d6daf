//! NonMaxSuppression, for each class of each image.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::suppress::{Suppression, floats};
use crate::error::invalid;
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "NonMaxSuppression(boxes, scores, max_output_boxes_per_class?, iou_threshold?, score_threshold?)
            -> (selected_indices) {center_point_box: int = 0}",
        |_| Fact::tensor(DType::I64, [Dim::unknown(), Dim::from(3)]),
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (boxes, scores, suppression) =
        (floats(call, 0)?, floats(call, 1)?, Suppression::from_inputs(call, [2, 3, 4])?);
    let (classes, count) = match (boxes.shape(), scores.shape()) {
        (&[images, count, 4], &[same, classes, scored]) if (images, count) == (same, scored) => {
            (classes, count)
        }
        (boxes, scores) => {
            return Err(invalid!(
                "boxes {boxes:?} and scores {scores:?} are not [images, n, 4] and [images, classes, n]"
            ));
        }
    };
    let (boxes, centered) = (boxes.as_slice::<f32>()?.as_chunks().0, call.attr("center_point_box"));
    let mut selected = Vec::new();
    for (row, scores) in scores.as_slice::<f32>()?.chunks(count.max(1)).enumerate() {
        let (image, class) = (row / classes, row % classes);
        let corners = |index: usize| match boxes[image * count + index] {
            [x, y, width, height] if centered => {
                [y - height / 2.0, x - width / 2.0, y + height / 2.0, x + width / 2.0]
            }
            corners => corners,
        };
        let chosen = suppression.choose(&mut scores.iter().copied(), &corners);
        call.memory().check(selected.len() + 3 * chosen.len(), size_of::<i64>())?;
        for (index, _) in chosen {
            selected.extend([image, class, index].map(|number| number as i64));
        }
    }
    Ok(Tensor::from_vec([selected.len() / 3, 3], selected)?)
}
