//! Compress, which keeps the slices that a mask selects.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};

use super::gather_runs;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Compress(input, condition) -> (output) {axis: int?}", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let along = |axis| {
        let mut dims = site.shape(0)?.to_vec();
        let axis = args::from_either_end(axis, dims.len())?;
        dims[axis] = Dim::unknown();
        Some(dims)
    };
    site.shaped(site.attr::<Option<i64>>("axis").map_or(Some(args::unknown_dims(1)), along))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, condition) = (call.tensor(0)?, call.tensor(1)?);
    ensure!(condition.rank() == 1, "the condition must have rank 1, found {:?}", condition.shape());
    let (mut shape, axis) = match call.attr::<Option<i64>>("axis") {
        Some(axis) => (Shape::from_slice(input.shape()), args::axis(axis, input.rank())?),
        None => (Shape::from_slice(&[input.len()]), 0),
    };
    let (outer, size, inner) = args::around_axis(&shape, axis);
    let flags = condition.as_slice::<bool>()?;
    if let Some(last) = flags.iter().rposition(|keep| *keep) {
        ensure!(last < size, "the condition selects position {last} of an axis of size {size}");
    }
    // Each block reads the flags again, so it must not read those beyond the axis.
    let kept = flags.iter().take(size).enumerate().filter_map(|(at, keep)| keep.then_some(at));
    shape[axis] = kept.clone().count();
    let mut runs = (0..outer).flat_map(|block| kept.clone().map(move |at| block * size + at));
    gather_runs(call.memory(), input, &shape, inner, || {
        runs.next().ok_or_else(|| invalid!("the condition selects too few slices"))
    })
}
