//! Ops that trade blocks of spatial positions for channels or for batch entries.

mod batch;
mod depth;

use inferry_tensor::Tensor;

use crate::layout::View;
use crate::{Call, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    batch::register(ops);
    depth::register(ops);
}

/// Reads `x` in the shape `split`, puts those axes in `order`, and gives the result `shape`.
fn regroup(
    call: &Call,
    x: &Tensor,
    split: &[usize],
    order: &[usize],
    shape: &[usize],
) -> Result<Tensor> {
    Ok(View::of(&x.reshape(split)?).permuted(order).to_tensor(call)?.reshape(shape)?)
}
