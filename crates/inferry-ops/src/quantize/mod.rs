//! Ops between real numbers and the integers that stand for them.

mod affine;
mod blocks;
mod conv;
mod fake;
mod gguf;
mod granularity;
mod linear;
mod matmul;
mod operand;
mod outcome;
mod pack;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    blocks::register(ops);
    pack::register(ops);
    affine::register(ops);
    conv::register(ops);
    fake::register(ops);
    linear::register(ops);
    matmul::register(ops);
}
