//! RaggedRange: one range a row. Scalar bounds serve every row.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor, ToSize};

use super::narrow_splits;
use crate::error::{ensure, invalid};
use crate::numeric::{Number, Types, convert, widened};
use crate::{Call, Registry, Result};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "RaggedRange(starts, limits, deltas) -> (splits, values) {splits_type: type = int64}",
        |site| {
            let splits = Fact::tensor(site.attr::<DType>("splits_type"), [Dim::unknown()]);
            [splits, Fact::tensor(site.dtype(0), [Dim::unknown()])]
        },
        eval,
    );
}

fn eval(call: &mut Call) -> Result<[Tensor; 2]> {
    let dtype = Types::Numbers.check_all(call)?;
    // The count is rounded as the element type rounds.
    let counted = |steps: f64| (!steps.is_nan()).then(|| steps.ceil() as u64);
    let [splits, values] = match widened(dtype) {
        DType::F32 => ranges(call, |from: f32, to, step| counted(((to - from) / step).into())),
        DType::F64 => ranges(call, |from: f64, to, step| counted((to - from) / step)),
        DType::I64 => ranges(call, |from: i64, to, step| {
            let distance = if (to > from) == (step > 0) { to.abs_diff(from) } else { 0 };
            Some(distance.div_ceil(step.unsigned_abs()))
        }),
        _ => Err(invalid!("the bounds cannot be {dtype}; use int64")),
    }?;
    Ok([narrow_splits(call, &splits, call.attr("splits_type"))?, convert(call, values, dtype)?])
}

fn ranges<T: Number>(call: &Call, length: impl Fn(T, T, T) -> Option<u64>) -> Result<[Tensor; 2]> {
    let cast = |index| Result::Ok(call.tensor(index)?.cast(T::DTYPE, call.memory())?);
    let bounds = [cast(0)?, cast(1)?, cast(2)?];
    let rows = bounds.iter().find(|bound| bound.rank() > 0).map_or(1, Tensor::len);
    ensure!(
        bounds.iter().all(|bound| bound.rank() == 0 || bound.shape() == [rows]),
        "the bounds must be scalars or vectors of one length, found shapes {:?}",
        bounds.each_ref().map(Tensor::shape)
    );
    let bounds = [bounds[0].as_slice::<T>()?, bounds[1].as_slice()?, bounds[2].as_slice()?];
    let of_row = |row: usize| bounds.map(|bound| bound[row.min(bound.len() - 1)]);
    let mut splits = call.memory().zeroed(DType::I64, [rows + 1])?;
    let ends = splits.as_mut_slice::<i64>()?;
    for row in 0..rows {
        let [start, limit, delta] = of_row(row);
        ensure!(delta != T::ZERO, "delta cannot be 0");
        let length = length(start, limit, delta).ok_or_else(|| {
            invalid!("no range goes from {start:?} to {limit:?} in steps of {delta:?}")
        })?;
        ends[row + 1] = ends[row].saturating_add_unsigned(length);
    }
    let values = call.memory().build([ends[rows].to_size()], |out: &mut [T]| {
        for row in 0..rows {
            let [mut value, _, delta] = of_row(row);
            for slot in &mut out[ends[row] as usize..ends[row + 1] as usize] {
                (*slot, value) = (value, value.add(delta));
            }
        }
    })?;
    Ok([splits.finish(), values])
}
