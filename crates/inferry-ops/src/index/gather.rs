//! Gather, GatherElements and GatherND.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{Shape, Tensor, row_major_strides};
use smallvec::smallvec;

use super::{Indexing, gather_runs};
use crate::error::{ensure, invalid};
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // `chosen_axis` overrides `axis`. The first `batch_dims` axes of the indices pair with the data's.
    ops.add(
        "Gather(data, indices, chosen_axis?) -> (output) \
         {axis: int = 0, batch_dims: int = 0, negative_indices: int = 1}",
        infer_gather,
        gather,
    )
    .rearranges()
    .sliced_by(source_axis);
    ops.add(
        "GatherElements(data, indices) -> (output) {axis: int = 0}",
        |site| site.shaped(site.shape(1).map(<[Dim]>::to_vec)),
        gather_elements,
    )
    .rearranges();
    ops.add(
        "GatherND(data, indices) -> (output) {batch_dims: int = 0, negative_indices: int = 1}",
        infer_gather_nd,
        gather_nd,
    )
    .rearranges();
}

/// The number of batch axes, where a negative one is relative to the rank of the indices.
fn batch_rank(batch_dims: i64, indices_rank: usize) -> Option<usize> {
    let count = if batch_dims < 0 { batch_dims + indices_rank as i64 } else { batch_dims };
    usize::try_from(count).ok().filter(|count| *count <= indices_rank)
}

fn infer_gather(site: &Site) -> Fact {
    let axis = site.axis(2);
    let dims = site.shape(0).zip(site.shape(1)).and_then(|(data, indices)| {
        let picked = &indices[batch_rank(site.attr("batch_dims"), indices.len())?..];
        let Some(axis) = axis else {
            return Some(args::unknown_dims(data.len().checked_sub(1)? + picked.len()));
        };
        let axis = args::from_either_end(axis, data.len())?;
        Some([&data[..axis], picked, &data[axis + 1..]].concat())
    });
    let indexing = Indexing::of(site.attrs());
    let is_plain = site.input(0).rank() == Some(1) && site.attr::<i64>("batch_dims") == 0;
    let elements =
        site.input(0).elements().filter(|_| is_plain && axis.is_some()).and_then(|all| {
            let pick = |index: &Dim| Some(all[indexing.find(index.value()?, all.len())?].clone());
            site.input(1).elements()?.iter().map(pick).collect()
        });
    site.shaped(dims).with_elements(elements)
}

fn gather(call: &mut Call) -> Result<Tensor> {
    let (data, indices, indexing) = (call.tensor(0)?, call.indices(1)?, Indexing::of(call.attrs()));
    let axis = args::axis(call.axis(2)?, data.rank())?;
    let (before, batch_dims) = (&data.shape()[..axis], call.attr("batch_dims"));
    let layout = || {
        let (batch, picked) = indices.shape().split_at(batch_rank(batch_dims, indices.rank())?);
        Some((before.strip_prefix(batch)?, picked))
    };
    let (between, picked) = layout().ok_or_else(|| {
        invalid!(
            "indices of shape {:?} do not fit data of shape {:?} with axis {axis} and batch_dims \
             {batch_dims}",
            indices.shape(),
            data.shape()
        )
    })?;
    let (_, size, inner) = args::around_axis(data.shape(), axis);
    let shape: Shape =
        [before, picked, &data.shape()[axis + 1..]].into_iter().flatten().copied().collect();
    let (indices, per_batch) = (indices.as_slice::<i64>()?, picked.iter().product::<usize>());
    let blocks_per_batch = between.iter().product::<usize>();
    if before.iter().all(|size| *size == 1) {
        let mut indices = indices.iter().copied();
        let locate = move || indexing.resolve(indices.next().unwrap_or(0), size);
        return gather_runs(call.memory(), data, &shape, inner, locate);
    }
    let (mut block, mut blocks_left, mut next, mut end) = (0, blocks_per_batch, 0, per_batch);
    gather_runs(call.memory(), data, &shape, inner, || {
        if next == end {
            (block, blocks_left) = (block + size, blocks_left - 1);
            if blocks_left == 0 {
                (blocks_left, end) = (blocks_per_batch, end + per_batch);
            }
            next = end - per_batch;
        }
        next += 1;
        Ok(block + indexing.resolve(indices[next - 1], size)?)
    })
}

