//! Shape and Size.

use std::ops::Range;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::{Attributes, Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Shape(data) -> (shape) {start: int = 0, end: int?}", infer_shape, shape);
    ops.add("Size(data) -> (size)", infer_size, |call| {
        Ok(Tensor::scalar(call.tensor(0)?.len() as i64))
    });
}

fn chosen_axes(attrs: Attributes, rank: usize) -> Range<usize> {
    let rank = rank as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = clamp(attrs.get("start"));
    start..clamp(attrs.get::<Option<i64>>("end").unwrap_or(rank)).max(start)
}

fn infer_shape(site: &Site) -> Fact {
    let dims = site.shape(0).map(|dims| dims[chosen_axes(site.attrs(), dims.len())].to_vec());
    let len = dims.as_ref().map_or_else(Dim::unknown, |dims| Dim::of(dims.len()));
    Fact::tensor(DType::I64, [len]).with_elements(dims)
}

fn shape(call: &mut Call) -> Result<Tensor> {
    let shape = call.tensor(0)?.shape();
    let sizes = &shape[chosen_axes(call.attrs(), shape.len())];
    Ok(call.memory().build([sizes.len()], |out: &mut [i64]| {
        out.iter_mut().zip(sizes).for_each(|(out, &size)| *out = size as i64);
    })?)
}

fn infer_size(site: &Site) -> Fact {
    Fact::tensor(DType::I64, [])
        .with_elements(site.shape(0).map(|dims| vec![dims.iter().product()]))
}
