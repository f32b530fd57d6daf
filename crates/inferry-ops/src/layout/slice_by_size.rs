//! SliceBySize, which refuses a block that reaches outside the tensor where Slice would clamp it.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use super::View;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

/// The size that stands for the rest of an axis.
const REST: i64 = -1;

pub(super) fn register(ops: &mut Registry) {
    ops.add("SliceBySize(input, begin, size) -> (output)", infer, eval);
}

fn infer(site: &Site) -> Fact {
    let Some(sizes) = site.integers(2) else {
        return site.shaped(site.input(0).rank().map(args::unknown_dims));
    };
    let begin = site.integers(1).unwrap_or_default();
    let rest = |axis: usize| Some(site.shape(0)?.get(axis)?.clone() - begin.get(axis)?.clone());
    let dims = sizes.into_iter().enumerate().map(|(axis, size)| match size.value() {
        Some(REST) => rest(axis).map_or_else(Dim::unknown, args::as_size),
        _ => args::as_size(size),
    });
    let dims: Vec<Dim> = dims.collect();
    let elements = site.input(0).elements().and_then(|all| match (&begin[..], &dims[..]) {
        ([begin], [len]) => Some(all.get(begin.size()?..)?.get(..len.size()?)?.to_vec()),
        _ => None,
    });
    site.shaped(Some(dims)).with_elements(elements)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (input, begin, sizes) = (call.tensor(0)?, call.sizes(1)?, call.ints(2)?);
    let shape = input.shape();
    ensure!(
        [begin.len(), sizes.len()] == [shape.len(); 2],
        "begin {begin:?} and size {sizes:?} need one entry for each axis of shape {shape:?}"
    );
    let outside = || invalid!("a block of size {sizes:?} at {begin:?} is outside shape {shape:?}");
    let mut view = View::of(input);
    for (axis, (&first, &size)) in begin.iter().zip(&sizes).enumerate() {
        let room = shape[axis].checked_sub(first).ok_or_else(outside)?;
        let len = if size == REST { Some(room) } else { usize::try_from(size).ok() };
        view = view.sliced(axis, first, len.filter(|len| *len <= room).ok_or_else(outside)?, 1);
    }
    view.to_tensor(call)
}
