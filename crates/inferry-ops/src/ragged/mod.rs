//! Ops on ragged tensors, which a graph passes as values and row partitions.

mod convert;
mod gather;
mod partition;
mod range;

pub(crate) use partition::{narrow_splits, splits_of_row_ids};

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    convert::register(ops);
    gather::register(ops);
    range::register(ops);
}
