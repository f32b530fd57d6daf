//! RoiAlign and MaxRoiPool, which pool regions of images into a fixed grid of bins.

mod align;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"RoiAlign(X, rois, batch_indices) -> (Y) {mode: string = "avg", sampling_ratio: int = 0,
           output_height: int = 1, output_width: int = 1, spatial_scale: float = 1,
           coordinate_transformation_mode: string = "half_pixel"}"#,
        |site| infer(site, &aligned_bins(site.attrs())),
        |call| {
            let dtype = Types::Floats.check(call, 0)?;
            numeric::convert(
                call,
                with_float!(numeric::widened(dtype), T => align::align::<T>(call))?,
                dtype,
            )
        },
    );
    ops.add(
        "MaxRoiPool(X, rois) -> (Y) {pooled_shape: ints, spatial_scale: float = 1}",
        |site| infer(site, site.attr("pooled_shape")),
        |call| {
            let dtype = Types::Floats.check(call, 0)?;
            numeric::convert(
                call,
                with_float!(numeric::widened(dtype), T => max_pool::<T>(call))?,
                dtype,
            )
        },
    );
}

fn aligned_bins(attrs: Attributes) -> [i64; 2] {
    [attrs.get("output_height"), attrs.get("output_width")]
}

fn infer(site: &Site, bins: &[i64]) -> Fact {
    let bin = |axis: usize| {
        bins.get(axis).map_or_else(Dim::unknown, |&count| args::as_size(count.into()))
    };
    site.shaped(Some(vec![site.dim(1, 0), site.dim(0, 1), bin(0), bin(1)]))
}

/// The checked inputs of either op.
struct Regions {
    x: Tensor,
    /// A row of float64 for each region.
    rois: Tensor,
    images: usize,
    channels: usize,
    /// The height and the width of the images.
    size: [usize; 2],
    /// The height and the width of the grid of bins.
    bins: [usize; 2],
}

impl Regions {
    /// Reads the images as `dtype`, and regions of `columns` numbers each.
    fn read(call: &Call, dtype: DType, bins: &[i64], columns: usize) -> Result<Regions> {
        let x = call.tensor(0)?.cast(dtype, call.memory())?;
        let rois = call.tensor(1)?.cast(DType::F64, call.memory())?;
        let &[images, channels, height @ 1..=usize::MAX, width @ 1..=usize::MAX] = x.shape() else {
            return Err(invalid!(
                "X must be [batch, channels, height, width], found {:?}",
                x.shape()
            ));
        };
        let &[down @ 1..=i64::MAX, across @ 1..=i64::MAX] = bins else {
            return Err(invalid!("the output needs a positive height and width, found {bins:?}"));
        };
        let (shape, bins) = (rois.shape(), [down.to_size(), across.to_size()]);
        ensure!(
            shape.get(1..) == Some(&[columns]),
            "rois must be [count, {columns}], found {shape:?}"
        );
        Ok(Regions { x, rois, images, channels, size: [height, width], bins })
    }

    fn output_shape(&self) -> [usize; 4] {
        [self.rois.shape()[0], self.channels, self.bins[0], self.bins[1]]
    }

    fn image(&self, index: i64) -> Result<usize> {
        let images = self.images;
        ensure!(
            (0..images as i64).contains(&index),
            "batch index {index} is out of range for {images} images"
        );
        Ok(index as usize)
    }
}

fn max_pool<T: Number>(call: &Call) -> Result<Tensor> {
    let scale: f32 = call.attr("spatial_scale");
    let regions = Regions::read(call, T::DTYPE, call.attr("pooled_shape"), 5)?;
    let Regions { channels, size: [height, width], bins: [down, across], .. } = regions;
    let mut y = call.memory().uninit(T::DTYPE, regions.output_shape())?;
    let (pixels, plane, area) = (regions.x.as_slice::<T>()?, height * width, down * across);
    let outs = y.as_mut_slice::<T>()?.chunks_mut((channels * area).max(1));
    for (out, roi) in outs.zip(regions.rois.as_slice::<f64>()?.chunks(5)) {
        let along = |axis: usize, bins: usize, size: usize| {
            let [start, end] = [roi[axis], roi[axis + 2]].map(|x| (x as f32 * scale).round());
            let step = (end - start + 1.0).max(1.0) / bins as f32;
            let edge = move |offset: f32| ((start + offset) as usize).min(size);
            move |bin: usize| {
                edge((bin as f32 * step).floor())..edge(((bin + 1) as f32 * step).ceil())
            }
        };
        let (rows, columns) = (along(2, down, height), along(1, across, width));
        let image = regions.image(roi[0] as i64)?;
        call.pool().for_each_chunk(out, 16 * area, |start, out| {
            for (out, channel) in out.chunks_mut(area).zip(start / area..) {
                let plane = &pixels[(image * channels + channel) * plane..][..plane];
                for (at, out) in out.iter_mut().enumerate() {
                    let line = |y: usize| columns(at % across).map(move |x| plane[y * width + x]);
                    *out = rows(at / across).flat_map(line).reduce(T::max_of).unwrap_or(T::ZERO);
                }
            }
        });
    }
    Ok(y.finish())
}
