//! MatMulInteger and QLinearMatMul.

use inferry_kernels::int8::{self, Output, PackedRef};
use inferry_tensor::{DType, Shape, Tensor};

use super::operand::{self, QuantizedInput, of_matrix};
use crate::error::ensure;
use crate::layout::View;
use crate::matrix::{self, Matrices};
use crate::{Call, Registry, Result, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "MatMulInteger(A, B, a_zero_point?, b_zero_point?) -> (Y)",
        |site| operand::infer(site, site.input(1), Some(DType::I32), matrix::infer_matmul),
        matmul_integer,
    )
    .sliced_by(|site, axis| {
        slicing::are_scalars(site, &[2, 3]).then(|| slicing::product(site, axis, [0, 1]))?
    });
    ops.add(
        "QLinearMatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)
         -> (y)",
        |site| operand::infer(site, site.input(3), site.dtype(7), matrix::infer_matmul),
        qlinear_matmul,
    )
    .sliced_by(|site, axis| {
        slicing::are_scalars(site, &[1, 2, 4, 5, 6, 7])
            .then(|| slicing::product(site, axis, [0, 3]))?
    });
}

/// A stack of matrices on one side of a product. Its lines are its rows on the left and its
/// columns on the right: what may have a scale and a zero point of its own.
pub(super) struct Side {
    values: Tensor,
    /// The axis that is summed over.
    inner_axis: usize,
    is_vector: bool,
}

impl Side {
    /// A tensor of rank 1 or more on the left, where a vector is a row.
    pub(super) fn left(tensor: &Tensor) -> Result<Side> {
        Side::new(tensor, [1, tensor.len()], 1)
    }

    /// A tensor of rank 1 or more on the right, where a vector is a column.
    pub(super) fn right(tensor: &Tensor) -> Result<Side> {
        Side::new(tensor, [tensor.len(), 1], 2)
    }

    fn new(tensor: &Tensor, as_matrix: [usize; 2], inner_from_end: usize) -> Result<Side> {
        let is_vector = tensor.rank() == 1;
        let values = if is_vector { tensor.reshape(as_matrix)? } else { tensor.clone() };
        Ok(Side { inner_axis: values.rank() - inner_from_end, values, is_vector })
    }

    fn batch(&self) -> &[usize] {
        &self.values.shape()[..self.values.rank() - 2]
    }

    fn inner(&self) -> usize {
        self.values.shape()[self.inner_axis]
    }

    fn lines(&self) -> usize {
        self.values.shape()[2 * self.values.rank() - 3 - self.inner_axis]
    }

    /// A scale or zero point as one value, or with a value for each line of each matrix.
    fn per_line(&self, call: &Call, index: usize, given: Tensor) -> Result<Tensor> {
        if given.len() == 1 {
            return Ok(given.reshape([])?);
        }
        let mut shape = Shape::from_slice(self.values.shape());
        shape[self.inner_axis] = 1;
        let is_column = given.rank() == 1 && self.inner_axis == shape.len() - 1;
        let shaped = if is_column { given.reshape([given.len(), 1])? } else { given.clone() };
        ensure!(
            args::broadcast_shape(shaped.shape(), &shape).is_ok_and(|both| both == shape),
            "{} has shape {:?}, expected one value or {shape:?}",
            call.name(index),
            given.shape()
        );
        View::broadcast(&shaped, &shape).to_tensor(call)
    }

    /// The optional input at `index`, [for each line](Self::per_line).
    pub(super) fn zero_points(&self, call: &Call, index: usize) -> Result<Tensor> {
        self.per_line(call, index, operand::zero_point(call, index, self.values.dtype())?)
    }

    /// The levels less their zero points, as `f32`.
    fn centred(&self, call: &Call, zero: &Tensor) -> Result<Tensor> {
        let memory = call.memory();
        let zero = zero.cast(DType::F32, memory)?;
        let zero = View::broadcast(&zero, self.values.shape()).to_tensor(call)?;
        let mut levels = memory.make_mut(self.values.cast(DType::F32, memory)?)?;
        let pairs = levels.as_mut_slice::<f32>()?.iter_mut().zip(zero.as_slice::<f32>()?);
        pairs.for_each(|(level, zero)| *level -= zero);
        Ok(levels.finish())
    }
}

/// Two stacks whose shapes can be multiplied.
struct Product {
    a: Side,
    b: Side,
    batch: Shape,
}

impl Product {
    fn new(a: &Tensor, b: &Tensor) -> Result<Product> {
        let shapes = || format!("cannot multiply shapes {:?} and {:?}", a.shape(), b.shape());
        ensure!(a.rank() > 0 && b.rank() > 0, "{}: one is a scalar", shapes());
        let (a, b) = (Side::left(a)?, Side::right(b)?);
        ensure!(a.inner() == b.inner(), "{}: the inner sizes differ", shapes());
        Ok(Product { batch: args::broadcast_shape(a.batch(), b.batch())?, a, b })
    }

