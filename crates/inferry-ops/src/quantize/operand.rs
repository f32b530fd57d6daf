//! What the products of quantised tensors share.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use super::affine;
use super::granularity::Granularity;
use crate::error::ensure;
use crate::{Call, Result, Site};

/// 8-bit integers and their zero points.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub values: &'a [u8],
    pub zero_points: &'a [u8],
    pub signed: bool,
}

impl<'a> Operand<'a> {
    pub(super) fn new(values: &'a Tensor, zero_points: &'a Tensor) -> Result<Operand<'a>> {
        let dtype = values.dtype();
        ensure!(matches!(dtype, DType::U8 | DType::I8), "expected uint8 or int8, found {dtype}");
        let (values, zero_points) = (values.as_bytes()?, zero_points.as_bytes()?);
        Ok(Operand { values, zero_points, signed: dtype == DType::I8 })
    }

    fn centred(&self, index: usize, line: usize) -> i32 {
        let level = |byte: u8| if self.signed { i32::from(byte as i8) } else { i32::from(byte) };
        level(self.values[index]) - level(self.zero_points[line % self.zero_points.len()])
    }
}

/// The right-hand matrix of a product.
pub(super) struct Weights {
    packed: Tensor,
    inner: usize,
    columns: usize,
}

impl Weights {
    /// Prepares a matrix that has one zero point, or one for each column.
    pub(super) fn pack(
        call: &Call,
        matrix: Operand,
        [inner, columns]: [usize; 2],
        transposed: bool,
    ) -> Result<Weights> {
        let packed = call.memory().build([inner, columns], |out: &mut [i32]| {
            for (index, out) in out.iter_mut().enumerate() {
                let (row, column) = (index / columns, index % columns);
                *out =
                    matrix.centred(if transposed { column * inner + row } else { index }, column);
            }
        })?;
        Ok(Weights { packed, inner, columns })
    }

    /// Writes the exact sums for `rows`, which have one zero point, or one each.
    pub(super) fn multiply(&self, _: &Call, rows: Operand, out: &mut [i32]) -> Result<()> {
        out.fill(0);
        for (row, out) in out.chunks_mut(self.columns).enumerate() {
            for (k, weights) in self.packed.as_slice::<i32>()?.chunks(self.columns).enumerate() {
                let x = rows.centred(row * self.inner + k, row);
                out.iter_mut().zip(weights).for_each(|(sum, w)| *sum = sum.wrapping_add(x * w));
            }
        }
        Ok(())
    }
}

/// The shape that `rule` infers from the first input and the one at `weights`.
pub(super) fn infer(
    site: &Site,
    weights: usize,
    dtype: Option<DType>,
    rule: fn(&Site) -> Fact,
) -> Fact {
    let inputs = [Some(site.input(0)), Some(site.input(weights))];
    let plain = rule(&Site { inputs: &inputs, ..*site });
    Fact::partial(dtype, plain.shape().map(<[_]>::to_vec))
}

/// An optional input that holds zero points for levels of `dtype`.
pub(super) fn zero_point(call: &Call, index: usize, dtype: DType) -> Result<Tensor> {
    ensure!(dtype.bits() == 8 && affine::is_level(dtype), "expected 8-bit levels, found {dtype}");
    let Some(zero) = call.optional(index)? else {
        return Ok(call.memory().zeroed(dtype, [])?.finish());
    };
    ensure!(zero.dtype() == dtype, "{} is {}, expected {dtype}", call.name(index), zero.dtype());
    Ok(zero.clone())
}

/// An input that holds scales, as `f32`.
pub(super) fn scale(call: &Call, index: usize) -> Result<Tensor> {
    let scale = call.tensor(index)?;
    ensure!(scale.dtype().is_float(), "{} is {}, not a float", call.name(index), scale.dtype());
    Ok(scale.cast(DType::F32, call.memory())?)
}

/// Fails unless the input at `index`, if it is given, has one value or `lines`.
pub(super) fn check_count(call: &Call, index: usize, lines: usize) -> Result<()> {
    let Some(shape) = call.optional(index)?.map(Tensor::shape) else { return Ok(()) };
    ensure!(
        shape.iter().all(|size| *size == 1) || shape == [lines],
        "{} has shape {shape:?}, expected [] or [{lines}]",
        call.name(index)
    );
    Ok(())
}

/// Rounds `f32` steps to levels around the one zero point in the input at `zero`.
pub(super) fn round_to_levels(call: &Call, steps: &Tensor, zero: usize) -> Result<Tensor> {
    check_count(call, zero, 1)?;
    let whole = Granularity::per_tensor(steps.len());
    affine::quantize(call, steps, &Tensor::scalar(1.0f32), call.tensor(zero)?, &whole, true)
}
