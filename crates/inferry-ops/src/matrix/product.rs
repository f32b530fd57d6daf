//! The batched matrix product behind MatMul and Gemm, for every element type.

use inferry_kernels::gemm::{Epilogue, MatRef, gemm, gemm_f64};
use inferry_tensor::{Complex64, DType, Element, Shape, Tensor};

use crate::error::{ensure, unsupported};
use crate::{Call, Result, args};

/// A stack of matrices in a tensor of rank 2 or more.
#[derive(Clone, Copy)]
pub(crate) struct Matrices<'a> {
    pub(crate) tensor: &'a Tensor,
    pub(crate) transposed: bool,
}

impl<'a> Matrices<'a> {
    fn batch(&self) -> &'a [usize] {
        &self.tensor.shape()[..self.tensor.rank() - 2]
    }

    /// The rows and columns of each matrix, after any transposition.
    fn size(&self) -> (usize, usize) {
        let stored = &self.tensor.shape()[self.tensor.rank() - 2..];
        if self.transposed { (stored[1], stored[0]) } else { (stored[0], stored[1]) }
    }
}

/// One matrix of a stack.
struct Matrix<'a, T> {
    data: &'a [T],
    rows: usize,
    columns: usize,
    transposed: bool,
}

impl<'a, T: Copy> Matrix<'a, T> {
    fn strides(&self) -> (usize, usize) {
        if self.transposed { (1, self.rows) } else { (self.columns, 1) }
    }

    fn at(&self, row: usize, column: usize) -> T {
        self.data[row * self.strides().0 + column * self.strides().1]
    }

    fn strided(&self) -> MatRef<'a, T> {
        MatRef::strided(self.data, self.rows, self.columns, self.strides().0, self.strides().1)
    }
}

/// The type in which products of `dtype` are summed.
pub(super) fn accumulator(dtype: DType) -> Result<DType> {
    match dtype {
        DType::F64 => Ok(DType::F64),
        _ if dtype.is_float() => Ok(DType::F32),
        _ if dtype.is_integer() => Ok(DType::I64),
        _ if dtype.is_complex() => Ok(DType::Complex128),
        _ => Err(unsupported!("cannot multiply matrices of {dtype}")),
    }
}

/// Multiplies two stacks whose batch dimensions broadcast. The result is of the [`accumulator`] type.
pub(crate) fn multiply(call: &Call, a: Matrices, b: Matrices) -> Result<Tensor> {
    b.tensor.expect(a.tensor.dtype())?;
    let ((_, inner), (other_inner, _)) = (a.size(), b.size());
    ensure!(
        inner == other_inner,
        "cannot multiply shapes {:?} and {:?}: the inner sizes {inner} and {other_inner} differ",
        a.tensor.shape(),
        b.tensor.shape()
    );
    let pool = call.pool();
    match accumulator(a.tensor.dtype())? {
        DType::F32 => for_each_pair(call, a, b, |a, b, out| {
            gemm(pool, a.strided(), b.strided(), &Epilogue::default(), out)
        }),
        DType::F64 => {
            for_each_pair(call, a, b, |a, b, out| gemm_f64(a.strided(), b.strided(), out))
        }
        DType::I64 => for_each_pair(call, a, b, |a, b, out| {
            accumulate(a, b, out, |sum: i64, x, y| sum.wrapping_add(x.wrapping_mul(y)))
        }),
        _ => for_each_pair(call, a, b, |a, b, out| {
            accumulate(a, b, out, |sum: Complex64, x, y| sum + x * y)
        }),
    }
}

fn for_each_pair<T: Element>(
    call: &Call,
    a: Matrices,
    b: Matrices,
    multiply: impl Fn(Matrix<T>, Matrix<T>, &mut [T]) + Sync,
) -> Result<Tensor> {
    /// With this many products a thread, they balance better whole than split.
    const PRODUCTS_PER_THREAD: usize = 4;
    /// Fewer multiplications than this do not pay for handing them to another thread.
    const TASK_WORK: usize = 1 << 16;

    let batch = args::broadcast_shape(a.batch(), b.batch())?;
    let ((mut rows, inner), (_, columns)) = (a.size(), b.size());
    let shape: Shape = batch.iter().copied().chain([rows, columns]).collect();
    let mut result = call.memory().uninit(T::DTYPE, shape)?;
    let out = result.as_mut_slice::<T>()?;
    if out.is_empty() {
        return Ok(result.finish());
    }
    call.count_multiply_adds(out.len().saturating_mul(inner));
    if !a.transposed && b.batch().iter().all(|size| *size == 1) {
        rows = out.len() / columns;
    }
    let (wide_a, wide_b) =
        (a.tensor.cast(T::DTYPE, call.memory())?, b.tensor.cast(T::DTYPE, call.memory())?);
    let (data_a, data_b) = (wide_a.as_slice::<T>()?, wide_b.as_slice::<T>()?);
    let [strides_a, strides_b] =
        [a, b].map(|side| args::broadcast_strides(side.batch(), batch.len()));
    let multiply_run = |start: usize, out: &mut [T]| {
        for (out, index) in out.chunks_mut(rows * columns).zip(start / (rows * columns)..) {
            let data_a = &data_a[batch_offset(index, &batch, &strides_a) * rows * inner..];
            let data_b = &data_b[batch_offset(index, &batch, &strides_b) * inner * columns..];
            let left = Matrix { data: data_a, rows, columns: inner, transposed: a.transposed };
            multiply(
                left,
                Matrix { data: data_b, rows: inner, columns, transposed: b.transposed },
                out,
            );
        }
    };
    if out.len() / (rows * columns) >= PRODUCTS_PER_THREAD * call.pool().threads() {
        let per_task = TASK_WORK.div_ceil((rows * columns).saturating_mul(inner.max(1)));
        call.pool().for_each_chunk(out, per_task * rows * columns, multiply_run);
    } else {
        multiply_run(0, out);
    }
    Ok(result.finish())
}

/// Which matrix of a stack with these broadcast `strides` serves the one at `index` in `batch`.
pub(crate) fn batch_offset(mut index: usize, batch: &[usize], strides: &[usize]) -> usize {
    let mut offset = 0;
    for (size, stride) in batch.iter().zip(strides).rev() {
        offset += index % size * stride;
        index /= size;
    }
    offset
}

fn accumulate<T: Element>(
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
    multiply_add: impl Fn(T, T, T) -> T,
) {
    out.fill(T::default());
    for (row, out) in out.chunks_mut(b.columns).enumerate() {
        for k in 0..a.columns {
            let x = a.at(row, k);
            out.iter_mut()
                .enumerate()
                .for_each(|(column, sum)| *sum = multiply_add(*sum, x, b.at(k, column)));
        }
    }
}
