//! CDist: the distance from each row of one matrix to each row of another.

use inferry_ir::Fact;
use inferry_tensor::Tensor;

use crate::error::invalid;
use crate::numeric::{self, Number, Types, with_float};
use crate::{Call, Registry, Result, Site};

/// Separate sums, so that the compiler can keep them in vector registers.
const LANES: usize = 8;

/// Enough subtractions to repay waking a thread.
const TASK: usize = 1 << 16;

pub(super) fn register(ops: &mut Registry) {
    ops.add(r#"CDist(A, B) -> (C) {metric: string = "sqeuclidean"}"#, infer, eval).row_wise(&["A"]);
}

fn infer(site: &Site) -> Fact {
    site.shaped(Some(vec![site.dim(0, 0), site.dim(1, 0)]))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let takes_root =
        call.attrs().choice("metric", &[("euclidean", true), ("sqeuclidean", false)])?;
    let dtype = Types::Floats.check_all(call)?;
    let wide = numeric::widened(dtype);
    let (a, b) = (numeric::take_as(call, 0, wide)?, numeric::take_as(call, 1, wide)?);
    let distances = with_float!(wide, T => {
        let squares = squared_distances::<T>(call, &a, &b)?;
        if takes_root { numeric::map(call, squares, T::sqrt) } else { Ok(squares) }
    })?;
    numeric::convert(call, distances, dtype)
}

fn squared_distances<T: Number>(call: &Call, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (rows, columns, width) = match (a.shape(), b.shape()) {
        (&[rows, width], &[columns, other]) if width == other => (rows, columns, width),
        (a, b) => return Err(invalid!("expected matrices of one width, found {a:?} and {b:?}")),
    };
    let (a, b) = (a.as_slice::<T>()?, b.as_slice::<T>()?);
    call.count_multiply_adds(a.len().saturating_mul(columns));
    let rows_per_task = TASK.div_ceil(b.len().max(1));
    Ok(call.memory().build([rows, columns], |out: &mut [T]| {
        call.pool().for_each_chunk(out, rows_per_task * columns.max(1), |start, out| {
            for (out, row) in out.chunks_mut(columns).zip(start / columns..) {
                let point = &a[row * width..][..width];
                for (column, out) in out.iter_mut().enumerate() {
                    *out = squared_distance(point, &b[column * width..][..width]);
                }
            }
        });
    })?)
}

/// Subtracts first. Expanding the square into a matrix product would cancel the digits of the
/// distances that matter most, those between near neighbours.
fn squared_distance<T: Number>(a: &[T], b: &[T]) -> T {
    let square = |a: &T, b: &T| a.subtract(*b).multiply(a.subtract(*b));
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [T::ZERO; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane].add(square(&a[lane], &b[lane])));
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| square(a, b));
    sums.into_iter().chain(rest).fold(T::ZERO, Number::add)
}
