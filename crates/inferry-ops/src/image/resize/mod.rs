//! Resize. Interpolation is separable, so each axis is resampled by itself.

mod filtered;
mod resample;
mod sampling;

use std::cmp::Ordering;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use self::sampling::{Axis, Sampling};
use crate::error::ensure;
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, args, numeric};

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

pub(super) fn register(ops: &mut Registry) {
    // Two attributes are not ONNX's. With `by_step`, a position is a multiple of the float32 step
    // between samples, not a quotient by the scale; the rounding can choose another pixel.
    // `fraction_steps` rounds the position between two pixels to that many steps.
    ops.add_prepared(
        r#"Resize(X, roi?, scales?, sizes?) -> (Y) {antialias: int = 0, axes: ints?,
            coordinate_transformation_mode: string = "half_pixel", cubic_coeff_a: float = -0.75,
            exclude_outside: int = 0, extrapolation_value: float = 0,
            keep_aspect_ratio_policy: string = "stretch", mode: string = "nearest",
            nearest_mode: string = "round_prefer_floor", by_step: int = 0, fraction_steps: int = 0}"#,
        Resize::new,
    );
    filtered::register(ops);
}

struct Resize {
    sampling: Sampling,
    /// If the aspect ratio is kept: how the scale for all axes compares with that of each.
    common_scale: Option<Ordering>,
}

impl Resize {
    fn new(attrs: Attributes) -> Result<Resize> {
        let policies = [
            ("stretch", None),
            ("not_larger", Some(Ordering::Less)),
            ("not_smaller", Some(Ordering::Greater)),
        ];
        Ok(Resize {
            sampling: Sampling::new(attrs)?,
            common_scale: attrs.choice("keep_aspect_ratio_policy", &policies)?,
        })
    }

    fn axes(&self, call: &Call, shape: &[usize]) -> Result<Vec<Axis>> {
        let indices = resized_axes(call.attrs(), shape.len())?;
        let floats = |index| -> Result<Vec<f64>> {
            let Some(tensor) = call.optional(index)? else { return Ok(Vec::new()) };
            Ok(tensor.cast(DType::F64, call.memory())?.as_slice()?.to_vec())
        };
        let (roi, scales) = (floats(ROI)?, floats(SCALES)?);
        let sizes = if call.has(SIZES) { call.sizes(SIZES)? } else { Default::default() };
        let count = indices.len();
        ensure!(
            [(count, 0), (0, count)].contains(&(scales.len(), sizes.len())),
            "either scales or sizes must hold {count} values, found {scales:?} and {sizes:?}"
        );
        ensure!(
            scales.iter().all(|scale| *scale > 0.0),
            "scales must be positive, found {scales:?}"
        );
        ensure!(
            !self.sampling.crops() || roi.len() == 2 * count,
            "roi must hold {} values, found {roi:?}",
            2 * count
        );
        let ratios = indices.iter().map(|&index| shape[index]).zip(sizes.iter().copied());
        let scale_of = |(from, to): (usize, usize)| to as f64 / from as f64;
        let common = self.common_scale.and_then(|order| {
            let wins = |a, b| scale_of(a).partial_cmp(&scale_of(b)) == Some(order);
            ratios.reduce(|best, next| if wins(next, best) { next } else { best })
        });
        let axes = indices.iter().enumerate().map(|(at, &index)| {
            let from = shape[index];
            let ratio = common.or(sizes.get(at).map(|&to| (from, to)));
            let scale = ratio.map_or_else(|| scales[at], scale_of);
            let to = match (ratio, common) {
                (None, _) => scaled_size(from, scale as f32),
                (_, None) => sizes[at],
                (_, Some((before, after))) => {
                    (from as f64 * after as f64 / before as f64).round() as usize
                }
            };
            ensure!(from > 0 || to == 0, "cannot resize an empty axis to {to}");
            let region = if self.sampling.crops() {
                (roi[at] as f32, roi[count + at] as f32)
            } else {
                (0.0, 1.0)
            };
            Ok(Axis { index, from, to, scale, ratio, region })
        });
        axes.collect()
    }
}

fn resized_axes(attrs: Attributes, rank: usize) -> Result<Vec<usize>> {
    let Some(axes) = attrs.get::<Option<&[i64]>>("axes") else { return Ok((0..rank).collect()) };
    args::axis_mask(axes, rank)?;
    axes.iter().map(|&axis| args::axis(axis, rank)).collect()
}

fn scaled_size(size: usize, scale: f32) -> usize {
    if scale.fract() == 0.0 {
        size.saturating_mul(scale as usize)
    } else {
        (size as f32 * scale) as usize
    }
}

impl Op for Resize {
    fn infer(&self, site: &Site) -> Facts {
        let dims = || {
            let mut dims = site.shape(0)?.to_vec();
            let sizes =
                site.integers(SIZES).filter(|_| self.common_scale.is_none()).unwrap_or_default();
            let scales =
                site.input(SCALES).tensor_value().and_then(|scales| scales.as_slice::<f32>().ok());
            for (at, axis) in resized_axes(site.attrs(), dims.len()).ok()?.into_iter().enumerate() {
                dims[axis] = match (scales.and_then(|scales| scales.get(at)), dims[axis].size()) {
                    (Some(&scale), Some(size)) => Dim::of(scaled_size(size, scale)),
                    (Some(&scale), None) if scale.fract() == 0.0 => {
                        dims[axis].clone() * Dim::of(scale as usize)
                    }
                    _ => sizes.get(at).cloned().map_or_else(Dim::unknown, args::as_size),
                };
            }
            Some(dims)
        };
        Fact::partial(site.dtype(0), dims()).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let input = call.tensor(0)?;
        let (dtype, mut axes) = (input.dtype(), self.axes(call, input.shape())?);
        // Shrinking first leaves less to resample along the other axes.
        axes.sort_by_key(|axis| (axis.to > axis.from, std::cmp::Reverse(axis.index)));
        let mut image: Tensor = input.clone();
        if !self.sampling.is_nearest() || self.sampling.crops() {
            numeric::Types::Numbers.check(call, 0)?;
            let exact_in_f32 = dtype == DType::F32 || dtype.bits() <= 16;
            image =
                image.cast(if exact_in_f32 { DType::F32 } else { DType::F64 }, call.memory())?;
        }
        for axis in &axes {
            image = resample::along(call, &image, axis, &self.sampling)?;
        }
        Ok(resample::narrow(call, image, dtype)?.into())
    }
}
