//! Ops that rescale groups of elements by a statistic of each group.

mod batch;
mod group;
mod layer;
mod local_response;
mod softmax;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    batch::register(ops);
    group::register(ops);
    layer::register(ops);
    local_response::register(ops);
    softmax::register(ops);
}
