//! The tensor that a product of bytes ends in: its sums, real numbers, or new levels.

use inferry_kernels::gemm::Epilogue;
use inferry_kernels::int8::{Output, Quantization, Rescale};
use inferry_tensor::{DType, Tensor};

use super::affine;
use crate::error::ensure;
use crate::{Call, Result, Site, epilogue};

/// The inputs that QuantizedLinear and QuantizedConv share, after their two factors.
pub(super) const INPUTS: &str = "bias?, residual?, zero_point?, scale?, y_scale?, y_zero_point?";
pub(super) const ATTRIBUTES: &str = r#"activation: string = "", parameters: floats?"#;

pub(super) const BIAS: usize = 2;
pub(super) const RESIDUAL: usize = 3;
pub(super) const ZERO_POINT: usize = 4;
pub(super) const SCALE: usize = 5;
const Y_SCALE: usize = 6;
const Y_ZERO_POINT: usize = 7;

#[derive(Clone, Copy)]
pub(super) enum Outcome<'a> {
    Sums,
    Reals(Rescale<'a>),
    Quantized(Rescale<'a>, Quantization),
}

impl<'a> Outcome<'a> {
    /// The element type of what [`Self::from_inputs`] gives.
    pub(super) fn dtype(site: &Site) -> Option<DType> {
        if site.has(Y_ZERO_POINT) { site.dtype(Y_ZERO_POINT) } else { Some(DType::F32) }
    }

    /// What the [`INPUTS`] ask of a result of `shape`, whose last axis the `residual` shares.
    pub(super) fn from_inputs(
        call: &'a Call,
        shape: &[usize],
        residual: Option<&'a Tensor>,
    ) -> Result<Outcome<'a>> {
        let columns = &shape[shape.len() - 1..];
        let addend = |tensor: Option<&'a Tensor>, expected: &[usize]| {
            let Some(tensor) = tensor else { return Ok(None) };
            let found = tensor.shape();
            ensure!(found == expected, "shapes {found:?} and {shape:?} cannot be added");
            Ok(Some(tensor.as_slice()?))
        };
        let epilogue = Epilogue {
            bias: addend(call.optional(BIAS)?, columns)?,
            residual: addend(residual, shape)?,
            activation: epilogue::activation(call.attrs())?,
            ..Epilogue::default()
        };
        let scales = call.optional(SCALE)?.map_or(Ok(&[1.0][..]), Tensor::as_slice)?;
        let count = scales.len();
        ensure!(count == 1 || [count] == columns, "{count} scales do not fit shape {shape:?}");
        let rescale = Rescale { offsets: None, scales, epilogue };
        if !call.has(Y_ZERO_POINT) {
            return Ok(Outcome::Reals(rescale));
        }
        Outcome::levels(call, rescale, call.float(Y_SCALE)? as f32, Y_ZERO_POINT)
    }

    /// Levels that are `scale` apart, around the zero point in the input at `zero_point`.
    pub(super) fn levels(
        call: &Call,
        rescale: Rescale<'a>,
        scale: f32,
        zero_point: usize,
    ) -> Result<Outcome<'a>> {
        let zero = call.tensor(zero_point)?;
        ensure!(
            affine::is_byte(zero.dtype()) && zero.len() == 1,
            "{} is {} of shape {:?}, expected one uint8 or int8",
            call.name(zero_point),
            zero.dtype(),
            zero.shape()
        );
        Ok(Outcome::Quantized(
            rescale,
            affine::byte_levels(zero.dtype(), scale, zero.as_bytes()?[0]),
        ))
    }

    /// A tensor of `shape`, which `kernel` fills.
    pub(super) fn build(
        self,
        call: &Call,
        shape: &[usize],
        kernel: impl FnOnce(Output<'_>),
    ) -> Result<Tensor> {
        let memory = call.memory();
        Ok(match self {
            Outcome::Sums => memory.build(shape, |out| kernel(Output::Sums(out)))?,
            Outcome::Reals(rescale) => {
                memory.build(shape, |out| kernel(Output::Reals(rescale, out)))?
            }
            Outcome::Quantized(rescale, levels) => {
                let mut y =
                    memory.uninit(if levels.signed { DType::I8 } else { DType::U8 }, shape)?;
                kernel(Output::Quantized(rescale, levels, y.as_bytes_mut()));
                y.finish()
            }
        })
    }
}
