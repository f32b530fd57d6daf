//! Attention.

mod cache;
mod cached;
mod causal_conv;
mod dot_product;
mod flex;
pub(crate) mod fused;
mod grouped;
mod linear;
mod mask;
mod mask_bias;
mod operand;
mod projections;
mod rotary;
mod steps;

pub use self::cached::PAGE_TOKENS;
use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cache::register(ops);
    cached::register(ops);
    causal_conv::register(ops);
    dot_product::register(ops);
    flex::register(ops);
    fused::register(ops);
    grouped::register(ops);
    mask_bias::register(ops);
    linear::register(ops);
    rotary::register(ops);
}
