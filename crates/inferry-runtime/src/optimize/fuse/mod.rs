//! Rewrites that put one kernel in the place of several nodes.

mod activation;
mod attention;
mod concat;
mod conv;
mod gelu;
mod linear;
mod norm;
mod quantized;
mod quantized_table;
mod recurrent;
pub(super) mod separable;
mod winograd;

pub(super) use quantized_table::is_only_gathered;

pub(crate) use self::attention::{ATTENTION_BAND, ATTENTION_PERMS};
pub(super) use self::gelu::CUBE_WEIGHT;
pub(super) use self::linear::{FORMAT, pack_and_multiply, with_format_of};
pub(super) use self::recurrent::pack_recurrent;
pub(super) use self::winograd::transform_filters;
use super::editor::Rule;

pub(super) const RULES: &[Rule] = &[
    norm::layer_norm,
    norm::rms_norm,
    norm::absorb_bias,
    gelu::gelu,
    activation::swish,
    activation::hard_swish,
    attention::attention,
    attention::from_op,
    attention::absorb_input,
    attention::absorb_output_transpose,
    linear::from_matmul,
    linear::from_gemm,
    linear::from_dense,
    linear::from_blocks,
    quantized::from_matmul_integer,
    quantized::from_qlinear_matmul,
    quantized::absorb_scale,
    quantized::pack_filters,
    quantized_table::gather_first,
    linear::absorb_addend,
    concat::convolve_parts,
    conv::pack,
    conv::absorb_affine,
    conv::absorb_residual,
    activation::absorb,
    quantized::absorb_rounding,
];
