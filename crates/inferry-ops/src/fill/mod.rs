//! Ops that make a tensor from a few numbers.

mod constant;
mod eye;
mod range;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    eye::register(ops);
    constant::register(ops);
    range::register(ops);
}
