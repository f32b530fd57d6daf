//! RoiAlign: the mean or the maximum of interpolated samples in each bin.
//!
//! All channels are sampled at the same places. So the images are first laid out with a block of
//! channels side by side, and each weight then meets a whole block in vector registers.

use inferry_tensor::Tensor;

use super::{Regions, aligned_bins};
use crate::error::ensure;
use crate::numeric::Number;
use crate::{Call, Result};

/// These bound the work that one region can ask for.
const MOST_SAMPLES_PER_AXIS: f64 = (1 << 20) as f64;
const LARGEST_SAMPLING_RATIO: i64 = 1 << 10;

/// The channels in a block. Their two levels of float32 sums take half of the 128-bit registers.
const BLOCK: usize = 16;

/// The fewest outputs for one task: several times the cost of handing it over.
const MIN_TASK_OUTPUTS: usize = 1 << 11;

/// A region along one axis. Positions are worked out in `T`, whose rounding decides which samples
/// are inside the image.
struct Span<T> {
    start: T,
    /// The length of a bin.
    step: T,
    /// How many samples a bin has, counting those outside the image, which read as zero.
    samples: usize,
}

/// Weighted pixels along one axis: two for each sample inside the image.
struct Taps {
    taps: Vec<(usize, f64)>,
    /// Where each bin's taps start, and where the last one's end.
    starts: Vec<usize>,
}

impl Taps {
    fn bins(&self) -> impl Iterator<Item = &[(usize, f64)]> {
        self.starts.windows(2).map(|bin| &self.taps[bin[0]..bin[1]])
    }
}

impl<T: Number + Into<f64>> Span<T> {
    fn new(start: T, length: T, bins: usize, ratio: i64) -> Result<Self> {
        let step = length.divide(T::from_f64(bins as f64));
        let samples = if ratio > 0 { ratio as f64 } else { step.into().ceil().max(0.0) };
        ensure!(
            samples.max(1.0) * bins as f64 <= MOST_SAMPLES_PER_AXIS,
            "a region needs over {MOST_SAMPLES_PER_AXIS} samples along an axis"
        );
        Ok(Span { start, step, samples: samples as usize })
    }

    fn taps(&self, bins: usize, size: usize) -> Taps {
        let (mut taps, mut starts) = (Vec::new(), vec![0]);
        for bin in 0..bins {
            let start = self.start.add(T::from_f64(bin as f64).multiply(self.step));
            for sample in 0..self.samples {
                let within = T::from_f64(sample as f64 + 0.5).multiply(self.step);
                let position = start.add(within.divide(T::from_f64(self.samples as f64))).into();
                if (-1.0..=size as f64).contains(&position) {
                    let position = position.clamp(0.0, (size - 1) as f64);
                    let (low, share) = (position as usize, position.fract());
                    taps.extend([(low, 1.0 - share), ((low + 1).min(size - 1), share)]);
                }
            }
            starts.push(taps.len());
        }
        Taps { taps, starts }
    }
}

/// A region's image, and its spans down and across.
type Placed<T> = (usize, [Span<T>; 2]);

fn place<T: Number + Into<f64>>(call: &Call, regions: &Regions) -> Result<Vec<Placed<T>>> {
    let attrs = call.attrs();
    let modes = [("half_pixel", (0.5, f64::MIN)), ("output_half_pixel", (0.0, 1.0))];
    let (shift, shortest) = attrs.choice("coordinate_transformation_mode", &modes)?;
    let (scale, ratio): (f32, i64) = (attrs.get("spatial_scale"), attrs.get("sampling_ratio"));
    ensure!(
        ratio <= LARGEST_SAMPLING_RATIO,
        "sampling_ratio is {ratio}, expected at most {LARGEST_SAMPLING_RATIO}"
    );
    let (images, count) = (call.ints(2)?, regions.rois.shape()[0]);
    ensure!(images.len() == count, "{count} regions have {} batch indices", images.len());
    call.memory().check(count, size_of::<Placed<T>>())?;
    let scaled = |x: f64| T::from_f64(x * f64::from(scale)).subtract(T::from_f64(shift));
    let place = |(roi, image): (&[f64], i64)| {
        let along = |axis: usize, bins| {
            let (start, end) = (scaled(roi[axis]), scaled(roi[axis + 2]));
            Span::new(start, end.subtract(start).max_of(T::from_f64(shortest)), bins, ratio)
        };
        let spans = [along(1, regions.bins[0])?, along(0, regions.bins[1])?];
        Ok((regions.image(image)?, spans))
    };
    regions.rois.as_slice::<f64>()?.chunks(4).zip(images).map(place).collect()
}

