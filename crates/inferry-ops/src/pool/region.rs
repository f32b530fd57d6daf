//! RoiAlign and MaxRoiPool, which pool regions of images into a fixed grid of bins.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Attributes, Call, Registry, Result, Site, args};

/// These bound the work that one region can ask for.
const MOST_SAMPLES_PER_AXIS: f64 = (1 << 20) as f64;
const LARGEST_SAMPLING_RATIO: i64 = 1 << 10;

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
                with_float!(numeric::widened(dtype), T => align::<T>(call))?,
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

/// Pools each region, which is `columns` numbers, from every channel of its image.
///
/// `plan` is given a region's number, its row, and the sizes of the images and of the bins' grid.
/// It returns the image, and how to compute the bin at a row and a column from one channel.
fn pool_regions<T: Number, Bin: Fn(&[T], usize, usize) -> T + Sync>(
    call: &Call,
    bins: &[i64],
    columns: usize,
    plan: impl Fn(usize, &[f64], [usize; 2], [usize; 2]) -> Result<(i64, Bin)>,
) -> Result<Tensor> {
    let x = call.tensor(0)?.cast(T::DTYPE, call.memory())?;
    let rois = call.tensor(1)?.cast(DType::F64, call.memory())?;
    let &[images, channels, height @ 1..=usize::MAX, width @ 1..=usize::MAX] = x.shape() else {
        return Err(invalid!("X must be [batch, channels, height, width], found {:?}", x.shape()));
    };
    let &[down @ 1..=i64::MAX, across @ 1..=i64::MAX] = bins else {
        return Err(invalid!("the output needs a positive height and width, found {bins:?}"));
    };
    let (shape, down, across) = (rois.shape(), down as usize, across as usize);
    ensure!(shape.get(1..) == Some(&[columns]), "rois must be [count, {columns}], found {shape:?}");
    let mut y = call.memory().uninit(T::DTYPE, [shape[0], channels, down, across])?;
    let (pixels, plane, area) = (x.as_slice::<T>()?, height * width, down * across);
    let outs = y.as_mut_slice::<T>()?.chunks_mut((channels * area).max(1));
    for (region, (out, roi)) in outs.zip(rois.as_slice::<f64>()?.chunks(columns)).enumerate() {
        let (image, bin) = plan(region, roi, [height, width], [down, across])?;
        ensure!(
            (0..images as i64).contains(&image),
            "batch index {image} is out of range for {images} images"
        );
        call.pool().for_each_chunk(out, 16 * area, |start, out| {
            for (out, channel) in out.chunks_mut(area).zip(start / area..) {
                let plane = &pixels[(image as usize * channels + channel) * plane..][..plane];
                for (at, out) in out.iter_mut().enumerate() {
                    *out = bin(plane, at / across, at % across);
                }
            }
        });
    }
    Ok(y.finish())
}

/// The samples of each bin along one axis.
struct Samples {
    /// How many a bin has, counting those outside the image, which read as zero.
    count: usize,
    /// For each bin, the two weighted pixels of each sample inside the image.
    inside: Vec<Vec<[(usize, f64); 2]>>,
}

impl Samples {
    /// Positions are worked out in `T`, whose rounding decides which samples are inside.
    fn new<T: Number + Into<f64>>(
        start: T,
        length: T,
        bins: usize,
        ratio: i64,
        size: usize,
    ) -> Result<Samples> {
        let step = length.divide(T::from_f64(bins as f64));
        let count = if ratio > 0 { ratio as f64 } else { step.into().ceil().max(0.0) };
        ensure!(
            count.max(1.0) * bins as f64 <= MOST_SAMPLES_PER_AXIS,
            "a region needs over {MOST_SAMPLES_PER_AXIS} samples along an axis"
        );
        let pixels = |position: f64| {
            let position = position.clamp(0.0, (size - 1) as f64);
            let (low, share) = (position as usize, position.fract());
            [(low, 1.0 - share), ((low + 1).min(size - 1), share)]
        };
        let inside = (0..bins).map(|bin| {
            (0..count as usize)
                .map(|sample| {
                    let within =
                        T::from_f64(sample as f64 + 0.5).multiply(step).divide(T::from_f64(count));
                    start.add(T::from_f64(bin as f64).multiply(step)).add(within).into()
                })
                .filter(|position| (-1.0..=size as f64).contains(position))
                .map(pixels)
                .collect()
        });
        Ok(Samples { count: count as usize, inside: inside.collect() })
    }
}

