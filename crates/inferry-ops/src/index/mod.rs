//! Ops that read or write the places that another tensor names.

mod gather;
mod runs;

pub(crate) use runs::gather_runs;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    gather::register(ops);
}
