//! RaggedToDense and RaggedToSparse.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, RaggedTensor, Tensor};

use super::partition::{nested_splits, ragged_input};
use crate::error::ensure;
use crate::layout::View;
use crate::numeric::check_broadcasts_to;
use crate::{Call, Registry, Result, Site, sparse};

pub(super) fn register(ops: &mut Registry) {
    // In `shape`, -1 stands for the longest row's length; the scalar -1 does so for every axis.
    ops.add(
        "RaggedToDense(shape, values, default_value, partitions...) -> (output) \
         {row_partition_types: strings}",
        infer_dense,
        to_dense,
    );
    ops.add(
        "RaggedToSparse(values, splits...) -> (indices, sparse_values, dense_shape)",
        |site| {
            let levels = site.inputs().len().saturating_sub(1);
            let rank =
                site.input(0).rank().map_or_else(Dim::unknown, |rank| Dim::of(rank + levels));
            sparse::component_facts(site.dtype(0), rank)
        },
        |call| Ok(sparse::components(&ragged_input(call, 0)?.to_sparse(call.memory())?)),
    );
}

fn infer_dense(site: &Site) -> Fact {
    let dims = || {
        let types: &[Vec<u8>] = site.attr("row_partition_types");
        let levels = types.iter().filter(|kind| *kind != b"FIRST_DIM_SIZE").count();
        let asked = site.input(0).elements().unwrap_or_default();
        let outer = (0..=levels).map(|axis| {
            asked.get(axis).filter(|dim| dim.is_at_least(0)).cloned().unwrap_or_else(Dim::unknown)
        });
        Some(outer.chain(site.shape(1)?.get(1..)?.iter().cloned()).collect())
    };
    Fact::partial(site.dtype(1), dims())
}

fn to_dense(call: &mut Call) -> Result<Tensor> {
    let (values, default) = (call.tensor(1)?, call.tensor(2)?);
    let value_count = values.shape().first().copied().unwrap_or(0);
    let splits = nested_splits(call, 3, call.attr("row_partition_types"), value_count)?;
    let ragged = RaggedTensor::new(values.clone(), splits)?;
    let (mut shape, asked) =
        (ragged.bounding_shape(), call.tensor(0)?.cast(DType::I64, call.memory())?);
    let sizes = asked.as_slice::<i64>()?;
    if asked.rank() > 0 || sizes != [-1] {
        ensure!(
            asked.shape() == [shape.len()] && sizes.iter().all(|&size| size >= -1),
            "shape {sizes:?} must have a size or -1 for each of the {} dimensions",
            shape.len()
        );
        for (slot, &size) in shape.iter_mut().zip(sizes) {
            *slot = size.try_into().unwrap_or(*slot);
        }
    }
    let item = &values.shape()[1..];
    check_broadcasts_to(call, 2, item)?;
    let fill = match default.len() {
        1 => default.clone(),
        _ => View::broadcast(default, item).to_tensor(call)?,
    };
    Ok(ragged.to_dense(shape, &fill, call.memory())?)
}
