//! Ops that sample an image at other positions than its pixels'.

mod crop;
mod resize;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    crop::register(ops);
    resize::register(ops);
}
