//! Stack and Unstack, which join and part tensors along an axis that only the whole has.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor};
use smallvec::SmallVec;

use super::View;
use super::concat::concat;
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Stack(inputs...) -> (stacked) {axis: int = 0}", infer_stack, stack);
    ops.add("Unstack(input) -> (outputs...) {axis: int = 0}", infer_unstack, unstack);
}

fn infer_stack(site: &Site) -> Fact {
    let axis = |rank| args::from_either_end(site.attr("axis"), rank + 1);
    let first = site.inputs().find_map(Fact::shape);
    let dims = first.and_then(|first| {
        let mut dims = first.to_vec();
        dims.insert(axis(first.len())?, Dim::of(site.inputs().len()));
        Some(dims)
    });
    // One scalar that is not followed must not hide the others, which may be sizes.
    let elements = first.filter(|first| axis(first.len()) == Some(0)).and_then(|first| {
        let unknown = || first.is_empty().then(|| vec![Dim::unknown_integer()]);
        let parts = site.inputs().map(|input| input.elements().or_else(unknown));
        Some(parts.collect::<Option<Vec<_>>>()?.concat())
    });
    Fact::partial(site.inputs().find_map(Fact::dtype), dims).with_elements(elements)
}

fn stack(call: &mut Call) -> Result<Tensor> {
    stack_tensors(call, &call.tensors(0)?, call.attr("axis"))
}

/// Joins tensors of one type and shape along a new axis.
pub(crate) fn stack_tensors(call: &Call, parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let first = parts.first().ok_or_else(|| invalid!("there is nothing to stack"))?;
    let mut shape = Shape::from_slice(first.shape());
    shape.insert(args::axis(axis, first.rank() + 1)?, 1);
    let mut slabs = SmallVec::<[Tensor; 4]>::new();
    for part in parts {
        ensure!(
            part.shape() == first.shape(),
            "shapes {:?} and {:?} differ, so they cannot be stacked",
            first.shape(),
            part.shape()
        );
        slabs.push(part.reshape(&shape)?);
    }
    concat(call, &slabs.iter().collect::<SmallVec<[_; 4]>>(), axis)
}

fn infer_unstack(site: &Site) -> Vec<Fact> {
    let part = site.shaped(site.shape(0).and_then(|dims| {
        let mut dims = dims.to_vec();
        dims.remove(args::from_either_end(site.attr("axis"), dims.len())?);
        Some(dims)
    }));
    let elements = site.input(0).elements().filter(|_| site.input(0).rank() == Some(1));
    let element = |index: usize| Some(vec![elements.as_ref()?.get(index)?.clone()]);
    (0..site.output_count()).map(|index| part.clone().with_elements(element(index))).collect()
}

fn unstack(call: &mut Call) -> Result<Vec<Tensor>> {
    let (input, count) = (call.tensor(0)?, call.output_count());
    let axis = args::axis(call.attr("axis"), input.rank())?;
    let mut shape = Shape::from_slice(input.shape());
    ensure!(
        shape.remove(axis) == count,
        "axis {axis} of shape {:?} does not hold {count} parts",
        input.shape()
    );
    let part =
        |index| Ok(View::of(input).sliced(axis, index, 1, 1).to_tensor(call)?.reshape(&shape)?);
    (0..count).map(part).collect()
}
