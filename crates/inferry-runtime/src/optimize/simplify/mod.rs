//! Rewrites that leave less to do, and bring different exporters' graphs to one form.

mod no_op;
mod shape_arithmetic;
mod transposes;

use super::editor::Rule;

pub(super) const RULES: &[Rule] = &[
    no_op::remove,
    shape_arithmetic::pick_dims,
    transposes::settle_order,
    transposes::merge,
    transposes::through_merged_batch,
];
