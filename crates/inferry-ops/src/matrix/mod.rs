//! Matrix products.

mod einsum;
mod gemm;
mod linear;
mod matmul;
mod product;

pub(crate) use matmul::infer as infer_matmul;
pub(crate) use product::{Matrices, batch_offset, multiply};

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    einsum::register(ops);
    gemm::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
