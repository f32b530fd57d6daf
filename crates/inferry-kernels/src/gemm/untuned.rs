//! Products through `matrixmultiply`: `f64`, and `f32` on CPUs that have no tile.

use super::block::{Region, Rhs, blocks};
use super::compact::decode;
use super::pack::PANEL;
use super::{MatRef, check_sizes};
use crate::scratch::with_scratch;
use crate::simd::Level;

/// Writes `a * b` into the row-major `out`, on the calling thread.
///
/// # Panics
/// If the sizes of `a`, `b` and `out` disagree.
pub fn gemm_f64(a: MatRef<'_, f64>, b: MatRef<'_, f64>, out: &mut [f64]) {
    let (m, k, n) = (a.rows(), a.cols(), b.cols());
    check_sizes((m, k), (b.rows(), n), out.len());
    if out.is_empty() {
        return;
    }
    let ((a, ar, ac), (b, br, bc)) = (raw_parts(a), raw_parts(b));
    let (out, out_stride) = (out.as_mut_ptr(), n as isize);
    // SAFETY: a `MatRef` is in bounds, and `out` holds `m * n` values.
    unsafe { matrixmultiply::dgemm(m, k, n, 1.0, a, ar, ac, b, br, bc, 0.0, out, out_stride, 1) };
}

/// # Safety
/// As for [`Region::compute`], and the sizes must agree.
pub(super) unsafe fn compute(level: Level, region: &Region<'_>) {
    let Region { a, b, ref cols, epilogue, out, out_stride } = *region;
    let (m, (k, n)) = (a.rows(), b.shape());
    let multiply = |b: MatRef<'_, f32>, first_col| {
        let (width, (a, ar, ac), (b, br, bc)) = (b.cols(), raw_parts(a), raw_parts(b));
        let (out, stride) = (out.wrapping_add(first_col), out_stride as isize);
        // SAFETY: a `MatRef` is in bounds, and the caller owns these columns of the output.
        unsafe {
            matrixmultiply::sgemm(m, k, width, 1.0, a, ar, ac, b, br, bc, 0.0, out, stride, 1)
        };
    };
    match b {
        Rhs::Plain(b) => multiply(b.slice(0..k, cols.clone()), cols.start),
        Rhs::Compact(b) => with_scratch(k * PANEL, |scratch| {
            for panel in blocks(cols.clone(), PANEL) {
                let values = decode(level, b, &(0..k), &panel, scratch).tail(0, 0);
                multiply(MatRef::strided(values, k, panel.len(), PANEL, 1), panel.start);
            }
        }),
        Rhs::Packed(b) => {
            for panel in blocks(cols.clone(), PANEL) {
                let values = b.tail(0, panel.start);
                multiply(MatRef::strided(values, k, panel.len(), PANEL, 1), panel.start);
            }
        }
    }
    for row in 0..m {
        // SAFETY: the caller owns these columns of each row.
        let sums = unsafe {
            std::slice::from_raw_parts_mut(out.add(row * out_stride + cols.start), cols.len())
        };
        sums.iter_mut().for_each(|sum| *sum *= epilogue.alpha);
        let residual = epilogue.residual.map(|values| &values[row * n..]);
        for terms in [epilogue.bias, residual].into_iter().flatten() {
            sums.iter_mut().zip(&terms[cols.start..]).for_each(|(sum, term)| *sum += term);
        }
        if let Some(activation) = epilogue.activation {
            activation.apply_slice(level, sums);
        }
    }
}

fn raw_parts<T>(matrix: MatRef<'_, T>) -> (*const T, isize, isize) {
    (matrix.as_ptr(), matrix.row_stride() as isize, matrix.col_stride() as isize)
}
