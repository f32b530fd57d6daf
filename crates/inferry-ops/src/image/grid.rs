//! GridSample, and AffineGrid, which makes grids for it.
//!
//! A grid's coordinates run from -1 to 1, and list the image's axes from the last to the first.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use super::taps::{Taps, cubic, linear};
use crate::error::{ensure, invalid};
use crate::numeric::{self, Number, Types, with_float};
use crate::{Call, Registry, Result, Site, args};

const CUBIC_COEFFICIENT: f64 = -0.75;

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"GridSample(X, grid) -> (Y)
           {mode: string = "linear", padding_mode: string = "zeros", align_corners: int = 0}"#,
        infer_sample,
        eval_sample,
    );
    ops.add("AffineGrid(theta, size) -> (grid) {align_corners: int = 0}", infer_grid, eval_grid);
}

#[derive(Clone, Copy)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

struct Sampler {
    /// The pixels read along each axis: 1 is nearest, 2 linear and 4 cubic.
    width: usize,
    padding: Padding,
    aligned: bool,
    single_precision: bool,
}

impl Sampler {
    /// A coordinate in pixels. The grid's own precision decides which pixel is the nearest.
    fn position(&self, coordinate: f64, size: f64) -> f64 {
        let round = |x: f64| if self.single_precision { f64::from(x as f32) } else { x };
        let shifted = round(coordinate + 1.0);
        round(if self.aligned { shifted * (size - 1.0) } else { round(shifted * size) - 1.0 }) / 2.0
    }

    /// Brings a position that lies outside the image back in, as the padding says.
    fn confine(&self, x: f64, size: f64) -> f64 {
        let (low, span) = if self.aligned { (0.0, size - 1.0) } else { (-0.5, size) };
        match self.padding {
            _ if (low..=low + span).contains(&x) => x,
            Padding::Zeros => x,
            Padding::Reflection if span > 0.0 => {
                low + span - ((x - low).rem_euclid(2.0 * span) - span).abs()
            }
            _ => x.min(size - 1.0).max(0.0),
        }
    }

    fn spread(&self, taps: &mut Taps, coordinate: f64, pixels: usize) {
        let size = pixels as f64;
        let x = self.position(coordinate, size);
        if self.width == 1 {
            return taps.spread(pixels, &[(self.confine(x.round_ties_even(), size), 1.0)]);
        }
        if self.width == 2 {
            let x = self.confine(x, size);
            return taps.spread(pixels, &linear(x).map(|(at, w)| (self.confine(at, size), w)));
        }
        // As in PyTorch and ONNX Runtime, the padding applies to each pixel, not to the position.
        let around = [-1.0, 0.0, 1.0, 2.0].map(|step| x.floor() + step);
        let weight = |at: f64| cubic(CUBIC_COEFFICIENT, (x - at).abs());
        taps.spread(pixels, &around.map(|at| (self.confine(at, size), weight(at))));
    }
}

fn infer_sample(site: &Site) -> Fact {
    site.shaped(site.shape(1).and_then(|grid| {
        let [batch, spatial @ .., _] = grid else { return None };
        Some([&[batch.clone(), site.dim(0, 1)], spatial].concat())
    }))
}

fn eval_sample(call: &mut Call) -> Result<Tensor> {
    use Padding::{Border, Reflection, Zeros};
    let modes = [("nearest", 1), ("linear", 2), ("bilinear", 2), ("cubic", 4), ("bicubic", 4)];
    let paddings = [("zeros", Zeros), ("border", Border), ("reflection", Reflection)];
    let sampler = Sampler {
        width: call.attrs().choice("mode", &modes)?,
        padding: call.attrs().choice("padding_mode", &paddings)?,
        aligned: call.attr("align_corners"),
        single_precision: Types::Floats.check(call, 1)? != DType::F64,
    };
    let dtype = Types::NumbersOrBooleans.check(call, 0)?;
    let y = with_float!(numeric::widened(dtype), T => sample::<T>(call, &sampler))?;
    numeric::convert(call, y, dtype)
}

fn sample<T: Number + Into<f64>>(call: &mut Call, sampler: &Sampler) -> Result<Tensor> {
    let (x, grid) = (numeric::take_as(call, 0, T::DTYPE)?, numeric::take_as(call, 1, DType::F64)?);
    let (batch, channels, sizes, outputs) = match (x.shape(), grid.shape()) {
        ([batch, channels, sizes @ ..], [grids, outputs @ .., rank @ 1..=usize::MAX])
            if batch == grids && sizes.len() == *rank && outputs.len() == *rank =>
        {
            (*batch, *channels, sizes, outputs)
        }
        (x, grid) => return Err(invalid!("a grid of shape {grid:?} does not fit images of {x:?}")),
    };
    let mut y = call.memory().uninit(T::DTYPE, [&[batch, channels], outputs].concat())?;
    let (plane, samples): (usize, usize) = (sizes.iter().product(), outputs.iter().product());
    let (pixels, grid) = (x.as_slice::<T>()?, grid.as_slice::<f64>()?);
    for (image, out) in y.as_mut_slice::<T>()?.chunks_mut((channels * samples).max(1)).enumerate() {
        let mut taps = Taps::new(call.memory(), samples, sampler.width, sizes.len())?;
        for point in grid.chunks(sizes.len()).skip(image * samples).take(samples) {
            taps.begin(1.0);
            for (&coordinate, &size) in point.iter().rev().zip(sizes) {
                sampler.spread(&mut taps, coordinate, size);
            }
        }
        call.pool().for_each_chunk(out, samples, |start, out| {
            for (out, channel) in out.chunks_mut(samples).zip(start / samples..) {
                taps.read(&pixels[(image * channels + channel) * plane..][..plane], out);
            }
        });
    }
    Ok(y.finish())
}

fn infer_grid(site: &Site) -> Fact {
    site.shaped(site.integers(1).and_then(|size| {
        let [batch, _, spatial @ ..] = &size[..] else { return None };
        let dims = [batch].into_iter().chain(spatial).cloned().map(args::as_size);
        Some(dims.chain([Dim::of(spatial.len())]).collect())
    }))
}

fn eval_grid(call: &mut Call) -> Result<Tensor> {
    let (dtype, size) = (Types::Floats.check(call, 0)?, call.sizes(1)?);
    ensure!(matches!(size.len(), 4 | 5), "size must hold 4 or 5 values, found {size:?}");
    let (theta, sizes) = (numeric::take_as(call, 0, DType::F64)?, &size[2..]);
    let (rank, aligned) = (sizes.len(), call.attr::<bool>("align_corners"));
    let expected = [size[0], rank, rank + 1];
    ensure!(theta.shape() == expected, "theta must be {expected:?}, found {:?}", theta.shape());
    let coordinate = |at: usize, size: usize| match aligned {
        true => 2.0 * at as f64 / (size - 1).max(1) as f64 - 1.0,
        false => (2 * at + 1) as f64 / size as f64 - 1.0,
    };
    let rows = theta.as_slice::<f64>()?;
    let grid =
        call.memory().build([&size[..1], sizes, &[rank]].concat(), |out: &mut [f64]| {
            for (mut at, out) in out.chunks_mut(rank).enumerate() {
                let mut point = [1.0; 4];
                for (slot, &size) in point.iter_mut().zip(sizes.iter().rev()) {
                    (*slot, at) = (coordinate(at % size, size), at / size);
                }
                for (out, row) in out.iter_mut().zip(rows.chunks(rank + 1).skip(at * rank)) {
                    *out = row.iter().zip(point).map(|(a, b)| a * b).sum();
                }
            }
        })?;
    numeric::convert(call, grid, dtype)
}
