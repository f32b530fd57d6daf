//! Ops that compute each element from the elements at the same place, with broadcasting.

mod arithmetic;
mod cast;
mod logic;
mod select;
mod symbolic;
mod unary;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    arithmetic::register(ops);
    cast::register(ops);
    logic::register(ops);
    select::register(ops);
    unary::register(ops);
}
