//! ScatterElements and ScatterND.

use inferry_tensor::{Shape, Tensor, row_major_strides};
use smallvec::smallvec;

use super::Indexing;
use super::combine::{Reduction, Updates};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        r#"ScatterElements(data, indices, updates) -> (output)
           {axis: int = 0, reduction: string = "none"}"#,
        Site::like_input,
        scatter_elements,
    );
    ops.add(
        r#"ScatterND(data, indices, updates) -> (output)
           {reduction: string = "none", negative_indices: int = 1}"#,
        Site::like_input,
        scatter_nd,
    );
}

fn scatter_elements(call: &mut Call) -> Result<Tensor> {
    let (data, indices, values) = (call.take(0)?, call.indices(1)?, call.take(2)?);
    let (axis, shape) = (args::axis(call.attr("axis"), data.rank())?, indices.shape());
    let fits = shape == values.shape()
        && shape.len() == data.rank()
        && (0..shape.len()).all(|i| i == axis || shape[i] <= data.shape()[i]);
    ensure!(
        fits,
        "indices of shape {shape:?} and updates of shape {:?} do not fit data of shape {:?}",
        values.shape(),
        data.shape()
    );
    let (reduction, indices) = (Reduction::of(call.attrs())?, indices.as_slice::<i64>()?);
    // Exporters write `data[rows] = updates` by repeating each index over a whole slice.
    let slice: usize = shape[axis + 1..].iter().product();
    let moves_slices = slice > 1
        && shape[axis + 1..] == data.shape()[axis + 1..]
        && indices.chunks_exact(slice).all(is_uniform);
    let (rank, run) = if moves_slices { (axis + 1, slice) } else { (shape.len(), 1) };
    call.memory().check(indices.len() / run, size_of::<usize>())?;
    let places = element_places(indices, run, &shape[..rank], &data.shape()[..rank], axis)?;
    Updates { values, places: &places, run }.apply(call, data, reduction)
}

fn is_uniform(indices: &[i64]) -> bool {
    // With no early exit, the loop is vectorised.
    indices.iter().fold(0, |differences, index| differences | (index ^ indices[0])) == 0
}

/// Where in data of shape `sizes` every `run`th of the indices points. These have the shape `shape`.
fn element_places(
    indices: &[i64],
    run: usize,
    shape: &[usize],
    sizes: &[usize],
    axis: usize,
) -> Result<Vec<usize>> {
    if indices.is_empty() {
        return Ok(Vec::new());
    }
    let mut strides = row_major_strides(sizes);
    let (size, step, last) = (sizes[axis], std::mem::take(&mut strides[axis]), shape.len() - 1);
    let (mut position, mut base): (Shape, usize) = (smallvec![0; last], 0);
    let (mut places, across) = (vec![0; indices.len() / run], strides[last]);
    let lines = places.chunks_exact_mut(shape[last]).zip(indices.chunks_exact(shape[last] * run));
    for (places, indices) in lines {
        for (column, place) in places.iter_mut().enumerate() {
            *place = base + column * across + args::index(indices[column * run], size)? * step;
        }
        for i in (0..last).rev() {
            position[i] += 1;
            base += strides[i];
            if position[i] < shape[i] {
                break;
            }
            base -= std::mem::take(&mut position[i]) * strides[i];
        }
    }
    Ok(places)
}

fn scatter_nd(call: &mut Call) -> Result<Tensor> {
    let (data, indices, values) = (call.take(0)?, call.indices(1)?, call.take(2)?);
    let layout = || {
        let (&depth, leading) = indices.shape().split_last()?;
        let (indexed, kept) = data.shape().split_at_checked(depth)?;
        (values.shape().strip_prefix(leading)? == kept).then_some((leading, indexed, kept))
    };
    let (leading, indexed, kept) = layout().ok_or_else(|| {
        invalid!(
            "indices of shape {:?} and updates of shape {:?} do not fit data of shape {:?}",
            indices.shape(),
            values.shape(),
            data.shape()
        )
    })?;
    let (count, run) = (leading.iter().product(), kept.iter().product());
    call.memory().check(count, size_of::<usize>())?;
    let (indexing, mut indices) = (Indexing::of(call.attrs()), indices.as_slice::<i64>()?.iter());
    let mut places = Vec::with_capacity(count);
    for _ in 0..count {
        let mut place = 0;
        for (&size, &index) in indexed.iter().zip(&mut indices) {
            place = place * size + indexing.resolve(index, size)?;
        }
        places.push(place);
    }
    Updates { values, places: &places, run }.apply(call, data, Reduction::of(call.attrs())?)
}
