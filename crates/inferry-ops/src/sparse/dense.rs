//! The sparse ops whose result is dense: SparseToDense and SparseDenseMatMul.

use inferry_ir::{Dim, Fact};
use inferry_tensor::{SparseTensor, Tensor};

use super::sparse_input;
use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::numeric::{Number, Types, convert, widened, with_number};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // `indices` of rank 0 or 1 index a vector, and a scalar `values` serves every index.
    ops.add(
        "SparseToDense(indices, dense_shape, values, default_value) -> (output) \
         {validate_indices: int = 1}",
        |site| {
            let dims = site.integers(1).map(|dims| dims.into_iter().map(args::as_size).collect());
            Fact::partial(site.dtype(2), dims)
        },
        to_dense,
    );
    ops.add(
        "SparseDenseMatMul(indices, values, dense_shape, b) -> (output) \
         {transpose_a: int = 0, transpose_b: int = 0}",
        infer_product,
        product,
    );
}

fn to_dense(call: &mut Call) -> Result<Tensor> {
    let (mut indices, mut values) = (call.indices(0)?, call.tensor(2)?.clone());
    if indices.rank() < 2 {
        indices = indices.reshape([indices.len(), 1])?;
    }
    if values.rank() == 0 {
        values = View::broadcast(&values, &indices.shape()[..1]).to_tensor(call)?;
    }
    let sparse = SparseTensor::new(indices, values, call.sizes(1)?)?;
    if call.attr("validate_indices") {
        let mut pairs = sparse.coordinates().zip(sparse.coordinates().skip(1));
        if let Some((a, b)) = pairs.find(|(a, b)| a >= b) {
            return Err(invalid!("indices must be sorted and distinct, but {b:?} follows {a:?}"));
        }
    }
    Ok(sparse.to_dense(call.tensor(3)?, call.memory())?)
}

fn infer_product(site: &Site) -> Fact {
    let (rows, columns) = (site.attr::<bool>("transpose_a"), !site.attr::<bool>("transpose_b"));
    let rows = site.integers(2).and_then(|dims| dims.get(usize::from(rows)).cloned());
    let columns = site.shape(3).and_then(|dims| dims.get(usize::from(columns)).cloned());
    let dims = [rows.map(args::as_size), columns].map(|dim| dim.unwrap_or_else(Dim::unknown));
    Fact::tensor(site.dtype(3), dims)
}

fn product(call: &mut Call) -> Result<Tensor> {
    let (a, dtype) = (sparse_input(call, [0, 1, 2])?, Types::Numbers.check(call, 3)?);
    a.values().expect(dtype)?;
    let mut b = call.tensor(3)?.cast(widened(dtype), call.memory())?;
    ensure!(
        a.rank() == 2 && b.rank() == 2,
        "expected two matrices, found shapes {:?} and {:?}",
        a.shape(),
        b.shape()
    );
    if call.attr("transpose_b") {
        b = View::of(&b).permuted(&[1, 0]).to_tensor(call)?;
    }
    let (outer, inner) = if call.attr("transpose_a") { (1, 0) } else { (0, 1) };
    let (depth, width) = (a.shape()[inner], b.shape()[1]);
    ensure!(depth == b.shape()[0], "the inner dimensions differ: {depth} and {}", b.shape()[0]);
    let values = a.values().cast(b.dtype(), call.memory())?;
    let mut out = call.memory().zeroed(b.dtype(), [a.shape()[outer], width])?;
    with_number!(b.dtype(), T => {
        let (b, out) = (b.as_slice::<T>()?, out.as_mut_slice::<T>()?);
        for (index, &value) in a.coordinates().zip(values.as_slice::<T>()?) {
            let sums = &mut out[index[outer] as usize * width..][..width];
            let row = &b[index[inner] as usize * width..][..width];
            sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.add(value.multiply(x)));
        }
    });
    call.count_multiply_adds(a.entry_count().saturating_mul(width));
    convert(call, out.finish(), dtype)
}
