//! Attention.

mod cache;
mod causal_conv;
mod dot_product;
mod flex;
pub(crate) mod fused;
mod linear;
mod mask;
mod mask_bias;
mod operand;
mod rotary;
mod steps;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    cache::register(ops);
    causal_conv::register(ops);
    dot_product::register(ops);
    flex::register(ops);
    fused::register(ops);
    mask_bias::register(ops);
    linear::register(ops);
    rotary::register(ops);
}
