//! Dropout, which changes its input only in training mode.

use inferry_ir::Fact;
use inferry_tensor::DType;

use super::Generator;
use crate::error::ensure;
use crate::{Call, Facts, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    let signature = "Dropout(data, ratio?, training_mode?) -> (output, mask?) {seed: int?}";
    super::add(ops, signature, infer, dropout);
}

fn infer(site: &Site) -> Facts {
    [Site::like_input(site), Fact::partial(DType::Bool, site.shape(0).map(<[_]>::to_vec))].into()
}

/// The share of the elements to drop.
fn ratio(call: &Call) -> Result<f64> {
    if !call.has(2) || !call.tensor(2)?.item::<bool>()? {
        return Ok(0.0);
    }
    let ratio = if call.has(1) { call.float(1)? } else { 0.5 };
    ensure!((0.0..1.0).contains(&ratio), "the ratio must be at least 0 and below 1, found {ratio}");
    Ok(ratio)
}

fn dropout(call: &Call, generator: &mut Generator) -> Result<Outputs> {
    let (data, ratio, memory) = (call.tensor(0)?, ratio(call)?, call.memory());
    if ratio == 0.0 && !call.wants(1) {
        return Ok(data.clone().into());
    }
    let mask =
        memory.build(data.shape(), |mask| mask.fill_with(|| generator.fraction() >= ratio))?;
    if ratio == 0.0 {
        return Ok([data.clone(), mask].into());
    }
    ensure!(data.dtype().is_float(), "{} must hold floats, found {}", call.name(0), data.dtype());
    let mut output = memory.make_mut(data.cast(DType::F64, memory)?)?;
    for (value, &kept) in output.as_mut_slice::<f64>()?.iter_mut().zip(mask.as_slice::<bool>()?) {
        *value *= f64::from(kept) / (1.0 - ratio);
    }
    Ok([output.finish().cast(data.dtype(), memory)?, mask].into())
}
