//! Ops that combine the values that share an id.

mod bincount;
mod reduce;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    bincount::register(ops);
    reduce::register(ops);
}
