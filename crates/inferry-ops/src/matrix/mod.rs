//! Matrix products.

mod einsum;
mod gemm;
mod linear;
mod matmul;
mod product;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    einsum::register(ops);
    gemm::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
