//! Products with 8-bit weights that are packed once, which the optimiser makes of MatMulInteger,
//! QLinearMatMul, and products of dequantised tensors.

use inferry_ir::{Dim, Fact};
use inferry_kernels::int8::{self, PackedRef, QuantizedMatrix};
use inferry_tensor::{DType, Shape, Tensor, ToSize};

use super::matmul::Side;
use super::operand::{self, QuantizedInput};
use super::outcome::{self, Outcome};
use crate::error::{ensure, invalid};
use crate::slicing::{self, OutputAxis, Reads, Slicing};
use crate::{Call, InputBounds, Registry, Result, Site, magnitude};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "PackIntegerMatrix(matrix, zero_point?) -> (packed)",
        |_| Fact::partial(DType::I32, None),
        pack_matrix,
    );
    // (input - zero_point) x weights, for weights of `inner` x `columns`.
    ops.add(
        "IntegerLinear(input, packed, zero_point?) -> (output) {inner: int, columns: int}",
        |site| infer(site, Some(DType::I32)),
        integer_linear,
    )
    .sliced_by(|site, axis| by_token(site, axis, &[0], 2));
    // activation(scale * that + bias + residual), with one scale or one for each column. With a
    // `y_zero_point`, the result is quantised.
    ops.add(
        &format!(
            "QuantizedLinear(input, packed, {}) -> (output) {{inner: int, columns: int, {}}}",
            outcome::INPUTS,
            outcome::ATTRIBUTES
        ),
        |site| infer(site, Outcome::dtype(site)),
        quantized_linear,
    )
    .sliced_by(|site, axis| by_token(site, axis, &[0, outcome::RESIDUAL], outcome::ZERO_POINT))
    .takes_epilogue()
    .bounded_by(bound);
}

fn pack_matrix(call: &mut Call) -> Result<Tensor> {
    let matrix = call.tensor(0)?;
    let &[rows, columns] = matrix.shape() else {
        return Err(invalid!("expected a matrix, found shape {:?}", matrix.shape()));
    };
    let zero_points = Side::right(matrix)?.zero_points(call, 1)?;
    operand::pack(
        call,
        &call.memory().for_weights(),
        QuantizedInput::new(matrix, &zero_points)?.matrix(rows, columns),
    )
}

fn infer(site: &Site, dtype: Option<DType>) -> Fact {
    let columns = Dim::from(site.attr::<i64>("columns").max(0));
    let dims = site.shape(0).and_then(|dims| Some([dims.split_last()?.1, &[columns]].concat()));
    Fact::partial(dtype, dims)
}

/// Calls `multiply` with the checked factors and the shape of their product.
fn with_factors(
    call: &Call,
    zero_point: usize,
    multiply: impl FnOnce(QuantizedMatrix, PackedRef, &[usize]) -> Result<Tensor>,
) -> Result<Tensor> {
    let [inner, columns] = ["inner", "columns"].map(|name| call.attr::<i64>(name).max(0).to_size());
    let (input, packed) = (call.tensor(0)?, call.tensor(1)?.as_slice()?);
    ensure!(
        packed.len() == int8::packed_len(inner, columns),
        "the weights are not a packed {inner} x {columns} matrix"
    );
    let Some(leading) = input.shape().strip_suffix(&[inner]) else {
        return Err(invalid!(
            "cannot multiply shapes {:?} and [{inner}, {columns}]: the inner sizes differ",
            input.shape()
        ));
    };
    let zero_points = Side::left(input)?.zero_points(call, zero_point)?;
    let rows = QuantizedInput::new(input, &zero_points)?.matrix(leading.iter().product(), inner);
    call.count_multiply_adds(input.len().saturating_mul(columns));
    let shape: Shape = leading.iter().copied().chain([columns]).collect();
    multiply(rows, PackedRef::new(packed, inner, columns), &shape)
}

fn integer_linear(call: &mut Call) -> Result<Tensor> {
    with_factors(call, 2, |rows, weights, shape| {
        Outcome::Sums.build(call, shape, |out| int8::gemm(call.pool(), rows, weights, out))
    })
}

fn quantized_linear(call: &mut Call) -> Result<Tensor> {
    with_factors(call, outcome::ZERO_POINT, |rows, weights, shape| {
        let outcome = Outcome::from_inputs(call, shape, call.optional(outcome::RESIDUAL)?)?;
        outcome.build(call, shape, |out| int8::gemm(call.pool(), rows, weights, out))
    })
}

/// Each vector of `inputs` is multiplied by itself, if they all have one zero point.
fn by_token(site: &Site, axis: OutputAxis, inputs: &[usize], zero_point: usize) -> Slicing {
    (axis.index + 1 < axis.dims.len() && slicing::are_scalars(site, &[zero_point])).then_some(())?;
    slicing::reading(site, inputs.iter().map(|&input| (input, Reads::Slice(axis.index))))
}

fn bound(site: &Site, bound: InputBounds) -> f64 {
    let scale = if site.has(outcome::SCALE) { bound(outcome::SCALE) } else { 1.0 };
    let sum = site.attr::<i64>("inner") as f64 * magnitude::BYTE_RANGE.powi(2) * scale;
    magnitude::activated(site, sum + bound(outcome::BIAS) + bound(outcome::RESIDUAL))
}
