//! Ops on sparse tensors, which a graph passes whole, or as indices, values and a dense shape.

mod arithmetic;
mod count;
mod dense;
mod fill;
mod layout;
mod value;

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, SparseTensor, Tensor};

use crate::{Call, Registry, Result, Site};

pub(crate) fn register(ops: &mut Registry) {
    arithmetic::register(ops);
    count::register(ops);
    dense::register(ops);
    fill::register(ops);
    layout::register(ops);
    value::register(ops);
}

/// The indices, values and dense shape.
pub(crate) fn components(sparse: &SparseTensor) -> [Tensor; 3] {
    [sparse.indices().clone(), sparse.values().clone(), shape_tensor(sparse.shape())]
}

/// What is known of the [`components`] of a sparse tensor of this type and rank.
pub(crate) fn component_facts(dtype: Option<DType>, rank: Dim) -> [Fact; 3] {
    let entries = Dim::unknown();
    [
        Fact::tensor(DType::I64, [entries.clone(), rank.clone()]),
        Fact::tensor(dtype, [entries]),
        Fact::tensor(DType::I64, [rank]),
    ]
}

fn shape_tensor(shape: &[usize]) -> Tensor {
    Tensor::vector(shape.iter().map(|&size| size as i64).collect::<Vec<_>>())
}

/// The sparse tensor in the inputs at these positions.
fn sparse_input(call: &Call, [indices, values, shape]: [usize; 3]) -> Result<SparseTensor> {
    Ok(SparseTensor::new(call.indices(indices)?, call.tensor(values)?.clone(), call.sizes(shape)?)?)
}

/// The length of an input that holds a shape.
fn rank_in(site: &Site, shape: usize) -> Dim {
    match site.shape(shape) {
        Some([rank]) => rank.clone(),
        _ => Dim::unknown(),
    }
}
