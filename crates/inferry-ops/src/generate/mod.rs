//! Ops that make a tensor from a few numbers.

mod eye;
mod fill;
mod range;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    eye::register(ops);
    fill::register(ops);
    range::register(ops);
}
