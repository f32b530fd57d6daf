//! Ops whose results are sizes.

use std::ops::Range;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Tensor};

use crate::{Attributes, Call, Registry, Result, Site, args, numeric};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Shape(data) -> (shape) {start: int = 0, end: int?}", infer_shape, shape);
    ops.add("Size(data) -> (size)", infer_size, |call| {
        Ok(Tensor::scalar(call.tensor(0)?.len() as i64))
    });
    ops.add("Shapes(data...) -> (shapes...) {to: type}", infer_shapes, |call| {
        let shape = |data: &&Tensor| sizes_as(call, data.shape(), call.attr("to"));
        call.tensors(0)?.iter().map(shape).collect::<Result<Vec<_>>>()
    });
    ops.add("BroadcastShapes(a, b) -> (shape)", infer_broadcast, |call| {
        let shape = args::broadcast_shape(&call.sizes(0)?, &call.sizes(1)?)?;
        sizes_as(call, &shape, call.tensor(0)?.dtype())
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
    sizes_fact(Some(DType::I64), dims)
}

fn infer_shapes(site: &Site) -> Vec<Fact> {
    let dims = |index| site.shape(index).map(<[Dim]>::to_vec);
    (0..site.output_count()).map(|index| sizes_fact(site.attr("to"), dims(index))).collect()
}

fn infer_broadcast(site: &Site) -> Fact {
    let dims =
        |index| Some(site.integers(index)?.into_iter().map(args::as_size).collect::<Vec<_>>());
    sizes_fact(site.dtype(0), dims(0).zip(dims(1)).and_then(|(a, b)| args::broadcast_dims(&a, &b)))
}

/// A vector whose elements are `dims`.
fn sizes_fact(dtype: Option<DType>, dims: Option<Vec<Dim>>) -> Fact {
    let len = dims.as_ref().map_or_else(Dim::unknown, |dims| Dim::of(dims.len()));
    Fact::tensor(dtype, [len]).with_elements(dims)
}

fn shape(call: &mut Call) -> Result<Tensor> {
    let shape = call.tensor(0)?.shape();
    sizes_as(call, &shape[chosen_axes(call.attrs(), shape.len())], DType::I64)
}

fn sizes_as(call: &Call, sizes: &[usize], dtype: DType) -> Result<Tensor> {
    let vector = call.memory().build([sizes.len()], |out: &mut [i64]| {
        out.iter_mut().zip(sizes).for_each(|(out, &size)| *out = size as i64);
    })?;
    numeric::convert(call, vector, dtype)
}

fn infer_size(site: &Site) -> Fact {
    Fact::tensor(DType::I64, [])
        .with_elements(site.shape(0).map(|dims| vec![dims.iter().product()]))
}
