//! Ops between real numbers and the integers that stand for them.

mod affine;
mod conv;
mod fake;
mod granularity;
mod matmul;
mod operand;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    affine::register(ops);
    conv::register(ops);
    fake::register(ops);
    matmul::register(ops);
}