fn align<T: Number + Into<f64>>(call: &Call) -> Result<Tensor> {
    let attrs = call.attrs();
    let is_max = attrs.choice("mode", &[("avg", false), ("max", true)])?;
    let modes = [("half_pixel", (0.5, f64::MIN)), ("output_half_pixel", (0.0, 1.0))];
    let (shift, shortest) = attrs.choice("coordinate_transformation_mode", &modes)?;
    let (scale, ratio): (f32, i64) = (attrs.get("spatial_scale"), attrs.get("sampling_ratio"));
    ensure!(
        ratio <= LARGEST_SAMPLING_RATIO,
        "sampling_ratio is {ratio}, expected at most {LARGEST_SAMPLING_RATIO}"
    );
    let images = call.ints(2)?;
    let regions = call.tensor(1)?.shape().first().copied().unwrap_or(0);
    ensure!(images.len() == regions, "{regions} regions have {} batch indices", images.len());
    let scaled = |x: f64| T::from_f64(x * f64::from(scale)).subtract(T::from_f64(shift));
    pool_regions(call, &aligned_bins(attrs), 4, |region, roi, [height, width], [down, across]| {
        let along = |axis: usize, bins, size| {
            let (start, end) = (scaled(roi[axis]), scaled(roi[axis + 2]));
            Samples::new(
                start,
                end.subtract(start).max_of(T::from_f64(shortest)),
                bins,
                ratio,
                size,
            )
        };
        let (rows, columns) = (along(1, down, height)?, along(0, across, width)?);
        let count = (rows.count * columns.count).max(1);
        let bin = move |plane: &[T], row: usize, column: usize| {
            let (ys, xs) = (&rows.inside[row], &columns.inside[column]);
            let all_inside = ys.len() * xs.len() == count;
            let mut total = if is_max && all_inside { f64::NEG_INFINITY } else { 0.0 };
            for &(y, y_weight) in ys.as_flattened() {
                for &(x, x_weight) in xs.as_flattened() {
                    let term = y_weight * x_weight * plane[y * width + x].into();
                    total = if is_max { total.max_of(term) } else { total + term };
                }
            }
            T::from_f64(if is_max { total } else { total / count as f64 })
        };
        Ok((images[region], bin))
    })
}

fn max_pool<T: Number>(call: &Call) -> Result<Tensor> {
    let scale: f32 = call.attr("spatial_scale");
    pool_regions(call, call.attr("pooled_shape"), 5, |_, roi, [height, width], [down, across]| {
        let along = |axis: usize, bins: usize, size: usize| {
            let [start, end] = [roi[axis], roi[axis + 2]].map(|x| (x as f32 * scale).round());
            let step = (end - start + 1.0).max(1.0) / bins as f32;
            let edge = move |offset: f32| ((start + offset) as usize).min(size);
            move |bin: usize| {
                edge((bin as f32 * step).floor())..edge(((bin + 1) as f32 * step).ceil())
            }
        };
        let (rows, columns) = (along(2, down, height), along(1, across, width));
        let bin = move |plane: &[T], row: usize, column: usize| {
            let pixels = rows(row).flat_map(|y| columns(column).map(move |x| plane[y * width + x]));
            pixels.reduce(T::max_of).unwrap_or(T::ZERO)
        };
        Ok((roi[0] as i64, bin))
    })
}
