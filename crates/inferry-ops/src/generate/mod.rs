//! Ops that make a tensor from a few numbers.

mod fill;
mod range;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    fill::register(ops);
    range::register(ops);
}
