//! The weights of a recurrent layer, in the form that each precision multiplies by.

use std::ops::{Add, Mul, Sub};

use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{Epilogue, MatRef, PackedRef, gemm_f64, gemm_packed, pack, packed_len};
use inferry_tensor::{DType, Tensor};

use super::activation::Function;
use crate::error::{ensure, invalid};
use crate::numeric::Number;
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

/// A product with weights, plus a bias for each output.
#[derive(Clone, Copy)]
pub(super) struct Dense<'a, T> {
    pub(super) weights: &'a [T],
    pub(super) bias: &'a [T],
    pub(super) inputs: usize,
}

/// A precision that recurrent layers compute in.
pub(super) trait Real:
    Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// The length of a matrix as [`dense`](Self::dense) reads it.
    fn stored_len(inputs: usize, outputs: usize) -> usize;

    /// Applies `layer` to as many rows of `x` as `out` has.
    fn dense(pool: &ThreadPool, layer: Dense<Self>, x: &[Self], out: &mut [Self]);

    fn activate(pool: &ThreadPool, function: Function, values: &mut [Self]);
}

impl Real for f32 {
    fn stored_len(inputs: usize, outputs: usize) -> usize {
        packed_len(inputs, outputs)
    }

    fn dense(pool: &ThreadPool, layer: Dense<f32>, x: &[f32], out: &mut [f32]) {
        let Dense { weights, bias, inputs } = layer;
        let x = MatRef::row_major(x, out.len() / bias.len(), inputs);
        let epilogue = Epilogue { bias: Some(bias), ..Epilogue::default() };
        gemm_packed(pool, x, PackedRef::new(weights, inputs, bias.len()), &epilogue, out);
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

    fn dense(_: &ThreadPool, layer: Dense<f64>, x: &[f64], out: &mut [f64]) {
        let Dense { weights, bias, inputs } = layer;
        let x = MatRef::row_major(x, out.len() / bias.len(), inputs);
        gemm_f64(x, MatRef::row_major(weights, bias.len(), inputs).transposed(), out);
        out.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, bias)| *sum += bias);
    }

    fn activate(_: &ThreadPool, function: Function, values: &mut [f64]) {
        values.iter_mut().for_each(|x| *x = function.of(*x));
    }
}
