//! The weights of a recurrent layer, in the form that each precision multiplies by.

use std::ops::{Add, Mul, Sub};

use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm_f64, gemm_packed, pack, packed_len};
use inferry_kernels::int8::{self, Quantization, QuantizedMatrix, Rescale};
use inferry_tensor::{DType, Memory, Tensor};

use super::activation::Function;
use crate::error::{ensure, invalid};
use crate::numeric::Number;
use crate::quantize::is_byte;
use crate::{Call, Result};

/// Packs `[directions, outputs, inputs]`. The last `apart` outputs make a matrix of their own.
pub(super) fn pack_gates(call: &Call, weights: &Tensor, apart: usize) -> Result<Tensor> {
    let &[directions @ (1 | 2), outputs, inputs] = weights.shape() else {
        return Err(invalid!("expected [1 or 2, outputs, inputs], found {:?}", weights.shape()));
    };
    ensure!(apart <= outputs, "cannot set {apart} of {outputs} outputs apart");
    let len = packed_len(inputs, outputs - apart).saturating_add(packed_len(inputs, apart));
    let mut packed = call.memory().uninit(DType::F32, [directions, len])?;
    let (mut from, mut to) = (weights.as_slice::<f32>()?, packed.as_mut_slice::<f32>()?);
    for outputs in [outputs - apart, apart].repeat(directions) {
        let (matrix, out);
        (matrix, from) = from.split_at(outputs * inputs);
        (out, to) = to.split_at_mut(packed_len(inputs, outputs));
        pack(call.pool(), MatRef::row_major(matrix, outputs, inputs).transposed(), out);
    }
    Ok(packed.finish())
}

/// Packs 8-bit `[directions, inputs, outputs]`, and the zero points of each direction.
pub(super) fn pack_integer_gates(
    call: &Call,
    memory: &Memory,
    weights: usize,
    zero_points: usize,
) -> Result<Tensor> {
    let (w, zeros) = (call.tensor(weights)?, call.tensor(zero_points)?);
    let (&[directions @ (1 | 2), inputs, outputs], true) = (w.shape(), is_byte(w.dtype())) else {
        let (dtype, shape) = (w.dtype(), w.shape());
        return Err(invalid!("expected 8-bit [1 or 2, inputs, outputs], found {dtype} {shape:?}"));
    };
    check_parameters(call, zero_points, w.dtype(), [directions, outputs])?;
    let (len, count) = (int8::packed_len(inputs, outputs), zeros.len() / directions);
    let mut packed = memory.zeroed(DType::I32, [directions, padded_len(inputs, outputs)])?;
    for (at, out) in packed.as_mut_slice()?.chunks_mut(padded_len(inputs, outputs)).enumerate() {
        let matrix = MatRef::row_major(
            &w.as_bytes()?[at * inputs * outputs..][..inputs * outputs],
            inputs,
            outputs,
        );
        let (zero_points, signed) =
            (&zeros.as_bytes()?[at * count..][..count], w.dtype() == DType::I8);
        int8::pack(call.pool(), QuantizedMatrix { matrix, zero_points, signed }, &mut out[..len]);
    }
    Ok(packed.finish())
}

/// The words that [`pack_integer_gates`] gives to each direction: whole cache lines.
pub(super) fn padded_len(inputs: usize, outputs: usize) -> usize {
    int8::packed_len(inputs, outputs).div_ceil(16).saturating_mul(16)
}

/// Fails unless an input has a value for each direction, or for each output of each.
pub(super) fn check_parameters(
    call: &Call,
    index: usize,
    dtype: DType,
    shape: [usize; 2],
) -> Result<()> {
    let tensor = call.tensor(index)?;
    ensure!(
        tensor.dtype() == dtype && [&shape[..1], &shape].contains(&tensor.shape()),
        "{} is {} {:?}, expected {dtype} {:?} or {shape:?}",
        call.name(index),
        tensor.dtype(),
        tensor.shape(),
        &shape[..1]
    );
    Ok(())
}

/// The weights of one direction.
#[derive(Clone, Copy)]
pub(super) enum Matrix<'a, T> {
    Reals(&'a [T]),
    /// Packed levels and their scales. They meet float32 inputs that are rounded to 8 bits too: to
    /// the levels given, or else to those that cover them.
    Levels(int8::PackedRef<'a>, &'a [f32], Option<Quantization>),
}

