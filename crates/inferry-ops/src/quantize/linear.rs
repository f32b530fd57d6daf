//! Products with 8-bit weights that are packed once, which the optimiser makes of MatMulInteger,
//! QLinearMatMul, and products of dequantised tensors.

use inferry_ir::{Dim, Fact};
use inferry_kernels::int8::{self, Levels, PackedRef};
use inferry_tensor::{DType, Shape, Tensor};

use super::matmul::Side;
use super::operand::{self, Operand};
use super::outcome::{self, Outcome};
use crate::error::{ensure, invalid};
use crate::{Call, Registry, Result, Site};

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
    );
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
    );
}

fn pack_matrix(call: &mut Call) -> Result<Tensor> {
    let matrix = call.tensor(0)?;
    let &[rows, columns] = matrix.shape() else {
        return Err(invalid!("expected a matrix, found shape {:?}", matrix.shape()));
    };
    let zero_points = Side::right(matrix)?.zero_points(call, 1)?;
    operand::pack(call, Operand::new(matrix, &zero_points)?.matrix(rows, columns))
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
    multiply: impl FnOnce(Levels, PackedRef, &[usize]) -> Result<Tensor>,
) -> Result<Tensor> {
    let [inner, columns] = ["inner", "columns"].map(|name| call.attr::<i64>(name).max(0) as usize);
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
    let rows = Operand::new(input, &zero_points)?.matrix(leading.iter().product(), inner);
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
