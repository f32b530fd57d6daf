//! Samples that equal TensorFlow's for the same seed.
//!
//! Uniform floats lie in [0, 1). Uniform integers lie in [minval, maxval), or anywhere without those.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, element_count};

use super::philox::Philox;
use crate::error::{ensure, invalid, unsupported};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, args};

/// The blocks that a run sets aside for each result, so that no two runs share one.
const BLOCKS_PER_RESULT: u64 = 256;

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "PhiloxSeed(seed) -> (key, counter)",
        |_| [1, 2].map(|len| Fact::tensor(DType::U64, [Dim::of(len)])),
        |call| {
            let &[low, high] = &call.ints(0)?[..] else {
                return Err(invalid!("a seed must be two integers"));
            };
            let Philox { key, counter } = Philox::of_seed([low as u64, high as u64]);
            Ok([Tensor::vector([key]), Tensor::vector([counter as u64, (counter >> 64) as u64])])
        },
    );
    let attrs = "distribution: string, dtype: type";
    ops.add(
        &format!("PhiloxSample(shape, key, counter, algorithm?, minval?, maxval?) -> (output) {{{attrs}}}"),
        infer,
        stateless,
    );
    // Without either seed, each load of the model gives other numbers.
    ops.add_prepared(
        &format!("PhiloxStream(shape, minval?, maxval?) -> (output) {{{attrs}, seed: int = 0, seed2: int = 0}}"),
        |attrs| Ok(Stream::new(attrs)),
    )
    .nondeterministic();
}

fn infer(site: &Site) -> Fact {
    let dims = site.integers(0).map(|dims| dims.into_iter().map(args::as_size).collect());
    Fact::partial(site.attr::<DType>("dtype"), dims)
}

fn stateless(call: &mut Call) -> Result<Tensor> {
    // 1 is Philox, and 3 leaves the choice to the device.
    if let Some(other) =
        call.has(3).then(|| call.int(3)).transpose()?.filter(|id| ![1, 3].contains(id))
    {
        return Err(unsupported!("the random algorithm {other} is not supported; only Philox is"));
    }
    let (&[key], &[low, high, ..]) =
        (call.tensor(1)?.as_slice::<u64>()?, call.tensor(2)?.as_slice::<u64>()?)
    else {
        return Err(invalid!("Philox needs a key of one number and a counter of two"));
    };
    sample(call, Philox { key, counter: u128::from(high) << 64 | u128::from(low) }, 4)
}

struct Stream {
    start: Philox,
    used: AtomicU64,
}

impl Stream {
    fn new(attrs: Attributes) -> Stream {
        let [key, high] = match ["seed", "seed2"].map(|name| attrs.get::<i64>(name) as u64) {
            [0, 0] => [0, 1].map(|part| RandomState::new().hash_one(part)),
            seeds => seeds,
        };
        Stream { start: Philox { key, counter: u128::from(high) << 64 }, used: AtomicU64::new(0) }
    }
}

impl Op for Stream {
    fn infer(&self, site: &Site) -> Facts {
        infer(site).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let blocks = (element_count(&call.sizes(0)?)? as u64).wrapping_mul(BLOCKS_PER_RESULT);
        Ok(sample(call, self.start.skip(self.used.fetch_add(blocks, Ordering::Relaxed)), 1)?.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Distribution {
    Uniform,
    Normal,
    /// Normal, without what lies two deviations or more from the mean.
    Truncated,
}

/// `bounds` is the position of the input `minval`.
fn sample(call: &Call, generator: Philox, bounds: usize) -> Result<Tensor> {
    use Distribution::{Normal, Truncated, Uniform};

    let choices = [("uniform", Uniform), ("normal", Normal), ("truncated_normal", Truncated)];
    let (distribution, dtype) =
        (call.attrs().choice("distribution", &choices)?, call.attr::<DType>("dtype"));
    if distribution == Uniform && dtype.is_integer() && dtype.bits() >= 32 {
        return integers(call, generator, dtype, bounds);
    }
    ensure!(dtype.is_float() && dtype.bits() >= 16, "such samples cannot be of type {dtype}");
    let values = call.memory().build(call.sizes(0)?, |out: &mut [f64]| match distribution {
        Uniform => fill(out, fractions(generator, dtype)),
        Normal => fill(out, normals(generator, dtype)),
        Truncated => {
            // Rejection takes an unknown number of blocks, so each group has a stretch of its own.
            let group = if dtype == DType::F64 { 2 } else { 4 };
            for (out, at) in out.chunks_mut(group).zip(0..) {
                let own = generator.skip(at * group as u64 * BLOCKS_PER_RESULT / 4);
                fill(out, normals(own, dtype).filter(|x| x.abs() < 2.0));
            }
        }
    })?;
    Ok(values.cast(dtype, call.memory())?)
}

fn fill<T>(out: &mut [T], values: impl Iterator<Item = T>) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
}

/// Uniform in [0, 1), with as many random bits as the type stores of its mantissa.
fn fractions(generator: Philox, dtype: DType) -> impl Iterator<Item = f64> {
    let digits = match dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        _ => 52,
    };
    let mut words = generator.words().map(u64::from);
    std::iter::from_fn(move || {
        let bits = if digits > 32 { words.next()? << 32 | words.next()? } else { words.next()? };
        Some((bits % (1 << digits)) as f64 / (1u64 << digits) as f64)
    })
}

/// By the Box-Muller transform.
fn normals(generator: Philox, dtype: DType) -> impl Iterator<Item = f64> {
    let mut fractions = fractions(generator, if dtype == DType::F64 { dtype } else { DType::F32 });
    let pairs = std::iter::from_fn(move || {
        let radius = (-2.0 * libm::log(fractions.next()?.max(1e-7))).sqrt();
        let (sine, cosine) = libm::sincos(TAU * fractions.next()?);
        Some([radius * sine, radius * cosine])
    });
    pairs.flatten()
}

fn integers(call: &Call, generator: Philox, dtype: DType, bounds: usize) -> Result<Tensor> {
    let (shape, mut words) = (call.sizes(0)?, generator.words().map(u64::from));
    let mut range = None;
    if call.has(bounds) && !shape.contains(&0) {
        let (low, high) = (call.int(bounds)?, call.int(bounds + 1)?);
        ensure!(low < high, "minval must be less than maxval, found {low} and {high}");
        range = Some((low, high.abs_diff(low)));
    }
    let values = std::iter::from_fn(|| {
        let bits =
            if dtype.bits() == 64 { words.next()? | words.next()? << 32 } else { words.next()? };
        Some(range.map_or(bits as i64, |(low, width)| low.wrapping_add_unsigned(bits % width)))
    });
    Ok(call.memory().build(shape, |out| fill(out, values))?.cast(dtype, call.memory())?)
}
