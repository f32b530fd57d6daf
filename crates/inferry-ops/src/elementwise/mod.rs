//! Ops that compute each element from the elements at the same place, with broadcasting.

mod arithmetic;
mod cast;
mod complex;
mod logic;
mod reinterpret;
mod select;
mod symbolic;
mod unary;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    arithmetic::register(ops);
    cast::register(ops);
    complex::register(ops);
    logic::register(ops);
    reinterpret::register(ops);
    select::register(ops);
    unary::register(ops);
}
