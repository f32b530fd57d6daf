//! Samples from the normal, uniform, Bernoulli and categorical distributions.

use inferry_ir::Fact;
use inferry_tensor::{DType, Shape, ToSize};

use super::{Draw, Generator};
use crate::error::{ensure, invalid};
use crate::numeric::Types;
use crate::{Call, Facts, Outputs, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    let distributions: [(&str, &str, Draw); 2] = [
        ("Normal", "mean: float = 0, scale: float = 1", normal),
        ("Uniform", "low: float = 0, high: float = 1", uniform),
    ];
    for (name, parameters, draw) in distributions {
        let attrs = format!("dtype: type?, seed: float?, {parameters}");
        let shaped = format!("Random{name}() -> (output) {{shape: ints, {attrs}}}");
        super::add(ops, &shaped, infer_shaped, draw);
        let like = format!("Random{name}Like(input) -> (output) {{{attrs}}}");
        super::add(ops, &like, infer_like, draw);
    }
    let signature = "Bernoulli(input) -> (output) {dtype: type?, seed: float?}";
    super::add(ops, signature, infer_like, bernoulli);
    let signature =
        "Multinomial(input) -> (output) {dtype: type?, sample_size: int = 1, seed: float?}";
    super::add(ops, signature, infer_multinomial, multinomial);
}

fn infer_shaped(site: &Site) -> Facts {
    let dims = site.attr::<&[i64]>("shape").iter().map(|&size| args::as_size(size.into()));
    Fact::tensor(site.attr::<Option<DType>>("dtype").unwrap_or(DType::F32), dims).into()
}

fn infer_like(site: &Site) -> Facts {
    let dtype = site.attr::<Option<DType>>("dtype").or(site.dtype(0));
    Fact::partial(dtype, site.shape(0).map(<[_]>::to_vec)).into()
}

/// Floats in the shape of the input, or else of the attribute. `draw` is told their type.
fn fill(call: &Call, draw: &mut dyn FnMut(DType) -> f64) -> Result<Outputs> {
    let (dtype, shape) = match call.optional(0)? {
        Some(like) => (like.dtype(), Shape::from_slice(like.shape())),
        None => {
            let sizes: &[i64] = call.attr("shape");
            let shape: Option<Shape> = sizes.iter().map(|&size| size.try_into().ok()).collect();
            (DType::F32, shape.ok_or_else(|| invalid!("shape {sizes:?} has a negative size"))?)
        }
    };
    let dtype = call.attr::<Option<DType>>("dtype").unwrap_or(dtype);
    ensure!(dtype.is_float(), "the result must hold floats, but {dtype} is asked for");
    let values = call.memory().build(&shape, |out| out.fill_with(|| draw(dtype)))?;
    Ok(values.cast(dtype, call.memory())?.into())
}

fn normal(call: &Call, generator: &mut Generator) -> Result<Outputs> {
    let [mean, scale] = ["mean", "scale"].map(|name| f64::from(call.attr::<f32>(name)));
    fill(call, &mut |_| mean + scale * generator.normal())
}

fn uniform(call: &Call, generator: &mut Generator) -> Result<Outputs> {
    let [low, high] = ["low", "high"].map(|name| f64::from(call.attr::<f32>(name)));
    fill(call, &mut |dtype| low + (high - low) * generator.fraction_in(dtype))
}

fn bernoulli(call: &Call, generator: &mut Generator) -> Result<Outputs> {
    let (own, memory) = (Types::Floats.check(call, 0)?, call.memory());
    let mut values = memory.make_mut(call.tensor(0)?.cast(DType::F64, memory)?)?;
    for value in values.as_mut_slice::<f64>()? {
        ensure!((0.0..=1.0).contains(value), "a probability must be from 0 to 1, found {value}");
        *value = f64::from(generator.fraction() < *value);
    }
    Ok(values.finish().cast(call.attr::<Option<DType>>("dtype").unwrap_or(own), memory)?.into())
}

fn infer_multinomial(site: &Site) -> Facts {
    let batch = site.dim(0, 0);
    let samples = args::as_size(site.attr::<i64>("sample_size").into());
    Fact::tensor(site.attr::<Option<DType>>("dtype").unwrap_or(DType::I32), [batch, samples]).into()
}

/// Each row of the input holds unnormalised log-probabilities.
fn multinomial(call: &Call, generator: &mut Generator) -> Result<Outputs> {
    Types::Floats.check(call, 0)?;
    let (logits, memory) = (call.tensor(0)?, call.memory());
    let &[batch, classes @ 1..=usize::MAX] = logits.shape() else {
        return Err(invalid!("expected [batch, classes] with a class, found {:?}", logits.shape()));
    };
    let dtype = call.attr::<Option<DType>>("dtype").unwrap_or(DType::I32);
    ensure!(matches!(dtype, DType::I32 | DType::I64), "dtype is {dtype}, expected int32 or int64");
    let samples: i64 = call.attr("sample_size");
    ensure!(samples > 0, "sample_size must be positive, found {samples}");

    let mut sums = memory.make_mut(logits.cast(DType::F64, memory)?)?;
    let mut out = memory.uninit(DType::I64, [batch, samples.to_size()])?;
    let rows = sums.as_mut_slice::<f64>()?.chunks_mut(classes);
    for (row, picks) in rows.zip(out.as_mut_slice::<i64>()?.chunks_mut(samples.to_size())) {
        let (most, mut total) = (row.iter().copied().fold(f64::NEG_INFINITY, f64::max), 0.0);
        for value in &mut *row {
            total += libm::exp(*value - most);
            *value = total;
        }
        ensure!(total >= 1.0, "each row needs a finite log-probability, and no NaN or +inf");
        picks.fill_with(|| {
            let point = generator.fraction() * total;
            row.partition_point(|sum| *sum <= point) as i64
        });
    }
    Ok(out.finish().cast(dtype, memory)?.into())
}
