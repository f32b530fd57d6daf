//! Ops that rank, search or tell apart elements by their values.

mod difference;
mod keys;
mod search;
mod top_k;
mod unique;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    difference::register(ops);
    search::register(ops);
    top_k::register(ops);
    unique::register(ops);
}
