//! Ops between real numbers and the integers that stand for them.

mod fake;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    fake::register(ops);
}
