//! Ops that summarise each channel of an image, over windows or as a whole.

mod global;
mod region;
mod unpool;
mod windowed;

use crate::error::ensure;
use crate::{Attributes, Registry, Result};

pub(crate) fn register(ops: &mut Registry) {
    unpool::register(ops);
    region::register(ops);
    global::register(ops);
    windowed::register(ops);
}

/// The attribute `p` of an Lp norm.
fn norm_order(attrs: Attributes) -> Result<f64> {
    let p: i64 = attrs.get("p");
    ensure!(p > 0, "attribute \"p\" is {p}, expected 1 or more");
    Ok(p as f64)
}
