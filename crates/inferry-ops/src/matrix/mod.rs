//! Matrix products.

mod determinant;
mod einsum;
mod gemm;
mod grouped;
mod linear;
mod matmul;
mod product;

pub(crate) use matmul::infer as infer_matmul;
pub(crate) use product::{Matrices, batch_offset, multiply};

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    determinant::register(ops);
    einsum::register(ops);
    gemm::register(ops);
    grouped::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
