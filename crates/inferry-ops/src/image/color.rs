//! Hue, saturation and value. The last axis has the three channels, and a hue is from 0 to 1.

use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::numeric::{Types, convert, take_as};
use crate::{Call, Registry, Result, Site};

type Pixel = [f64; 3];

pub(super) fn register(ops: &mut Registry) {
    ops.add("RgbToHsv(images) -> (output)", Site::like_input, |call| map_pixels(call, to_hsv));
    ops.add("HsvToRgb(images) -> (output)", Site::like_input, |call| map_pixels(call, to_rgb));
    ops.add("AdjustHue(images, delta) -> (output)", Site::like_input, |call| {
        let delta = call.float(1)?;
        map_pixels(call, |rgb| {
            let (least, most) = extremes(rgb);
            shares((hue(rgb) + delta).rem_euclid(1.0)).map(|share| least + share * (most - least))
        })
    });
    ops.add("AdjustSaturation(images, scale) -> (output)", Site::like_input, |call| {
        let scale = call.float(1)?;
        map_pixels(call, |rgb| {
            let [hue, saturation, value] = to_hsv(rgb);
            to_rgb([hue, (saturation * scale).clamp(0.0, 1.0), value])
        })
    });
}

fn map_pixels(call: &mut Call, f: impl Fn(Pixel) -> Pixel) -> Result<Tensor> {
    let (dtype, images) = (Types::Floats.check(call, 0)?, take_as(call, 0, DType::F64)?);
    ensure!(
        images.shape().last() == Some(&3),
        "the last axis must have 3 channels, found shape {:?}",
        images.shape()
    );
    let mut images = call.memory().make_mut(images)?;
    images.as_mut_slice()?.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = f(*pixel));
    convert(call, images.finish(), dtype)
}

fn extremes([red, green, blue]: Pixel) -> (f64, f64) {
    (red.min(green).min(blue), red.max(green).max(blue))
}

fn hue(rgb @ [red, green, blue]: Pixel) -> f64 {
    let (least, most) = extremes(rgb);
    let sixths = match most - least {
        0.0 => 0.0,
        range if most == red => (green - blue) / range,
        range if most == green => (blue - red) / range + 2.0,
        range => (red - green) / range + 4.0,
    };
    (sixths / 6.0).rem_euclid(1.0)
}

/// How far each channel of this hue lies from the least channel to the greatest.
fn shares(hue: f64) -> Pixel {
    let distance = |sixths: f64| (6.0 * hue - sixths).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)]
        .map(|share| share.clamp(0.0, 1.0))
}

fn to_hsv(rgb: Pixel) -> Pixel {
    let (least, most) = extremes(rgb);
    [hue(rgb), if most > 0.0 { (most - least) / most } else { 0.0 }, most]
}

fn to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    shares(hue).map(|share| value * (1.0 - saturation + saturation * share))
}
