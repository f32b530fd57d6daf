//! Convolutions.
//!
//! Weights are `[filters, channels of a group, kernel...]` wherever the images have their channels.
//! A `group` of 0 stands for as many groups as the channels call for.

mod deformable;
mod filters;
mod fold;
mod forward;
mod packed;
mod patches;
mod placement;
mod separable;
mod transformed;
mod transposed;

pub(crate) use filters::{bias, filter_shape, kernel_of};
pub(crate) use forward::infer;
pub(crate) use transformed::expected_windows;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    deformable::register(ops);
    fold::register(ops);
    forward::register(ops);
    packed::register(ops);
    patches::register(ops);
    transformed::register(ops);
    separable::register(ops);
    transposed::register(ops);
}
