//! Ops that move a sparse tensor's entries: reorder, reshape, slice, split and concatenate.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Appender, DType, Shape, SparseTensor, Tensor, ToSize};

use super::{component_facts, components, rank_in, shape_tensor, sparse_input};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "SparseReorder(indices, values, dense_shape) -> (output_indices, output_values)",
        |site| {
            let indices = Fact::partial(DType::I64, site.shape(0).map(<[Dim]>::to_vec));
            [indices, site.input(1).without_contents()]
        },
        |call| {
            let sorted = sparse_input(call, [0, 1, 2])?.reorder(call.memory())?;
            Ok([sorted.indices().clone(), sorted.values().clone()])
        },
    );
    ops.add(
        "SparseReshape(indices, dense_shape, new_shape) -> (output_indices, output_shape)",
        infer_reshape,
        reshape,
    );
    ops.add(
        "SparseSlice(indices, values, dense_shape, start, size) \
         -> (output_indices, output_values, output_shape)",
        |site| component_facts(site.dtype(1), rank_in(site, 2)),
        slice,
    );
    // The results are all the indices, then all the values, then all the dense shapes.
    ops.add(
        "SparseSplit(indices, values, dense_shape, axis) -> (components...) {num_split: int}",
        |site| {
            let facts = component_facts(site.dtype(1), rank_in(site, 2));
            let loose = |fact: &Fact| Fact::from(fact.value_type().without_shapes());
            let count = site.output_count() / 3;
            facts.iter().flat_map(|fact| vec![loose(fact); count]).collect::<Vec<_>>()
        },
        split,
    );
    // The inputs are all the indices, then all the values, then all the dense shapes.
    ops.add(
        "SparseConcat(components...) -> (output_indices, output_values, output_shape) {axis: int}",
        |site| {
            let count = site.inputs().len() / 3;
            component_facts(site.dtype(count), rank_in(site, 2 * count))
        },
        concat,
    );
}

fn infer_reshape(site: &Site) -> [Fact; 2] {
    let entries = site.dim(0, 0);
    let rank = rank_in(site, 2);
    [Fact::tensor(DType::I64, [entries, rank.clone()]), Fact::tensor(DType::I64, [rank])]
}

fn reshape(call: &mut Call) -> Result<[Tensor; 2]> {
    let (indices, old, asked) = (call.indices(0)?, call.sizes(1)?, call.ints(2)?);
    let shape = resolve(&old, &asked)
        .ok_or_else(|| invalid!("cannot reshape a sparse tensor of shape {old:?} to {asked:?}"))?;
    // Values have no part in a reshape, so a byte for each entry stands in for them.
    let entries = indices.shape().first().copied().unwrap_or(0);
    let values = call.memory().uninit(DType::U8, [entries])?.finish();
    let reshaped = SparseTensor::new(indices, values, old)?.reshape(&shape, call.memory())?;
    Ok([reshaped.indices().clone(), shape_tensor(&shape)])
}

/// `asked`, with the size that one -1 may stand for.
fn resolve(old: &[usize], asked: &[i64]) -> Option<Shape> {
    let count = |shape: &[usize]| shape.iter().try_fold(1usize, |all, &size| all.checked_mul(size));
    let open = asked.iter().position(|&size| size == -1);
    let size =
        |(axis, &size)| if Some(axis) == open { Some(1) } else { usize::try_from(size).ok() };
    let mut shape: Shape = asked.iter().enumerate().map(size).collect::<Option<_>>()?;
    if let Some(axis) = open {
        shape[axis] = count(old)?.checked_div(count(&shape)?)?;
    }
    (count(&shape) == count(old)).then_some(shape)
}

fn slice(call: &mut Call) -> Result<[Tensor; 3]> {
    window(call, &sparse_input(call, [0, 1, 2])?, call.sizes(3)?, call.sizes(4)?)
}

