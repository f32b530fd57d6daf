//! CropAndResize: boxes cut from a batch of channels-last images and sampled to one size.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"CropAndResize(image, boxes, box_ind, crop_size) -> (crops)
           {method: string = "bilinear", extrapolation_value: float = 0}"#,
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let size = |axis: usize| site.integers(3)?.get(axis).cloned().map(args::as_size);
    let [rows, columns] = [0, 1].map(|axis| size(axis).unwrap_or_else(Dim::unknown));
    Fact::tensor(DType::F32, [site.dim(1, 0), rows, columns, site.dim(0, 3)])
}

/// The two pixels around a sample and the weight of the second; `None` outside the image.
fn neighbours(
    (start, end): (f32, f32),
    sample: usize,
    samples: usize,
    size: usize,
    nearest: bool,
) -> Option<(usize, usize, f32)> {
    let last = (size - 1) as f32;
    let position = match samples {
        1 => 0.5 * (start + end) * last,
        _ => start * last + sample as f32 * ((end - start) * last / (samples - 1) as f32),
    };
    let position = Some(position).filter(|position| (0.0..=last).contains(position))?;
    let position = if nearest { position.round() } else { position };
    Some((
        (position as usize).min(size - 1),
        (position.ceil() as usize).min(size - 1),
        position.fract(),
    ))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let nearest = call.attrs().choice("method", &[("bilinear", false), ("nearest", true)])?;
    let (image, boxes, sources) =
        (call.tensor(0)?.cast(DType::F32, call.memory())?, call.tensor(1)?, call.indices(2)?);
    let &[images, height @ 1..=usize::MAX, width @ 1..=usize::MAX, channels @ 1..=usize::MAX] =
        image.shape()
    else {
        return Err(invalid!(
            "the image must be [batch, height, width, channels] and not empty, found {:?}",
            image.shape()
        ));
    };
    let [rows @ 1..=usize::MAX, columns @ 1..=usize::MAX] = call.sizes(3)?[..] else {
        return Err(invalid!("crop_size must be a positive height and width"));
    };
    let fits = boxes.shape() == [sources.len(), 4] || (boxes.is_empty() && sources.is_empty());
    ensure!(fits, "boxes must have shape [{}, 4], found {:?}", sources.len(), boxes.shape());
    let mut crops = call.memory().uninit(DType::F32, [sources.len(), rows, columns, channels])?;
    let (pixels, outside) = (image.as_slice::<f32>()?, call.attr::<f32>("extrapolation_value"));
    let boxes = boxes.as_slice::<f32>()?.as_chunks().0.iter().zip(sources.as_slice::<i64>()?);
    for (crop, (&[y1, x1, y2, x2], &source)) in
        crops.as_mut_slice::<f32>()?.chunks_mut(rows * columns * channels).zip(boxes)
    {
        ensure!(
            (0..images as i64).contains(&source),
            "box_ind {source} is out of range for {images} images"
        );
        let pixel = |y: usize, x: usize| {
            &pixels[((source as usize * height + y) * width + x) * channels..][..channels]
        };
        for (at, out) in crop.chunks_mut(channels).enumerate() {
            let y = neighbours((y1, y2), at / columns, rows, height, nearest);
            let Some(((top, bottom, down), (left, right, across))) =
                y.zip(neighbours((x1, x2), at % columns, columns, width, nearest))
            else {
                out.fill(outside);
                continue;
            };
            let lerp = |a: f32, b: f32, weight: f32| if nearest { a } else { a + (b - a) * weight };
            let row =
                |y| pixel(y, left).iter().zip(pixel(y, right)).map(|(&a, &b)| lerp(a, b, across));
            out.iter_mut()
                .zip(row(top).zip(row(bottom)))
                .for_each(|(out, (a, b))| *out = lerp(a, b, down));
        }
    }
    Ok(crops.finish())
}
