//! Rewrites that leave less to do, and bring different exporters' graphs to one form.

mod dense_norm;
mod dequantized;
mod expanded;
mod known_axes;
mod no_op;
mod shape_arithmetic;
mod transposes;

pub(super) use self::dequantized::Weights;
pub(super) use self::no_op::remove as remove_no_op;
pub(super) use self::transposes::merge as merge_transposes;
use super::editor::Rule;

pub(super) const RULES: &[Rule] = &[
    no_op::remove,
    shape_arithmetic::pick_dims,
    known_axes::settle,
    expanded::log_softmax,
    expanded::atan2,
    dense_norm::into_gemm,
    dequantized::linear,
    dequantized::convolution,
    transposes::merge,
    transposes::through_merged_batch,
];
