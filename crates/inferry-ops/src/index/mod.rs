//! Ops that read or write the places that another tensor names.

mod band;
mod combine;
mod compress;
mod gather;
mod hardmax;
mod indexing;
mod non_zero;
mod one_hot;
mod packed_table;
mod partition;
mod reverse_sequence;
mod runs;
mod scatter;

use indexing::Indexing;
pub(crate) use runs::gather_runs;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    compress::register(ops);
    hardmax::register(ops);
    band::register(ops);
    gather::register(ops);
    non_zero::register(ops);
    one_hot::register(ops);
    packed_table::register(ops);
    partition::register(ops);
    reverse_sequence::register(ops);
    scatter::register(ops);
}