    fn shape(&self) -> Shape {
        let kept = [&self.a, &self.b].into_iter().filter(|side| !side.is_vector);
        self.batch.iter().copied().chain(kept.map(Side::lines)).collect()
    }

    /// Each matrix of the result, with the positions of its two factors in their stacks.
    fn pairs<'a, T>(&self, out: &'a mut [T]) -> impl Iterator<Item = ([usize; 2], &'a mut [T])> {
        let strides =
            [&self.a, &self.b].map(|side| args::broadcast_strides(side.batch(), self.batch.len()));
        let len = self.a.lines().saturating_mul(self.b.lines()).max(1);
        out.chunks_mut(len).enumerate().map(move |(index, out)| {
            let offset = |strides: &Shape| matrix::batch_offset(index, &self.batch, strides);
            (strides.each_ref().map(offset), out)
        })
    }

    fn integer_sums(&self, call: &Call, a_zero: &Tensor, b_zero: &Tensor) -> Result<Tensor> {
        let (a, b) = (
            QuantizedInput::new(&self.a.values, a_zero)?,
            QuantizedInput::new(&self.b.values, b_zero)?,
        );
        let mut sums = call.memory().uninit(DType::I32, self.shape())?;
        let out = sums.as_mut_slice::<i32>()?;
        let (rows, inner, columns) = (self.a.lines(), self.a.inner(), self.b.lines());
        call.count_multiply_adds(out.len().saturating_mul(inner));
        let multiply = |left: QuantizedInput, right: usize, out: &mut [i32]| {
            let packed = operand::pack(
                call,
                call.memory(),
                b.part(right, columns, inner).matrix(inner, columns),
            )?;
            let weights = PackedRef::new(packed.as_slice()?, inner, columns);
            let rows = left.matrix(out.len() / columns, inner);
            int8::gemm(call.pool(), rows, weights, Output::Sums(out));
            Result::Ok(())
        };
        if !out.is_empty() && self.b.batch().iter().all(|size| *size == 1) {
            multiply(a, 0, out)?;
        } else {
            for ([left, right], out) in self.pairs(out) {
                multiply(a.part(left, rows, inner), right, out)?;
            }
        }
        Ok(sums.finish())
    }

    fn float_sums(&self, call: &Call, a_zero: &Tensor, b_zero: &Tensor) -> Result<Tensor> {
        let centred = [self.a.centred(call, a_zero)?, self.b.centred(call, b_zero)?];
        let [a, b] = centred.each_ref().map(|tensor| Matrices { tensor, transposed: false });
        Ok(matrix::multiply(call, a, b)?.reshape(self.shape())?)
    }
}

fn matmul_integer(call: &mut Call) -> Result<Tensor> {
    let product = Product::new(call.tensor(0)?, call.tensor(1)?)?;
    product.integer_sums(call, &product.a.zero_points(call, 2)?, &product.b.zero_points(call, 3)?)
}

fn qlinear_matmul(call: &mut Call) -> Result<Tensor> {
    let product = Product::new(call.tensor(0)?, call.tensor(3)?)?;
    let Product { a, b, .. } = &product;
    let (a_zero, b_zero) = (a.zero_points(call, 2)?, b.zero_points(call, 5)?);
    let a_scale = a.per_line(call, 1, operand::scale(call, 1)?)?;
    let b_scale = b.per_line(call, 4, operand::scale(call, 4)?)?;
    let (a_scale, b_scale) = (a_scale.as_slice::<f32>()?, b_scale.as_slice::<f32>()?);
    let y_scale = call.float(6)? as f32;
    let sums = if a.values.dtype().is_float() || b.values.dtype().is_float() {
        product.float_sums(call, &a_zero, &b_zero)?
    } else {
        product.integer_sums(call, &a_zero, &b_zero)?.cast(DType::F32, call.memory())?
    };
    let mut steps = call.memory().make_mut(sums)?;
    for ([left, right], out) in product.pairs(steps.as_mut_slice::<f32>()?) {
        let (a_scale, b_scale) =
            (of_matrix(a_scale, left, a.lines()), of_matrix(b_scale, right, b.lines()));
        for (row, a_scale) in out.chunks_mut(b.lines()).zip(a_scale.iter().cycle()) {
            for (sum, b_scale) in row.iter_mut().zip(b_scale.iter().cycle()) {
                *sum *= a_scale * b_scale / y_scale;
            }
        }
    }
    operand::round_to_levels(call, &steps.finish(), 7)
}
