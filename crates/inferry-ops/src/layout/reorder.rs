//! Reverse and Roll, which change the order of the positions along some axes.

use inferry_tensor::Tensor;

use super::View;
use super::concat::concat;
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Reverse(data, axes) -> (reversed)", Site::like_input, reverse);
    ops.add("Roll(data, shifts, axes) -> (rolled)", Site::like_input, roll);
}

fn reverse(call: &mut Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    let reversed = args::axis_mask(&call.ints(1)?, data.rank())?;
    let mut view = View::of(data);
    for (axis, &size) in data.shape().iter().enumerate().filter(|(axis, _)| reversed[*axis]) {
        view = view.sliced(axis, size.saturating_sub(1), size, -1);
    }
    view.to_tensor(call)
}

fn roll(call: &mut Call) -> Result<Tensor> {
    let (mut data, shifts, axes) = (call.take(0)?, call.ints(1)?, call.ints(2)?);
    ensure!(shifts.len() == axes.len(), "shifts {shifts:?} and axes {axes:?} differ in length");
    // The shifts of one axis add up, so that no axis takes more than one pass.
    let mut totals = vec![0i128; data.rank()];
    for (&shift, &axis) in shifts.iter().zip(&axes) {
        totals[args::axis(axis, data.rank())?] += i128::from(shift);
    }
    for (axis, total) in totals.into_iter().enumerate() {
        let size = data.shape()[axis];
        let shift = total.checked_rem_euclid(size as i128).unwrap_or(0) as usize;
        if shift > 0 {
            let part = |first, len| View::of(&data).sliced(axis, first, len, 1).to_tensor(call);
            let (tail, head) = (part(size - shift, shift)?, part(0, size - shift)?);
            data = concat(call, &[&tail, &head], axis as i64)?;
        }
    }
    Ok(data)
}
