//! Singular values, the eigenvalues of symmetric matrices, and least squares, by Jacobi's rotations.
//!
//! The sign of a vector is arbitrary, and may differ from another library's.

use inferry_tensor::Tensor;
use ndarray::{Array1, Axis, Zip, s};

use super::batch::{
    Matrix, map_matrices, right_hand_columns, scale_of, size, square_size, transposed,
};
use super::orthogonal::qr;
use crate::{Call, Registry, Result, Site};

/// Rotations converge quadratically, so finite matrices need about ten.
const MOST_SWEEPS: usize = 60;

pub(super) fn register(ops: &mut Registry) {
    // Vectors that are not asked for are empty.
    ops.add(
        "Svd(input) -> (s, u, v) {compute_uv: int = 1, full_matrices: int = 0}",
        |site| [(); 3].map(|()| Site::typed_like_input(site)),
        svd,
    );
    // Only the lower triangle is read.
    ops.add(
        "SymmetricEigen(input) -> (values, vectors) {compute_v: int = 1}",
        |site| [(); 2].map(|()| Site::typed_like_input(site)),
        |call| {
            let size = square_size(call)?;
            let [values, vectors] =
                map_matrices(call, [&[size], &[size, size]], |[a]| Ok(eigen(&a)))?;
            Ok([values, if call.attr("compute_v") { vectors } else { vectors.part(0, [0])? }])
        },
    );
    // The shortest of the best solutions. The regulariser applies only with `fast`.
    ops.add(
        "LeastSquares(matrix, rhs, l2_regularizer) -> (output) {fast: int = 1}",
        Site::typed_like_input,
        least_squares,
    );
}

fn svd(call: &mut Call) -> Result<[Tensor; 3]> {
    let ([rows, columns], is_full) = (size(call, 0)?, call.attr::<bool>("full_matrices"));
    let count = rows.min(columns);
    let width = |len: usize| if is_full { len } else { count };
    let shapes: [&[usize]; 3] = [&[count], &[rows, width(rows)], &[columns, width(columns)]];
    let [values, u, v] = map_matrices(call, shapes, |[a]| Ok(singular(&a, is_full)))?;
    Ok(if call.attr("compute_uv") {
        [values, u, v]
    } else {
        [values, u.part(0, [0])?, v.part(0, [0])?]
    })
}

fn least_squares(call: &mut Call) -> Result<[Tensor; 1]> {
    let ([rows, columns], sides) = (size(call, 0)?, right_hand_columns(call)?);
    let ridge = if call.attr("fast") { call.float(2)? } else { 0.0 };
    let epsilon =
        if call.tensor(0)?.dtype().bits() == 64 { f64::EPSILON } else { f32::EPSILON.into() };
    map_matrices(call, [&[columns, sides]], |[a, b]| {
        let [values, u, v] = singular(&a, false);
        // Smaller singular values are the input's rounding errors.
        let least = values.first().map_or(0.0, |most| most * epsilon * rows.min(columns) as f64);
        let gain = |&value: &f64| {
            if value <= least && ridge == 0.0 { 0.0 } else { 1.0 / (value + ridge / value) }
        };
        let product = |a: &Matrix, b: &Matrix| {
            Matrix::from_shape_fn([a.nrows(), b.ncols()], |(i, j)| a.row(i).dot(&b.column(j)))
        };
        Ok([product(&(v * values.map(gain)), &product(&transposed(&u), &b))])
    })
}