/// The parts' sizes differ by at most one, and the larger come first.
fn split(call: &mut Call) -> Result<Vec<Tensor>> {
    let (sparse, count) = (sparse_input(call, [0, 1, 2])?, call.attr::<i64>("num_split").to_size());
    let axis = args::axis(call.int(3)?, sparse.rank())?;
    let size = sparse.shape()[axis];
    ensure!(
        (1..=size).contains(&count) && count == call.output_count() / 3,
        "an axis of size {size} cannot be split into {count} parts"
    );
    let part = |at: usize| {
        let (mut start, mut shape) =
            (Shape::from_elem(0, sparse.rank()), Shape::from(sparse.shape()));
        start[axis] = at * (size / count) + at.min(size % count);
        shape[axis] = size / count + usize::from(at < size % count);
        window(call, &sparse, start, shape)
    };
    let parts = (0..count).map(part).collect::<Result<Vec<_>>>()?;
    Ok((0..3).flat_map(|component| parts.iter().map(move |part| part[component].clone())).collect())
}

fn window(
    call: &Call,
    sparse: &SparseTensor,
    start: Shape,
    mut shape: Shape,
) -> Result<[Tensor; 3]> {
    let (rank, memory) = (sparse.rank(), call.memory());
    ensure!(
        start.len() == rank && shape.len() == rank,
        "start {start:?} and size {shape:?} must each have {rank} elements"
    );
    for axis in 0..rank {
        shape[axis] = shape[axis].min(sparse.shape()[axis].saturating_sub(start[axis]));
    }
    let inside = |index: &[i64]| {
        (0..rank).all(|axis| (index[axis] as usize).wrapping_sub(start[axis]) < shape[axis])
    };
    memory.check(sparse.entry_count(), size_of::<usize>())?;
    let entries = sparse.coordinates().enumerate().filter(|(_, index)| inside(index));
    let kept = sparse.select(&entries.map(|(entry, _)| entry).collect::<Vec<_>>(), memory)?;
    let (indices, values) = (kept.indices().clone(), kept.values().clone());
    drop(kept);
    let mut indices = memory.make_mut(indices)?;
    for (at, &start) in indices.as_mut_slice::<i64>()?.iter_mut().zip(start.iter().cycle()) {
        *at -= start as i64;
    }
    Ok([indices.finish(), values, shape_tensor(&shape)])
}

fn concat(call: &mut Call) -> Result<[Tensor; 3]> {
    let (given, count, memory) = (call.input_count(), call.input_count() / 3, call.memory());
    ensure!(count > 0 && given == 3 * count, "expected three inputs a tensor, found {given}");
    let parts = (0..count).map(|part| sparse_input(call, [part, count + part, 2 * count + part]));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let (mut shape, rank) = (Shape::from_slice(parts[0].shape()), parts[0].rank());
    let axis = args::axis(call.attr("axis"), rank)?;
    let total = parts.iter().map(SparseTensor::entry_count).sum();
    let mut indices = memory.uninit(DType::I64, [total, rank])?;
    let mut values = Appender::new(memory, parts[0].dtype(), [total])?;
    let mut slots = indices.as_mut_slice::<i64>()?.chunks_exact_mut(rank);
    shape[axis] = 0;
    for part in &parts {
        ensure!(
            part.rank() == rank && (0..rank).all(|i| i == axis || part.shape()[i] == shape[i]),
            "shapes {:?} and {:?} may differ only along axis {axis}",
            parts[0].shape(),
            part.shape()
        );
        let offset = shape[axis] as i64;
        let end = offset.checked_add(part.shape()[axis] as i64);
        shape[axis] = end.ok_or_else(|| invalid!("the size of axis {axis} overflows"))?.to_size();
        for (index, slot) in part.coordinates().zip(&mut slots) {
            slot.copy_from_slice(index);
            slot[axis] += offset;
        }
        values.append(part.values(), 0..part.entry_count())?;
    }
    Ok(components(&SparseTensor::new(indices.finish(), values.finish()?, shape)?.reorder(memory)?))
}
