//! Range.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // Every float type is computed in double precision, which serves any `stash_type`.
    // A limit that lies behind the start gives an empty range, or without `allow_backwards` an error.
    ops.add(
        "Range(start, limit, delta) -> (output) {stash_type: int = 1, allow_backwards: int = 1}",
        infer,
        eval,
    );
}

fn infer(site: &Site) -> Fact {
    let len = || {
        let [start, limit, delta] = [0, 1, 2].map(|index| site.input(index).elements()?.pop());
        let (distance, delta) = (limit? - start?, delta?.value().filter(|delta| *delta > 0)?);
        distance.is_at_least(0).then(|| (distance + Dim::from(delta - 1)).floor_div(delta))
    };
    site.shaped(Some(vec![len().unwrap_or_else(Dim::unknown)]))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = call.tensor(0)?.dtype();
    call.tensors(1)?.iter().try_for_each(|bound| bound.expect(dtype))?;
    let (start, limit, delta) = (call.float(0)?, call.float(1)?, call.float(2)?);
    ensure!(delta != 0.0, "delta cannot be 0");
    ensure!(
        call.attr("allow_backwards") || (limit - start) * delta.signum() >= 0.0,
        "steps of {delta} do not lead from {start} to {limit}"
    );
    let range = if dtype.is_integer() { integers(call)? } else { floats(call, dtype)? };
    Ok(range.cast(dtype, call.memory())?)
}

fn integers(call: &Call) -> Result<Tensor> {
    let (start, limit, delta) = (call.int(0)?, call.int(1)?, call.int(2)?);
    let distance = if (limit > start) == (delta > 0) { limit.abs_diff(start) } else { 0 };
    let len = distance.div_ceil(delta.unsigned_abs()).try_into().unwrap_or(usize::MAX);
    Ok(call.memory().build([len], |out: &mut [i64]| {
        out.iter_mut()
            .zip(0i64..)
            .for_each(|(out, i)| *out = start.wrapping_add(i.wrapping_mul(delta)));
    })?)
}

fn floats(call: &Call, dtype: DType) -> Result<Tensor> {
    let (start, limit, delta) = (call.float(0)?, call.float(1)?, call.float(2)?);
    // The count is rounded as the element type rounds: in float32, 0.3 / 0.1 is 3, not 3.00000007.
    let steps = match dtype {
        DType::F64 => (limit - start) / delta,
        _ => f64::from((limit as f32 - start as f32) / delta as f32),
    };
    ensure!(!steps.is_nan(), "no range goes from {start} to {limit} in steps of {delta}");
    Ok(call.memory().build([steps.ceil() as usize], |out: &mut [f64]| {
        out.iter_mut().enumerate().for_each(|(i, out)| *out = start + i as f64 * delta);
    })?)
}