/// A product with weights, plus a bias for each output.
#[derive(Clone, Copy)]
pub(super) struct Dense<'a, T> {
    pub(super) weights: Matrix<'a, T>,
    pub(super) bias: &'a [T],
    pub(super) inputs: usize,
    /// Whether to start at the end of the weights. Those are still in cache after a product that ended there.
    pub(super) backwards: bool,
}

/// The outputs that a single row takes at a time, when it goes backwards.
const BACKWARD_OUTPUTS: usize = 64;

/// A precision that recurrent layers compute in.
pub(super) trait Real:
    Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// The length of a matrix as [`dense`](Self::dense) reads it.
    fn stored_len(inputs: usize, outputs: usize) -> usize;

    /// Applies `layer` to as many rows of `x` as `out` has, and adds the `addend`.
    fn dense(
        pool: &ThreadPool,
        layer: Dense<Self>,
        x: &[Self],
        addend: Option<&[Self]>,
        out: &mut [Self],
    );

    fn activate(pool: &ThreadPool, function: Function, values: &mut [Self]);
}

impl Real for f32 {
    fn stored_len(inputs: usize, outputs: usize) -> usize {
        packed_len(inputs, outputs)
    }

    fn dense(
        pool: &ThreadPool,
        layer: Dense<f32>,
        x: &[f32],
        addend: Option<&[f32]>,
        out: &mut [f32],
    ) {
        let Dense { weights, bias, inputs, backwards } = layer;
        let epilogue = Epilogue { bias: Some(bias), residual: addend, ..Epilogue::default() };
        match weights {
            Matrix::Reals(weights)
                if backwards && out.len() == bias.len() && pool.threads() == 1 =>
            {
                for (index, out) in out.chunks_mut(BACKWARD_OUTPUTS).enumerate().rev() {
                    let (first, count) = (index * BACKWARD_OUTPUTS, out.len());
                    let weights =
                        Matrix::Reals(&weights[first * inputs..][..packed_len(inputs, count)]);
                    let part =
                        Dense { weights, bias: &bias[first..][..count], inputs, backwards: false };
                    Self::dense(pool, part, x, addend.map(|all| &all[first..][..count]), out);
                }
            }
            Matrix::Reals(weights) => {
                let x = MatRef::row_major(x, out.len() / bias.len(), inputs);
                gemm_packed(pool, x, PackedRef::new(weights, inputs, bias.len()), &epilogue, out);
            }
            Matrix::Levels(weights, scales, levels) => {
                let x = (x, levels.unwrap_or_else(|| Quantization::covering(pool, x)));
                int8::gemm_rounding(
                    pool,
                    x,
                    weights,
                    Rescale { offsets: None, scales, epilogue },
                    out,
                );
            }
        }
    }

    fn activate(pool: &ThreadPool, function: Function, values: &mut [f32]) {
        match function.kernel() {
            Some(kernel) => inferry_kernels::map_in_place(pool, kernel, values),
            None => values.iter_mut().for_each(|x| *x = function.of(f64::from(*x)) as f32),
        }
    }
}

impl Real for f64 {
    fn stored_len(inputs: usize, outputs: usize) -> usize {
        inputs.saturating_mul(outputs)
    }

    fn dense(
        _: &ThreadPool,
        layer: Dense<f64>,
        x: &[f64],
        addend: Option<&[f64]>,
        out: &mut [f64],
    ) {
        let Dense { weights: Matrix::Reals(weights), bias, inputs, .. } = layer else {
            unreachable!("a quantised layer takes only float32");
        };
        let x = MatRef::row_major(x, out.len() / bias.len(), inputs);
        gemm_f64(x, MatRef::row_major(weights, bias.len(), inputs).transposed(), out);
        out.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, bias)| *sum += bias);
        out.iter_mut().zip(addend.unwrap_or_default()).for_each(|(sum, term)| *sum += term);
    }

    fn activate(_: &ThreadPool, function: Function, values: &mut [f64]) {
        values.iter_mut().for_each(|x| *x = function.of(*x));
    }
}
