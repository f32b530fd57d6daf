//! Ops on images: sampling between their pixels, and changing their colours.

mod color;
mod crop;
mod grid;
mod resize;
pub(crate) mod taps;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    color::register(ops);
    grid::register(ops);
    crop::register(ops);
    resize::register(ops);
}
