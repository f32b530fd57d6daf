//! Ops that compute each element from the elements at the same place, with broadcasting.

mod arithmetic;
mod bit_cast;
mod cast;
mod chain;
mod complex;
mod logic;
mod quantized_chain;
mod reinterpret;
mod select;
mod symbolic;
mod unary;
mod widen;

pub(crate) use self::cast::cast_tensor;
pub use self::chain::ChainLink;
use crate::Registry;
pub use quantized_chain::Levels;

pub(crate) fn register(ops: &mut Registry) {
    bit_cast::register(ops);
    arithmetic::register(ops);
    cast::register(ops);
    chain::register(ops);
    quantized_chain::register(ops);
    complex::register(ops);
    logic::register(ops);
    reinterpret::register(ops);
    select::register(ops);
    unary::register(ops);
    widen::register(ops);
}
