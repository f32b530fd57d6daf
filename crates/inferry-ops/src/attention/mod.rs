//! Attention.

mod fused;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    fused::register(ops);
}
