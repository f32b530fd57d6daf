//! Det.

use inferry_ir::Fact;
use inferry_tensor::{DType, Tensor};

use crate::error::invalid;
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Det(X) -> (Y)", infer, eval);
}

fn infer(site: &Site) -> Fact {
    site.shaped(site.shape(0).and_then(|dims| Some(dims.split_last_chunk::<2>()?.0.to_vec())))
}

/// Gaussian elimination with partial pivoting, which writes over the matrix.
fn determinant(matrix: &mut [f64], size: usize) -> f64 {
    let mut product = 1.0;
    for step in 0..size {
        let magnitude = |row: &usize| matrix[row * size + step].abs();
        let best = (step..size).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b)));
        let (pivot, below) = matrix[step * size..].split_at_mut(size);
        if let Some(best) = best.filter(|best| *best != step) {
            pivot.swap_with_slice(&mut below[(best - step - 1) * size..][..size]);
            product = -product;
        }
        product *= pivot[step];
        if pivot[step] == 0.0 {
            continue;
        }
        for row in below.chunks_exact_mut(size) {
            let factor = row[step] / pivot[step];
            row.iter_mut().zip(&*pivot).skip(step).for_each(|(x, p)| *x -= factor * p);
        }
    }
    product
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let x = numeric::take_as(call, 0, DType::F64)?;
    let (batch, size) = match x.shape() {
        [batch @ .., rows, columns] if rows == columns => (batch.to_vec(), *rows),
        shape => return Err(invalid!("the input must hold square matrices, found {shape:?}")),
    };
    let mut scratch = call.memory().make_mut(x)?;
    let matrices = scratch.as_mut_slice::<f64>()?;
    let y = call.memory().build(batch, |out: &mut [f64]| {
        for (at, out) in out.iter_mut().enumerate() {
            *out = determinant(&mut matrices[at * size * size..][..size * size], size);
        }
    })?;
    numeric::convert(call, y, dtype)
}
