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
    let mut strides = row_major_strides(data.shape());
    let step = std::mem::take(&mut strides[axis]);
    let (mut position, mut base): (Shape, usize) = (smallvec![0; shape.len()], 0);
    call.memory().check(indices.len(), size_of::<usize>())?;
    let mut places = Vec::with_capacity(indices.len());
    for &index in indices.as_slice::<i64>()? {
        places.push(base + args::index(index, data.shape()[axis])? * step);
        for i in (0..shape.len()).rev() {
            position[i] += 1;
            base += strides[i];
            if position[i] < shape[i] {
                break;
            }
            base -= std::mem::take(&mut position[i]) * strides[i];
        }
    }
    Updates { values, places: &places, run: 1 }.apply(call, data, Reduction::of(call.attrs())?)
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
