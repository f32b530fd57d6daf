//! Matrix products.

mod gemm;
mod linear;
mod matmul;
mod product;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    gemm::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
