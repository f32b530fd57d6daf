//! Runs a function of float64 matrices over the leading axes of an op's inputs.

use std::ops::RangeFrom;

use inferry_ir::Fact;
use inferry_tensor::{DType, Shape, Tensor, element_count};
use ndarray::{Array2, ArrayView2, s};

use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::numeric::{Types, convert};
use crate::{Call, Result, Site, args};

/// A row-major matrix.
pub(super) type Matrix = Array2<f64>;

pub(super) fn transposed(matrix: &Matrix) -> Matrix {
    matrix.t().as_standard_layout().into_owned()
}

/// The rows and columns of an input's matrices.
pub(super) fn size(call: &Call, index: usize) -> Result<[usize; 2]> {
    let shape = call.tensor(index)?.shape();
    let size = shape.last_chunk().copied();
    size.ok_or_else(|| invalid!("{} must hold matrices, found shape {shape:?}", call.name(index)))
}

/// The rows of the first input's matrices, which must be square.
pub(super) fn square_size(call: &Call) -> Result<usize> {
    let [rows, columns] = size(call, 0)?;
    ensure!(
        rows == columns,
        "the input must hold square matrices, found {:?}",
        call.tensor(0)?.shape()
    );
    Ok(rows)
}

/// The columns of the right-hand sides in the second input, which must have the first one's rows.
pub(super) fn right_hand_columns(call: &Call) -> Result<usize> {
    let ([rows, _], [own, columns]) = (size(call, 0)?, size(call, 1)?);
    ensure!(rows == own, "the matrix has {rows} rows, but the right-hand side has {own}");
    Ok(columns)
}

/// The shape rule of an op that gives a number for each matrix.
pub(super) fn one_for_each(site: &Site) -> Fact {
    site.shaped(site.shape(0).and_then(|dims| Some(dims.split_last_chunk::<2>()?.0.to_vec())))
}

/// Calls `f` with a matrix of each of the first `N` inputs, whose leading axes broadcast. Each of
/// its results has the elements of one of `shapes`.
pub(super) fn map_matrices<const N: usize, const M: usize>(
    call: &Call,
    shapes: [&[usize]; M],
    f: impl Fn([Matrix; N]) -> Result<[Matrix; M]>,
) -> Result<[Tensor; M]> {
    let (dtype, memory) = (Types::Floats.check(call, 0)?, call.memory());
    let mut batch = Shape::new();
    for index in 0..N {
        let (tensor, _) = (call.tensor(index)?, size(call, index)?);
        tensor.expect(dtype)?;
        batch = args::broadcast_shape(&batch, &tensor.shape()[..tensor.rank() - 2])?;
    }
    let mut inputs = Vec::new();
    for index in 0..N {
        let (wide, size) = (call.tensor(index)?.cast(DType::F64, memory)?, size(call, index)?);
        inputs.push((View::broadcast(&wide, &[&batch[..], &size].concat()).to_tensor(call)?, size));
    }
    let allocate = |shape: &&[usize]| Ok(memory.zeroed(DType::F64, [&batch[..], shape].concat())?);
    let mut outputs = shapes.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let count =
        if shapes.iter().all(|shape| shape.contains(&0)) { 0 } else { element_count(&batch)? };
    let elements = inputs.iter().map(|(tensor, size)| Ok((tensor.as_slice::<f64>()?, *size)));
    let elements = elements.collect::<Result<Vec<_>>>()?;
    for at in 0..count {
        let results = f(std::array::from_fn(|index| {
            let (all, size @ [rows, columns]) = elements[index];
            let own = &all[at * rows * columns..][..rows * columns];
            ArrayView2::from_shape(size, own).expect("the slice has this size").to_owned()
        }))?;
        for (result, out) in results.iter().zip(&mut outputs) {
            let out = &mut out.as_mut_slice::<f64>()?[at * result.len()..];
            out.iter_mut().zip(result).for_each(|(out, value)| *out = *value);
        }
    }
    let narrowed = outputs.into_iter().map(|out| convert(call, out.finish(), dtype));
    Ok(narrowed.collect::<Result<Vec<_>>>()?.try_into().expect("there is one for each shape"))
}

/// Adds `factor` times the row `from` to the row `to`.
pub(super) fn add_row(
    matrix: &mut Matrix,
    from: usize,
    factor: f64,
    to: usize,
    columns: RangeFrom<usize>,
) {
    let (from, mut to) = matrix.multi_slice_mut((s![from, columns.clone()], s![to, columns]));
    to.scaled_add(factor, &from);
}

pub(super) fn swap_rows(matrix: &mut Matrix, a: usize, b: usize) {
    (0..matrix.ncols()).for_each(|column| matrix.swap([a, column], [b, column]));
}

/// The largest magnitude, or 1 if that is 0 or not finite. Dividing by it keeps squares in range.
pub(super) fn scale_of(matrix: &Matrix) -> f64 {
    let largest = matrix.fold(0f64, |most, x| most.max(x.abs()));
    if largest > 0.0 && largest.is_finite() { largest } else { 1.0 }
}