/// The singular values as a row, from the largest, and the left and right vectors as columns.
fn singular(matrix: &Matrix, is_full: bool) -> [Matrix; 3] {
    let (rows, columns) = matrix.dim();
    if rows < columns {
        let [values, u, v] = singular(&transposed(matrix), is_full);
        return [values, v, u];
    }
    // Columns are rotated until they are orthogonal. They are held as rows, which are contiguous.
    let scale = scale_of(matrix);
    let (mut left, mut right) = (transposed(matrix) / scale, Matrix::eye(columns));
    sweep(columns, |p, q| {
        let [a, b, shared] = [(p, p), (q, q), (p, q)].map(|(i, j)| left.row(i).dot(&left.row(j)));
        let Some(angle) = angle(a, b, shared) else { return false };
        rotate(&mut left, Axis(0), [p, q], angle);
        rotate(&mut right, Axis(0), [p, q], angle);
        true
    });
    let lengths = left.map_axis(Axis(1), |row| row.dot(&row).sqrt());
    let order = ascending(&-&lengths);
    // QR normalises the columns, and finds orthogonal ones for those that are zero or lacking.
    let [mut u, r] =
        qr(transposed(&left.select(Axis(0), &order)), if is_full { rows } else { columns });
    for (mut column, &sign) in u.columns_mut().into_iter().zip(r.diag()) {
        column *= sign.signum();
    }
    let values = lengths.select(Axis(0), &order).insert_axis(Axis(0)) * scale;
    [values, u, transposed(&right.select(Axis(0), &order))]
}

/// The eigenvalues as a row, from the least, and their vectors as columns.
fn eigen(lower: &Matrix) -> [Matrix; 2] {
    let mut matrix = Matrix::from_shape_fn(lower.dim(), |(i, j)| lower[[i.max(j), i.min(j)]]);
    let (scale, mut vectors) = (scale_of(&matrix), Matrix::eye(lower.nrows()));
    if matrix.iter().any(|x| !x.is_finite()) {
        return [Matrix::from_elem([1, lower.nrows()], f64::NAN), vectors * f64::NAN];
    }
    matrix /= scale;
    sweep(lower.nrows(), |p, q| {
        let Some(angle) = angle(matrix[[p, p]], matrix[[q, q]], matrix[[p, q]]) else {
            return false;
        };
        rotate(&mut matrix, Axis(0), [p, q], angle);
        rotate(&mut matrix, Axis(1), [p, q], angle);
        rotate(&mut vectors, Axis(0), [p, q], angle);
        (matrix[[p, q]], matrix[[q, p]]) = (0.0, 0.0);
        true
    });
    let values = matrix.diag().to_owned() * scale;
    let order = ascending(&values);
    [
        values.select(Axis(0), &order).insert_axis(Axis(0)),
        transposed(&vectors.select(Axis(0), &order)),
    ]
}

fn ascending(values: &Array1<f64>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// Visits all pairs again and again, until `visit` changes none.
fn sweep(size: usize, mut visit: impl FnMut(usize, usize) -> bool) {
    for _ in 0..MOST_SWEEPS {
        let pairs = (0..size).flat_map(|p| (p + 1..size).map(move |q| (p, q)));
        if pairs.filter(|&(p, q)| visit(p, q)).count() == 0 {
            break;
        }
    }
}

/// The cosine and sine that make `[[a, shared], [shared, b]]` diagonal, unless it is so already.
fn angle(a: f64, b: f64, shared: f64) -> Option<(f64, f64)> {
    (shared.abs() > f64::EPSILON * a.abs().sqrt() * b.abs().sqrt()).then(|| {
        let cotangent = (b - a) / (2.0 * shared);
        let tangent = cotangent.signum() / (cotangent.abs() + libm::hypot(1.0, cotangent));
        let cosine = 1.0 / libm::hypot(1.0, tangent);
        (cosine, tangent * cosine)
    })
}

fn rotate(matrix: &mut Matrix, axis: Axis, [p, q]: [usize; 2], (cosine, sine): (f64, f64)) {
    let mut view =
        if axis == Axis(0) { matrix.view_mut() } else { matrix.view_mut().reversed_axes() };
    let (first, second) = view.multi_slice_mut((s![p, ..], s![q, ..]));
    Zip::from(first)
        .and(second)
        .for_each(|x, y| (*x, *y) = (cosine * *x - sine * *y, sine * *x + cosine * *y));
}
