//! Matrix products.

mod blocks;
mod dense;
mod einsum;
mod gemm;
mod grouped;
mod linear;
mod matmul;
mod packed;
mod product;
mod quantize_blocks;

pub use blocks::ROUNDING_LEVEL;
pub(crate) use matmul::infer as infer_matmul;
pub(crate) use packed::packed_weights;
pub(crate) use product::{Matrices, batch_offset, multiply};

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    blocks::register(ops);
    dense::register(ops);
    einsum::register(ops);
    gemm::register(ops);
    grouped::register(ops);
    linear::register(ops);
    matmul::register(ops);
    packed::register(ops);
    quantize_blocks::register(ops);
}
