//! Resizing channels-last images through a filter: ScaleAndTranslate and ResizeArea.
//!
//! Positions are float32, because their rounding decides which pixels a sample meets.

use std::f32::consts::PI;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::resample::Taps;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"ScaleAndTranslate(images, size, scale, translation) -> (output)
            {kernel_type: string = "lanczos3", antialias: int = 1}"#,
        infer,
        scale_and_translate,
    );
    ops.add("ResizeArea(images, size) -> (output) {align_corners: int = 0}", infer, area);
}

fn infer(site: &Site) -> Fact {
    let size = |axis: usize| site.integers(1).and_then(|size| size.get(axis).cloned());
    let [height, width] = [0, 1].map(|axis| size(axis).map_or_else(Dim::unknown, args::as_size));
    Fact::tensor(DType::F32, [site.dim(0, 0), height, width, site.dim(0, 3)])
}

/// Resamples the rows and then the columns. `taps` gets which of them, and its old and new size.
fn resize(
    call: &Call,
    outside: f64,
    taps: impl Fn(usize, usize, usize) -> Result<Taps>,
) -> Result<Tensor> {
    let (mut images, size) = (call.tensor(0)?.cast(DType::F32, call.memory())?, call.sizes(1)?);
    ensure!(
        images.rank() == 4
            && !images.shape()[1..].contains(&0)
            && size.len() == 2
            && !size.contains(&0),
        "expected images of [batch, height, width, channels] and two positive sizes, found {:?} and {size:?}",
        images.shape()
    );
    for side in 0..2 {
        images = taps(side, images.shape()[side + 1], size[side])?.apply(
            call,
            &images,
            side + 1,
            outside,
        )?;
    }
    Ok(images)
}

/// A weight for each distance up to a radius.
#[derive(Clone, Copy)]
struct Filter(f32, fn(f32) -> f32);

const FILTERS: &[(&str, Filter)] = &[
    ("lanczos1", Filter(1.0, |x| lanczos(x, 1.0))),
    ("lanczos3", Filter(3.0, |x| lanczos(x, 3.0))),
    ("lanczos5", Filter(5.0, |x| lanczos(x, 5.0))),
    ("gaussian", Filter(1.5, |x| if x < 1.5 { libm::expf(-2.0 * x * x) } else { 0.0 })),
    ("box", Filter(1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) })),
    ("triangle", Filter(1.0, |x| (1.0 - x).max(0.0))),
    ("keyscubic", Filter(2.0, |x| cubic(x, 0.0, 0.5))),
    ("mitchellcubic", Filter(2.0, |x| cubic(x, 1.0 / 3.0, 1.0 / 3.0))),
];

fn lanczos(x: f32, radius: f32) -> f32 {
    let sinc = |x: f32| libm::sinf(PI * x) / (PI * x);
    match x {
        ..=1e-3 => 1.0,
        _ if x > radius => 0.0,
        _ => sinc(x) * sinc(x / radius),
    }
}

/// Mitchell and Netravali's family of cubics.
fn cubic(x: f32, b: f32, c: f32) -> f32 {
    let coefficients = match x {
        ..1.0 => [12.0 - 9.0 * b - 6.0 * c, -18.0 + 12.0 * b + 6.0 * c, 0.0, 6.0 - 2.0 * b],
        ..2.0 => [-b - 6.0 * c, 6.0 * b + 30.0 * c, -12.0 * b - 48.0 * c, 8.0 * b + 24.0 * c],
        _ => return 0.0,
    };
    coefficients.iter().fold(0.0, |sum, coefficient| sum * x + coefficient) / 6.0
}

fn scale_and_translate(call: &mut Call) -> Result<Tensor> {
    let Filter(radius, weight) = call.attrs().choice("kernel_type", FILTERS)?;
    let pair = |index: usize| match call.tensor(index)?.as_slice::<f32>()? {
        &[rows, columns] if rows.is_finite() && columns.is_finite() => Ok([rows, columns]),
        other => Err(invalid!("{} must be two finite numbers, found {other:?}", call.name(index))),
    };
    let (scale, translation) = (pair(2)?, pair(3)?);
    ensure!(scale.iter().all(|&scale| scale > 0.0), "the scale must be positive, found {scale:?}");
    resize(call, 0.0, |side, from, to| {
        let step = 1.0 / scale[side];
        let stretch = if call.attr("antialias") { step.max(1.0) } else { 1.0 };
        let reach = radius * stretch;
        Taps::new(call, to, from.min((2.0 * reach + 2.0) as usize), |sample, taps| {
            let centre = (sample as f32 + 0.5) * step - step * translation[side];
            if !(0.0..=from as f32).contains(&centre) {
                return;
            }
            let [first, last] = [(centre - reach - 0.5).ceil(), (centre + reach - 0.5).floor()];
            let pixels = (first as usize).min(from - 1)..=(last as usize).min(from - 1);
            let weight_of =
                |pixel: usize| weight(((pixel as f32 + 0.5 - centre) * (1.0 / stretch)).abs());
            let total: f32 = pixels.clone().map(weight_of).sum();
            if total.abs() >= 1000.0 * f32::MIN_POSITIVE {
                taps.extend(pixels.map(|pixel| (pixel, f64::from(weight_of(pixel) / total))));
            }
        })
    })
}

/// Each sample is the mean of the area that it covers, which is NaN if it covers none.
fn area(call: &mut Call) -> Result<Tensor> {
    resize(call, f64::NAN, |_, from, to| {
        let corners = usize::from(call.attr("align_corners") && to > 1);
        let step = (from - corners) as f32 / (to - corners) as f32;
        Taps::new(call, to, step as usize + 2, |sample, taps| {
            let (start, end) = (sample as f32 * step, (sample + 1) as f32 * step);
            taps.extend((start.floor() as usize..end.ceil() as usize).map(|pixel| {
                let covered = end.min(pixel as f32 + 1.0) - start.max(pixel as f32);
                (pixel.min(from - 1), f64::from(covered / step))
            }));
        })
    })
}
