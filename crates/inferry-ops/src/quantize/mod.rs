//! Ops between real numbers and the integers that stand for them.

mod affine;
mod blocks;
mod bnb4;
mod conv;
mod fake;
mod gather;
mod gguf;
mod granularity;
mod linear;
mod matmul;
mod operand;
mod outcome;
mod pack;

pub(crate) use affine::{byte_levels, is_byte};

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    blocks::register(ops);
    bnb4::register(ops);
    gather::register(ops);
    pack::register(ops);
    affine::register(ops);
    conv::register(ops);
    fake::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
