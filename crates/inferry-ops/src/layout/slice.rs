//! Slice.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;
use smallvec::smallvec;

use super::View;
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Slice(data, starts, ends, axes?, steps?) -> (output)", infer, eval)
        .rearranges()
        .sliced_by(|site, axis| slicing::outside(site, axis, &site.input(3).ints()?));
}

/// The first position and the number of positions that a slice takes of `size`. `step` is not 0.
fn span(size: usize, start: i64, end: i64, step: i64) -> (usize, usize) {
    if size == 0 {
        return (0, 0);
    }
    let size = size as i64;
    let clamp =
        |bound: i64, low, high| (if bound < 0 { bound + size } else { bound }).clamp(low, high);
    let (start, distance) = if step > 0 {
        let start = clamp(start, 0, size);
        (start, clamp(end, 0, size) - start)
    } else {
        let start = clamp(start, 0, size - 1);
        (start, start - clamp(end, -1, size - 1))
    };
    (start as usize, (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize)
}

pub(super) fn symbolic_len(size: &Dim, start: &Dim, end: &Dim, step: &Dim) -> Option<Dim> {
    let step = step.value().filter(|step| *step != 0)?;
    if let (Some(size), Some(start), Some(end)) = (size.size(), start.value(), end.value()) {
        return Some(Dim::of(span(size, start, end, step).1));
    }
    let clamp = |bound: &Dim| match bound.value() {
        Some(..0) => Some(size.clone() + bound.clone()).filter(|position| position.is_at_least(0)),
        _ => bound.is_at_least(0).then(|| bound.minimum(size)),
    };
    let distance = clamp(end)? - clamp(start)?;
    (step > 0 && distance.is_at_least(0)).then(|| (distance + Dim::from(step - 1)).floor_div(step))
}

fn infer(site: &Site) -> Fact {
    let sliced = || {
        let (mut dims, mut elements) = (site.shape(0)?.to_vec(), site.input(0).elements());
        let (starts, ends) = (site.integers(1)?, site.integers(2)?);
        let axes =
            if site.has(3) { site.input(3).ints()? } else { (0..starts.len() as i64).collect() };
        let steps = if site.has(4) { site.integers(4)? } else { vec![Dim::from(1); starts.len()] };
        for (((axis, start), end), step) in axes.into_iter().zip(&starts).zip(&ends).zip(&steps) {
            let (axis, rank) = (args::from_either_end(axis, dims.len())?, dims.len());
            dims[axis] = symbolic_len(&dims[axis], start, end, step).unwrap_or_else(Dim::unknown);
            elements = elements.filter(|_| rank == 1).and_then(|all| {
                let step = step.value().filter(|step| *step != 0)?;
                let (first, len) = span(all.len(), start.value()?, end.value()?, step);
                Some(
                    (0..len as i64)
                        .map(|i| all[(first as i64 + i * step) as usize].clone())
                        .collect(),
                )
            });
        }
        Some(site.shaped(Some(dims)).with_elements(elements))
    };
    sliced().unwrap_or_else(|| site.shaped(site.input(0).rank().map(args::unknown_dims)))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (data, starts, ends) = (call.tensor(0)?, call.ints(1)?, call.ints(2)?);
    let axes = call.optional_ints(3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.optional_ints(4)?.unwrap_or_else(|| smallvec![1; starts.len()]);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
    );
    ensure!(!steps.contains(&0), "steps are {steps:?}, but none can be 0");
    args::axis_mask(&axes, data.rank())?;
    let mut view = View::of(data);
    for (i, &axis) in axes.iter().enumerate() {
        let axis = args::axis(axis, data.rank())?;
        let (start, len) = span(data.shape()[axis], starts[i], ends[i], steps[i]);
        view = view.sliced(axis, start, len, steps[i] as isize);
    }
    view.to_tensor(call)
}
