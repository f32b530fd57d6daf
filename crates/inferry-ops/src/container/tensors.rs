//! Between a tensor and a sequence of its parts: SplitToSequence and ConcatFromSequence.

use inferry_ir::{Fact, Value};
use inferry_tensor::{Shape, Tensor};

use super::{item_fact, items, sequence_of};
use crate::error::ensure;
use crate::layout::{View, concat, stack_tensors};
use crate::{Call, Registry, Result, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SplitToSequence(input, split?) -> (output) {axis: int = 0, keepdims: int = 1}",
        |site| sequence_of(site.dtype(0)),
        split,
    );
    ops.add(
        "ConcatFromSequence(sequence) -> (output) {axis: int, new_axis: int = 0}",
        |site| Fact::partial(item_fact(site).dtype(), None),
        join,
    );
}

fn split(call: &mut Call) -> Result<Value> {
    let input = call.tensor(0)?;
    let axis = args::axis(call.attr("axis"), input.rank())?;
    let squeeze = !call.has(1) && !call.attr::<bool>("keepdims");
    let mut end = 0;
    let parts = part_sizes(call, input.shape()[axis])?.into_iter().map(|len| {
        end += len;
        let part = View::of(input).sliced(axis, end - len, len, 1).to_tensor(call)?;
        let mut shape = Shape::from_slice(part.shape());
        if squeeze {
            shape.remove(axis);
        }
        Ok(part.reshape(shape)?)
    });
    Ok(Value::sequence(parts.collect::<Result<Vec<_>>>()?))
}

/// A scalar `split` is the size of every part but the last, and a vector lists the sizes.
fn part_sizes(call: &Call, total: usize) -> Result<Shape> {
    let longest = match call.optional(1)?.map(Tensor::rank) {
        None => 1,
        Some(0) => call.sizes(1)?[0],
        Some(rank) => {
            ensure!(rank == 1, "split must be a scalar or a vector, found rank {rank}");
            let sizes = call.sizes(1)?;
            let sum = sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size));
            ensure!(sum == Some(total), "sizes {sizes:?} do not split {total}");
            call.memory().check(sizes.len(), 2 * size_of::<Value>())?;
            return Ok(sizes);
        }
    };
    ensure!(longest > 0, "a scalar split must be positive, found 0");
    call.memory().check(total.div_ceil(longest), 2 * size_of::<Value>())?;
    Ok((0..total).step_by(longest).map(|start| longest.min(total - start)).collect())
}

fn join(call: &mut Call) -> Result<Tensor> {
    let parts = items(call)?.iter().map(|item| item.tensor()).collect::<Result<Vec<_>>>()?;
    let join = if call.attr("new_axis") { stack_tensors } else { concat };
    join(call, &parts, call.attr("axis"))
}
