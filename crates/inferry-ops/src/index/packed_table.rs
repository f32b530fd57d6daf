//! GatherColumns: a lookup in a table that is held only as the packed weights of a product.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{DType, Shape, Tensor, ToSize};

use super::Indexing;
use crate::matrix::packed_weights;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    // For each index, that column of the `inner` x `columns` weights of a Linear.
    ops.add(
        r#"GatherColumns(packed, indices) -> (output)
           {inner: int, columns: int, output_type: type, negative_indices: int = 1,
           format: string = "float32", bits: int = 0, block_size: int = 0, has_zero_points: int = 0,
           has_half_scales: int = 0, rounds_activations: int = 0}"#,
        infer,
        gather_columns,
    )
    .row_wise(&["indices"]);
}

fn infer(site: &Site) -> Fact {
    let inner = Dim::from(site.attr::<i64>("inner").max(0));
    let dims = site.shape(1).map(|dims| [dims, &[inner]].concat());
    Fact::partial(site.attr::<DType>("output_type"), dims)
}

fn gather_columns(call: &mut Call) -> Result<Tensor> {
    let [inner, columns] = ["inner", "columns"].map(|name| call.attr::<i64>(name).max(0).to_size());
    let weights = packed_weights(call.attrs(), call.tensor(0)?, [inner, columns])?;
    let (indices, indexing) = (call.indices(1)?, Indexing::of(call.attrs()));
    let shape: Shape = indices.shape().iter().copied().chain([inner]).collect();
    let mut rows = call.memory().uninit(DType::F32, shape)?;
    let out = rows.as_mut_slice::<f32>()?;
    for (at, &index) in indices.as_slice::<i64>()?.iter().enumerate() {
        let column = indexing.resolve(index, columns)?;
        weights.copy_columns(column..column + 1, &mut out[at * inner..][..inner]);
    }
    Ok(rows.finish().cast(call.attr("output_type"), call.memory())?)
}
