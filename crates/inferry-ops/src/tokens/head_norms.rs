//! LongestHead: how long a query or a key can be, when it is a projection of a normalised vector.

use inferry_ir::Fact;
use inferry_kernels::ThreadPool;
use inferry_kernels::gemm::{Epilogue, MatRef, gemm};
use inferry_tensor::{DType, Tensor, ToSize};

use crate::error::ensure;
use crate::matrix::packed_weights;
use crate::{Call, Registry, Result};

/// Each brings the bound closer to the largest singular value. After three it is within a factor of
/// 1.3 for heads of 64 features.
const GRAM_PRODUCTS: usize = 3;

pub(super) fn register(ops: &mut Registry) {
    // Bounds the length of each block of `features` columns of `(x * gain + shift) x weights + bias`,
    // over all x with a mean square of at most 1. `packed`, `bias` and the format are those of a Linear.
    ops.add(
        r#"LongestHead(packed, bias?, gain?, shift?) -> (length) {inner: int, columns: int, features: int,
           format: string = "float32", bits: int = 0, block_size: int = 0, has_zero_points: int = 0,
           has_half_scales: int = 0, rounds_activations: int = 0}"#,
        |_| Fact::tensor(DType::F64, []),
        eval,
    );
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let [inner, columns, features] =
        ["inner", "columns", "features"].map(|name| call.attr::<i64>(name).max(1).to_size());
    let weights = packed_weights(call.attrs(), call.tensor(0)?, [inner, columns])?;
    ensure!(
        columns.is_multiple_of(features),
        "{columns} columns are not whole heads of {features}"
    );
    let vector = |index, len, absent: f32| {
        let Some(given) = call.optional(index)? else { return Ok(vec![absent; len]) };
        ensure!(given.len() == len, "{} must hold {len} values", call.name(index));
        Ok(given.as_slice()?.to_vec())
    };
    let (bias, gain, shift) =
        (vector(1, columns, 0.0)?, vector(2, inner, 1.0)?, vector(3, inner, 0.0)?);
    call.memory().check(features.saturating_mul(inner.max(features)), 2 * size_of::<f32>())?;
    let mut lengths = vec![0.0; columns / features];
    // Rounding moves each of 32 values by at most 1/254 of the largest, and so a vector by this share.
    let rounding = if call.attr("rounds_activations") { 1.0 + 32f64.sqrt() / 254.0 } else { 1.0 };
    let share = lengths.len().div_ceil(call.pool().threads());
    call.pool().for_each_chunk(&mut lengths, share, |first, lengths| {
        let mut head = vec![0.0; inner * features];
        for (length, start) in lengths.iter_mut().zip((first * features..).step_by(features)) {
            let mut centre = bias[start..start + features].to_vec();
            weights.copy_columns(start..start + features, &mut head);
            for (row, values) in head.chunks_exact_mut(features).enumerate() {
                let (shift, gain) = (shift[row], gain[row]);
                for (value, centre) in values.iter_mut().zip(&mut centre) {
                    *centre += shift * *value;
                    *value *= gain;
                }
            }
            let stretch = spectral_bound(&mut head, features, GRAM_PRODUCTS);
            *length = rounding * (inner as f64).sqrt() * stretch + norm(&centre);
        }
    });
    let unless_nan = |length: f64| if length.is_nan() { f64::INFINITY } else { length };
    Ok(Tensor::scalar(lengths.into_iter().map(unless_nan).fold(0.0, f64::max)))
}

fn norm(values: &[f32]) -> f64 {
    // Several sums, so that the additions need not wait for one another.
    let mut sums = [0f64; 16];
    let (lines, rest) = values.as_chunks::<16>();
    for values in lines.iter().map(|line| &line[..]).chain([rest]) {
        sums.iter_mut()
            .zip(values)
            .for_each(|(sum, &value)| *sum += f64::from(value) * f64::from(value));
    }
    sums.iter().sum::<f64>().sqrt()
}

/// A bound on the largest singular value of a row-major matrix, which is overwritten.
///
/// The Frobenius norm is one. So is the root of any bound for the matrix's Gram matrix, whose
/// singular values are the squares, and in which the largest stands out more.
fn spectral_bound(matrix: &mut [f32], columns: usize, products: usize) -> f64 {
    let whole = norm(matrix);
    let unit = whole.recip() as f32;
    if products == 0 || !unit.is_normal() {
        return whole;
    }
    matrix.iter_mut().for_each(|value| *value *= unit);
    let view = MatRef::row_major(matrix, matrix.len() / columns, columns);
    let mut gram = vec![0.0; columns * columns];
    gemm(&ThreadPool::serial(), view.transposed(), view, &Epilogue::default(), &mut gram);
    whole * spectral_bound(&mut gram, columns, products - 1).sqrt()
}
