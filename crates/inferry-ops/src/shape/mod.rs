//! Ops that read or change a tensor's shape and leave its elements where they are.

mod ensure;
mod pick_dims;
mod query;
mod reshape;
mod squeeze;

use crate::Registry;
use crate::slicing;

pub(crate) fn register(ops: &mut Registry) {
    ops.add("Identity(input) -> (output)", |site| site.input(0).clone(), |call| call.take_value(0))
        .rearranges()
        .sliced_by(slicing::broadcast);
    ensure::register(ops);
    pick_dims::register(ops);
    query::register(ops);
    reshape::register(ops);
    squeeze::register(ops);
}
