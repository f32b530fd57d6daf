//! What the products of quantised tensors share.

use inferry_ir::Fact;
use inferry_kernels::gemm::MatRef;
use inferry_kernels::int8::{self, QuantizedMatrix};
use inferry_tensor::{DType, Memory, Tensor};

use super::affine;
use super::granularity::Granularity;
use crate::error::ensure;
use crate::{Call, Result, Site};

/// 8-bit integers and their zero points.
#[derive(Clone, Copy)]
pub(super) struct QuantizedInput<'a> {
    pub values: &'a [u8],
    pub zero_points: &'a [u8],
    pub signed: bool,
}

impl<'a> QuantizedInput<'a> {
    pub(super) fn new(values: &'a Tensor, zero_points: &'a Tensor) -> Result<QuantizedInput<'a>> {
        let dtype = values.dtype();
        ensure!(affine::is_byte(dtype), "expected uint8 or int8, found {dtype}");
        let (values, zero_points) = (values.as_bytes()?, zero_points.as_bytes()?);
        Ok(QuantizedInput { values, zero_points, signed: dtype == DType::I8 })
    }

    /// Matrix `index` of a stack in which each has `lines` rows or columns of `depth` values.
    pub(super) fn part(self, index: usize, lines: usize, depth: usize) -> QuantizedInput<'a> {
        let values = &self.values[index * lines * depth..][..lines * depth];
        QuantizedInput { values, zero_points: of_matrix(self.zero_points, index, lines), ..self }
    }

    pub(super) fn matrix(self, rows: usize, columns: usize) -> QuantizedMatrix<'a> {
        let QuantizedInput { values, zero_points, signed } = self;
        QuantizedMatrix { matrix: MatRef::row_major(values, rows, columns), zero_points, signed }
    }
}

/// The parameters of matrix `index`, where a stack has one for all or one for each of its lines.
pub(super) fn of_matrix<T>(all: &[T], index: usize, lines: usize) -> &[T] {
    if all.len() == 1 { all } else { &all[index * lines..][..lines] }
}

/// Packs the right-hand matrix of a product.
pub(super) fn pack(call: &Call, memory: &Memory, weights: QuantizedMatrix) -> Result<Tensor> {
    let len = int8::packed_len(weights.matrix.rows(), weights.matrix.cols());
    Ok(memory.build([len], |out| int8::pack(call.pool(), weights, out))?)
}

/// The shape that `rule` infers from the first input and `weights`.
pub(super) fn infer(
    site: &Site,
    weights: &Fact,
    dtype: Option<DType>,
    rule: fn(&Site) -> Fact,
) -> Fact {
    let inputs = [Some(site.input(0)), Some(weights)];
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