pub(super) fn align<T: Number + Into<f64>>(call: &Call) -> Result<Tensor> {
    let is_max = call.attrs().choice("mode", &[("avg", false), ("max", true)])?;
    let regions = Regions::read(call, T::DTYPE, &aligned_bins(call.attrs()), 4)?;
    let placed = place::<T>(call, &regions)?;
    let mut y = call.memory().uninit(T::DTYPE, regions.output_shape())?;
    let out = y.as_mut_slice::<T>()?;
    if out.is_empty() {
        return Ok(y.finish());
    }
    // Each output reads four pixels or more. Blocks repay their copy if that covers the images.
    if regions.channels >= BLOCK / 2 && out.len() >= regions.x.len() / 4 {
        let blocks = in_blocks::<T>(call, &regions)?;
        pool::<T, BLOCK>(call, &regions, &placed, is_max, blocks.as_slice()?, out);
    } else {
        pool::<T, 1>(call, &regions, &placed, is_max, regions.x.as_slice()?, out);
    }
    Ok(y.finish())
}

/// The images as `[images, blocks, pixels, BLOCK]`, with zeros after the last channel.
fn in_blocks<T: Number>(call: &Call, regions: &Regions) -> Result<Tensor> {
    let Regions { images, channels, size: [height, width], .. } = *regions;
    let (x, plane, blocks) = (regions.x.as_slice::<T>()?, height * width, channels.div_ceil(BLOCK));
    let mut copy = call.memory().uninit(T::DTYPE, [images, blocks, plane, BLOCK])?;
    let (pixels, _) = copy.as_mut_slice::<T>()?.as_chunks_mut::<BLOCK>();
    call.pool().for_each_chunk(pixels, plane, |start, pixels| {
        let (image, first) = (start / plane / blocks, start / plane % blocks * BLOCK);
        let planes =
            &x[(image * channels + first) * plane..][..BLOCK.min(channels - first) * plane];
        for (at, pixel) in pixels.iter_mut().enumerate() {
            *pixel =
                std::array::from_fn(|lane| planes.get(lane * plane + at).map_or(T::ZERO, |x| *x));
        }
    });
    Ok(copy.finish())
}

/// Pools every region from images that have `LANES` channels side by side.
fn pool<T: Number + Into<f64>, const LANES: usize>(
    call: &Call,
    regions: &Regions,
    placed: &[Placed<T>],
    is_max: bool,
    pixels: &[T],
    out: &mut [T],
) {
    let Regions { channels, size: [height, width], bins: [down, across], .. } = *regions;
    let (pixels, plane, area) = (pixels.as_chunks::<LANES>().0, height * width, down * across);
    let (image_len, region_len) = (channels.div_ceil(LANES) * plane, channels * area);
    let task_len = MIN_TASK_OUTPUTS.next_multiple_of(region_len);
    call.pool().for_each_chunk(out, task_len, |start, out| {
        for (out, (image, [y, x])) in out.chunks_mut(region_len).zip(&placed[start / region_len..])
        {
            let (rows, columns) = (y.taps(down, height), x.taps(across, width));
            let grid = Grid { rows, columns, width, samples: (y.samples * x.samples).max(1) };
            let planes = pixels[image * image_len..].chunks(plane);
            for (out, plane) in out.chunks_mut(LANES * area).zip(planes) {
                grid.pool(plane, is_max, out, area);
            }
        }
    });
}

/// The taps of all of a region's bins.
struct Grid {
    rows: Taps,
    columns: Taps,
    /// The width of the image.
    width: usize,
    /// How many a bin has.
    samples: usize,
}

impl Grid {
    /// Writes the `area` bins of each channel of a block, for as many channels as `out` holds.
    fn pool<T: Number + Into<f64>, const LANES: usize>(
        &self,
        plane: &[[T; LANES]],
        is_max: bool,
        out: &mut [T],
        area: usize,
    ) {
        let (mut bin, channels) = (0, out.len() / area);
        for ys in self.rows.bins() {
            for xs in self.columns.bins() {
                let totals = if is_max {
                    let all_inside = ys.len() * xs.len() / 4 == self.samples;
                    let least = if all_inside { f64::NEG_INFINITY } else { 0.0 };
                    self.fold(plane, [ys, xs], T::from_f64(least), T::max_of)
                } else {
                    let sums = self.fold(plane, [ys, xs], T::ZERO, T::add);
                    sums.map(|sum| sum.divide(T::from_f64(self.samples as f64)))
                };
                for (channel, &total) in totals[..channels].iter().enumerate() {
                    out[channel * area + bin] = total;
                }
                bin += 1;
            }
        }
    }

    /// Joins the weighted pixels of one bin, line by line so that a large bin's sum rounds little.
    #[inline(always)]
    fn fold<T: Number, const LANES: usize>(
        &self,
        plane: &[[T; LANES]],
        [ys, xs]: [&[(usize, f64)]; 2],
        start: T,
        join: impl Fn(T, T) -> T,
    ) -> [T; LANES] {
        let mut totals = [start; LANES];
        for &(y, y_weight) in ys {
            let (line, mut parts) = (&plane[y * self.width..], [start; LANES]);
            for &(x, x_weight) in xs {
                let weight = T::from_f64(y_weight * x_weight);
                for (part, &pixel) in parts.iter_mut().zip(&line[x]) {
                    *part = join(*part, weight.multiply(pixel));
                }
            }
            totals.iter_mut().zip(parts).for_each(|(total, part)| *total = join(*total, part));
        }
        totals
    }
}
