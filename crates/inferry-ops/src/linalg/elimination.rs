//! What Gaussian elimination gives: determinants, inverses, solutions, LU and Cholesky factors.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};
use ndarray::arr2;

use super::batch::{
    Matrix, add_row, map_matrices, one_for_each, right_hand_columns, square_size, swap_rows,
    transposed,
};
use crate::error::ensure;
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Det(X) -> (Y)", one_for_each, |call| {
        square_size(call)?;
        map_matrices(call, [&[]], |[a]| {
            let lu = Lu::of(a);
            Ok([arr2(&[[lu.sign * lu.factors.diag().product()]])])
        })
    });
    ops.add(
        "LogDet(input) -> (sign, log_magnitude)",
        |site| [one_for_each(site), one_for_each(site)],
        log_det,
    );
    ops.add("MatrixInverse(input) -> (output) {adjoint: int = 0}", Site::like_input, |call| {
        let size = square_size(call)?;
        map_matrices(call, [&[size, size]], |[a]| {
            Ok([Lu::of(oriented(call, a)).solve(Matrix::eye(size))?])
        })
    });
    ops.add(
        "MatrixSolve(matrix, rhs) -> (output) {adjoint: int = 0}",
        Site::typed_like_input,
        |call| {
            let shape = [square_size(call)?, right_hand_columns(call)?];
            map_matrices(call, [&shape], |[a, b]| Ok([Lu::of(oriented(call, a)).solve(b)?]))
        },
    );
    // Only one triangle of the matrix is read.
    ops.add(
        "TriangularSolve(matrix, rhs) -> (output) {lower: int = 1, adjoint: int = 0}",
        Site::typed_like_input,
        |call| {
            let shape = [square_size(call)?, right_hand_columns(call)?];
            let is_lower = call.attr::<bool>("lower") != call.attr::<bool>("adjoint");
            let triangle = if is_lower { Triangle::Lower } else { Triangle::Upper };
            map_matrices(call, [&shape], |[a, b]| Ok([substitute(&oriented(call, a), triangle, b)]))
        },
    );
    ops.add(
        "Lu(input) -> (lu, permutation) {output_idx_type: type}",
        |site| [Site::like_input(site), Fact::partial(site.attr::<DType>("output_idx_type"), None)],
        factorise,
    );
    // Only the lower triangle is read. The factor of a matrix that is not positive definite is NaN.
    ops.add("Cholesky(input) -> (output)", Site::like_input, |call| {
        let size = square_size(call)?;
        map_matrices(call, [&[size, size]], |[a]| Ok([cholesky(&a)]))
    });
}

fn oriented(call: &Call, matrix: Matrix) -> Matrix {
    if call.attr("adjoint") { transposed(&matrix) } else { matrix }
}

fn log_det(call: &mut Call) -> Result<[Tensor; 2]> {
    square_size(call)?;
    map_matrices(call, [&[], &[]], |[a]| {
        let lu = Lu::of(a);
        let log: f64 = lu.factors.diag().iter().map(|pivot| libm::log(pivot.abs())).sum();
        let sign = lu.factors.diag().fold(lu.sign, |sign, pivot| sign * pivot.signum());
        Ok([if log.is_finite() { sign } else { 0.0 }, log].map(|number| arr2(&[[number]])))
    })
}

fn factorise(call: &mut Call) -> Result<[Tensor; 2]> {
    let size = square_size(call)?;
    // Row numbers pass through the input's type.
    let dtype = call.tensor(0)?.dtype();
    ensure!(dtype.bits() >= 32, "the input must hold float32 or float64, found {dtype}");
    let [factors, order] = map_matrices(call, [&[size, size], &[size]], |[a]| {
        let lu = Lu::of(a);
        lu.expect_invertible()?;
        Ok([lu.factors, Matrix::from_shape_fn([1, size], |(_, row)| lu.order[row] as f64)])
    })?;
    Ok([factors, order.cast(call.attr("output_idx_type"), call.memory())?])
}

/// A matrix, with its rows in another order, as a lower triangle times an upper one.
struct Lu {
    /// Both triangles. The lower one's diagonal is all ones, and is not stored.
    factors: Matrix,
    order: Vec<usize>,
    /// -1 after an odd number of swaps.
    sign: f64,
}

impl Lu {
    /// Each step takes the first of the largest pivots in its column.
    fn of(mut factors: Matrix) -> Lu {
        let size = factors.nrows();
        let (mut order, mut sign): (Vec<usize>, f64) = ((0..size).collect(), 1.0);
        for step in 0..size {
            let magnitude = |row: &usize| factors[[*row, step]].abs();
            let best = (step..size).rev().max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)));
            if let Some(best) = best.filter(|best| *best != step) {
                swap_rows(&mut factors, step, best);
                order.swap(step, best);
                sign = -sign;
            }
            let pivot = factors[[step, step]];
            for row in (step + 1..size).filter(|_| pivot != 0.0) {
                let factor = factors[[row, step]] / pivot;
                factors[[row, step]] = factor;
                add_row(&mut factors, step, -factor, row, step + 1..);
            }
        }
        Lu { factors, order, sign }
    }

    fn expect_invertible(&self) -> Result<()> {
        ensure!(
            self.factors.diag().iter().all(|&pivot| pivot != 0.0),
            "the matrix is not invertible"
        );
        Ok(())
    }

    fn solve(&self, rhs: Matrix) -> Result<Matrix> {
        self.expect_invertible()?;
        let permuted =
            Matrix::from_shape_fn(rhs.dim(), |(row, column)| rhs[[self.order[row], column]]);
        let halfway = substitute(&self.factors, Triangle::UnitLower, permuted);
        Ok(substitute(&self.factors, Triangle::Upper, halfway))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Triangle {
    Upper,
    Lower,
    /// With ones on the diagonal.
    UnitLower,
}

/// Solves a triangular system, a row at a time.
fn substitute(matrix: &Matrix, triangle: Triangle, mut rhs: Matrix) -> Matrix {
    let size = matrix.nrows();
    for step in 0..size {
        let (row, solved) = match triangle {
            Triangle::Upper => (size - 1 - step, size - step..size),
            _ => (step, 0..step),
        };
        solved.for_each(|other| add_row(&mut rhs, other, -matrix[[row, other]], row, 0..));
        if triangle != Triangle::UnitLower {
            rhs.row_mut(row).mapv_inplace(|x| x / matrix[[row, row]]);
        }
    }
    rhs
}

fn cholesky(matrix: &Matrix) -> Matrix {
    let mut lower = Matrix::zeros(matrix.dim());
    for row in 0..matrix.nrows() {
        for column in 0..=row {
            let rest = matrix[[row, column]] - lower.row(row).dot(&lower.row(column));
            if column == row && rest <= 0.0 {
                return Matrix::from_shape_fn(
                    matrix.dim(),
                    |(i, j)| if j <= i { f64::NAN } else { 0.0 },
                );
            }
            lower[[row, column]] =
                if column == row { rest.sqrt() } else { rest / lower[[column, column]] };
        }
    }
    lower
}
