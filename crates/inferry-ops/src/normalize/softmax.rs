//! Softmax and LogSoftmax.

use inferry_kernels::{Softmax, softmax, softmax_in_place};
use inferry_tensor::{DType, Tensor};

use crate::layout::View;
use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    for (name, kind) in [("Softmax", Softmax::Plain), ("LogSoftmax", Softmax::Log)] {
        let signature = format!("{name}(input) -> (output) {{axis: int = -1}}");
        ops.add(&signature, Site::like_input, move |call| eval(call, kind))
            .sliced_by(slicing::outside_axis);
    }
}

fn eval(call: &mut Call, kind: Softmax) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    let (outer, len, inner) =
        args::around_axis(x.shape(), args::axis(call.attr("axis"), x.rank())?);
    let y = if x.is_empty() {
        x
    } else if inner == 1 {
        over_rows(call, kind, x, len)?
    } else {
        let rows = over_rows(call, kind, transposed(call, &x, [outer, len, inner])?, len)?;
        transposed(call, &rows, [outer, inner, len])?.reshape(x.shape())?
    };
    numeric::convert(call, y, dtype)
}

/// Transposes each matrix of a stack.
fn transposed(call: &Call, x: &Tensor, stack: [usize; 3]) -> Result<Tensor> {
    View::of(&x.reshape(stack)?).permuted(&[0, 2, 1]).to_tensor(call)
}

fn over_rows(call: &Call, kind: Softmax, x: Tensor, len: usize) -> Result<Tensor> {
    if x.dtype() == DType::F32 {
        return numeric::rewrite(
            call,
            x,
            |values| softmax_in_place(call.pool(), kind, values, len),
            |x, out| softmax(call.pool(), kind, x, len, out),
        );
    }
    let mut out = call.memory().make_mut(x)?;
    for row in out.as_mut_slice::<f64>()?.chunks_exact_mut(len) {
        let max = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        // The ones of the largest values would swallow a tiny sum of the rest.
        let rest = || row.iter().map(|x| x - max).filter(|shifted| *shifted != 0.0);
        let excess = (len - rest().count()) as f64 - 1.0 + rest().map(f64::exp).sum::<f64>();
        match kind {
            Softmax::Plain => row.iter_mut().for_each(|x| *x = (*x - max).exp() / (1.0 + excess)),
            Softmax::Log => row.iter_mut().for_each(|x| *x = *x - max - excess.ln_1p()),
        }
    }
    Ok(out.finish())
}