fn gather_elements(call: &mut Call) -> Result<Tensor> {
    let (data, indices) = (call.tensor(0)?, call.indices(1)?);
    let (axis, shape) = (args::axis(call.attr("axis"), data.rank())?, indices.shape());
    let fits = shape.len() == data.rank()
        && (0..shape.len()).all(|i| i == axis || shape[i] <= data.shape()[i]);
    ensure!(fits, "indices of shape {shape:?} do not fit data of shape {:?}", data.shape());
    let mut strides = row_major_strides(data.shape());
    let step = std::mem::take(&mut strides[axis]);
    let (mut position, mut base): (Shape, usize) = (smallvec![0; shape.len()], 0);
    let mut indices = indices.as_slice::<i64>()?.iter();
    gather_runs(call.memory(), data, shape, 1, || {
        let found = base + args::index(*indices.next().unwrap_or(&0), data.shape()[axis])? * step;
        for i in (0..shape.len()).rev() {
            position[i] += 1;
            base += strides[i];
            if position[i] < shape[i] {
                break;
            }
            base -= std::mem::take(&mut position[i]) * strides[i];
        }
        Ok(found)
    })
}

fn infer_gather_nd(site: &Site) -> Fact {
    site.shaped(site.shape(0).zip(site.shape(1)).and_then(|(data, indices)| {
        let (depth, leading) = indices.split_last()?;
        let indexed =
            usize::try_from(site.attr::<i64>("batch_dims")).ok()?.checked_add(depth.size()?)?;
        Some([leading, data.get(indexed..)?].concat())
    }))
}

fn gather_nd(call: &mut Call) -> Result<Tensor> {
    let (data, indices, batch_dims) =
        (call.tensor(0)?, call.indices(1)?, call.attr::<i64>("batch_dims"));
    let layout = || {
        let (&depth, leading) = indices.shape().split_last()?;
        let (batch, rest) = data.shape().split_at_checked(batch_dims.try_into().ok()?)?;
        Some((leading, leading.strip_prefix(batch)?, rest.split_at_checked(depth)?))
    };
    let (leading, per_batch, (indexed, kept)) = layout().ok_or_else(|| {
        invalid!(
            "indices of shape {:?} do not fit data of shape {:?} with batch_dims {batch_dims}",
            indices.shape(),
            data.shape()
        )
    })?;
    let shape: Shape = leading.iter().chain(kept).copied().collect();
    let (indices, per_batch) = (indices.as_slice::<i64>()?, per_batch.iter().product::<usize>());
    let indexing = Indexing::of(call.attrs());
    let (mut batch, mut left, mut indices) = (0, per_batch, indices.iter());
    gather_runs(call.memory(), data, &shape, kept.iter().product(), move || {
        if left == 0 {
            (batch, left) = (batch + 1, per_batch);
        }
        left -= 1;
        let mut tuple = indexed.iter().zip(&mut indices);
        tuple.try_fold(batch, |found, (&size, &index)| {
            Ok(found * size + indexing.resolve(index, size)?)
        })
    })
}

/// The indices' axes stand in the place of the one that is gathered along.
fn source_axis(site: &Site, axis: OutputAxis) -> Slicing {
    (site.attr::<i64>("batch_dims") == 0).then_some(())?;
    let gathered = args::from_either_end(site.axis(2)?, site.input(0).rank()?)?;
    let picked = site.input(1).rank()?;
    let (input, source) = match axis.index.checked_sub(gathered) {
        None => (0, axis.index),
        Some(own) if own < picked => (1, own),
        Some(_) => (0, axis.index + 1 - picked),
    };
    slicing::reading(site, [(input, Reads::Slice(source))])
}
