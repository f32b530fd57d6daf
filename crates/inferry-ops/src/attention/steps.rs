//! The steps of attention, one at a time, for whatever the fused kernel does not cover.
//!
//! All tensors have rank 4. Each step rounds to its element type, as the separate ops would.

use inferry_tensor::{DType, Tensor, bf16, f16};

use crate::error::ensure;
use crate::matrix::{Matrices, multiply};
use crate::numeric;
use crate::{Call, Result};

/// The factor for the scores of heads with this many features.
pub(super) fn scale(call: &Call, features: usize) -> f64 {
    call.attr::<Option<f32>>("scale").map_or(1.0 / (features.max(1) as f64).sqrt(), f64::from)
}

/// The element type that the node asks the softmax to have.
pub(super) fn softmax_precision(call: &Call) -> Result<Option<DType>> {
    let precision: Option<DType> = call.attr("softmax_precision");
    if let Some(dtype) = precision {
        ensure!(
            dtype.is_float() && dtype.bits() >= 16,
            "softmax_precision must be a float of 16 bits or more, found {dtype}"
        );
    }
    Ok(precision)
}

/// Applies `f` to each element.
pub(super) fn map(call: &Call, x: Tensor, f: &(dyn Fn(f64) -> f64 + Sync)) -> Result<Tensor> {
    let dtype = x.dtype();
    let wide = numeric::convert(call, x, DType::F64)?;
    numeric::convert(call, numeric::map(call, wide, f)?, dtype)
}

/// Each query times each key. Both take the root of `scale` first, lest narrow floats overflow.
pub(super) fn scores(call: &Call, q: Tensor, k: Tensor, scale: f64) -> Result<Tensor> {
    let root = Tensor::scalar(scale.abs().sqrt()).cast(q.dtype(), call.memory())?;
    let root: f64 = root.cast(DType::F64, call.memory())?.item()?;
    let q = map(call, q, &|x| x * root.copysign(scale))?;
    grouped_product(call, &q, &map(call, k, &|x| x * root)?, true)
}

/// The sums of values by `weights`, in the type of the weights.
pub(super) fn mix(call: &Call, weights: &Tensor, v: Tensor) -> Result<Tensor> {
    grouped_product(call, weights, &numeric::convert(call, v, weights.dtype())?, false)
}

/// The heads of `a` that share one of `b` are stacked into one matrix, so `b` is not repeated.
fn grouped_product(call: &Call, a: &Tensor, b: &Tensor, transposed: bool) -> Result<Tensor> {
    let [batches, heads, rows, inner] = std::array::from_fn(|axis| a.shape()[axis]);
    let groups = b.shape()[1];
    let stacked = a.reshape([batches, groups, heads / groups * rows, inner])?;
    let left = Matrices { tensor: &stacked, transposed: false };
    let product = multiply(call, left, Matrices { tensor: b, transposed })?;
    let product = product.reshape([batches, heads, rows, product.shape()[3]])?;
    numeric::convert(call, product, a.dtype())
}

/// The softmax over keys, in the precision of `scores`. A row that is all -inf gets the weight
/// `if_masked` throughout.
pub(super) fn softmax(call: &Call, scores: Tensor, if_masked: f64) -> Result<Tensor> {
    let (dtype, keys) = (scores.dtype(), scores.shape()[3]);
    let round = |x: f64| match dtype {
        DType::F16 => f16::from_f64(x).into(),
        DType::BF16 => bf16::from_f64(x).into(),
        _ => x,
    };
    let mut weights = call.memory().make_mut(numeric::convert(call, scores, DType::F64)?)?;
    for row in weights.as_mut_slice::<f64>()?.chunks_exact_mut(keys.max(1)) {
        if row.iter().all(|score| *score == f64::NEG_INFINITY) {
            row.fill(if_masked);
            continue;
        }
        let max = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        row.iter_mut().for_each(|x| *x = round(round(*x - max).exp()));
        let exact: f64 = row.iter().sum();
        // The sum of a very long row overflows a float16.
        let sum = Some(round(exact)).filter(|sum| sum.is_finite()).unwrap_or(exact);
        row.iter_mut().for_each(|x| *x /= sum);
    }
    numeric::convert(call, weights.finish(), dtype)
}
