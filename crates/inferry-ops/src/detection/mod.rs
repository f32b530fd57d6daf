//! Non-maximum suppression of overlapping boxes, in the forms that detectors end with.

mod batched;
mod combined;
mod single;
mod suppress;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    batched::register(ops);
    combined::register(ops);
    single::register(ops);
}
