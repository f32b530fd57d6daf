//! Ops that sample an image at other positions than its pixels'.

mod crop;
mod grid;
mod resize;
pub(crate) mod taps;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    grid::register(ops);
    crop::register(ops);
    resize::register(ops);
}
