//! Ops that rescale groups of elements by a statistic of each group.

mod layer;
mod softmax;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    layer::register(ops);
    softmax::register(ops);
}
