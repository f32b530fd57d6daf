//! MatMul.

use inferry_ir::Fact;
use inferry_tensor::{Shape, Tensor};

use super::product::{Matrices, multiply};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    ops.add("MatMul(A, B) -> (Y)", infer, eval)
        .sliced_by(|site, axis| slicing::product(site, axis, [0, 1]));
}

pub(crate) fn infer(site: &Site) -> Fact {
    let dims = site.shape(0).zip(site.shape(1)).and_then(|(a, b)| {
        let (batch_a, batch_b) = (&a[..a.len().saturating_sub(2)], &b[..b.len().saturating_sub(2)]);
        let mut dims = args::broadcast_dims(batch_a, batch_b)?;
        dims.extend(
            a.iter().nth_back(1).into_iter().chain(b.last().filter(|_| b.len() > 1)).cloned(),
        );
        Some(dims)
    });
    Fact::partial(site.dtype(0).or(site.dtype(1)), dims)
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (a, b) = (call.tensor(0)?, call.tensor(1)?);
    ensure!(
        a.rank() > 0 && b.rank() > 0,
        "cannot multiply shapes {:?} and {:?}: one is a scalar",
        a.shape(),
        b.shape()
    );
    // A vector is a row on the left and a column on the right, and that axis leaves the result.
    let left = if a.rank() == 1 { &a.reshape([1, a.len()])? } else { a };
    let right = if b.rank() == 1 { &b.reshape([b.len(), 1])? } else { b };
    let [left, right] = [left, right].map(|tensor| Matrices { tensor, transposed: false });
    let product = multiply(call, left, right)?;
    let (batch, matrix) = product.shape().split_at(product.rank() - 2);
    let kept = matrix.iter().zip([a, b]).filter(|(_, side)| side.rank() > 1).map(|(size, _)| size);
    Ok(product
        .reshape(batch.iter().chain(kept).copied().collect::<Shape>())?
        .cast(a.dtype(), call.memory())?)
}
