//! The QR factorisation, by Householder's reflections.

use ndarray::{Array1, s};

use super::batch::{Matrix, map_matrices, scale_of, size};
use crate::{Registry, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        "Qr(input) -> (q, r) {full_matrices: int = 0}",
        |site| [Site::typed_like_input(site), Site::typed_like_input(site)],
        |call| {
            let [rows, columns] = size(call, 0)?;
            let kept = if call.attr("full_matrices") { rows } else { rows.min(columns) };
            map_matrices(call, [&[rows, kept], &[kept, columns]], |[a]| Ok(qr(a, kept)))
        },
    );
}

/// The first `kept` columns of Q and rows of R, with the signs that LAPACK gives them.
pub(super) fn qr(matrix: Matrix, kept: usize) -> [Matrix; 2] {
    let ((rows, columns), scale) = (matrix.dim(), scale_of(&matrix));
    let (mut r, mut normals) = (matrix / scale, Vec::new());
    for step in 0..rows.min(columns) {
        let mut normal = r.slice(s![step.., step]).to_owned();
        if normal.iter().skip(1).all(|&x| x == 0.0) {
            continue;
        }
        // Moving away from the first element avoids cancellation.
        normal[0] += if normal[0] >= 0.0 { length(&normal) } else { -length(&normal) };
        normal /= length(&normal);
        reflect(&mut r, step, &normal);
        r.slice_mut(s![step + 1.., step]).fill(0.0);
        normals.push((step, normal));
    }
    let mut q = Matrix::from_shape_fn([rows, kept], |(row, column)| f64::from(row == column));
    normals.iter().rev().for_each(|(step, normal)| reflect(&mut q, *step, normal));
    [q, &r.slice(s![..kept, ..]) * scale]
}

fn length(vector: &Array1<f64>) -> f64 {
    vector.fold(0.0, |length, x| libm::hypot(length, *x))
}

/// Mirrors the columns of the corner from `step` on in the plane with this unit normal.
fn reflect(matrix: &mut Matrix, step: usize, normal: &Array1<f64>) {
    let mut corner = matrix.slice_mut(s![step.., step..]);
    let mut heights = Array1::zeros(corner.ncols());
    corner
        .rows()
        .into_iter()
        .zip(normal)
        .for_each(|(row, &weight)| heights.scaled_add(weight, &row));
    for (mut row, &weight) in corner.rows_mut().into_iter().zip(normal) {
        row.scaled_add(-2.0 * weight, &heights);
    }
}
