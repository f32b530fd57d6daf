//! LogCumSumExp.

use inferry_tensor::{DType, Tensor};

use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("LogCumSumExp(X) -> (Y) {axis: int = 0}", Site::like_input, eval);
}

/// `ln(exp(a) + exp(b))`, without overflow.
fn log_add_exp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let x = numeric::take_as(call, 0, DType::F64)?;
    let (_, size, inner) = args::around_axis(x.shape(), args::axis(call.attr("axis"), x.rank())?);
    let mut y = call.memory().make_mut(x)?;
    for block in y.as_mut_slice::<f64>()?.chunks_exact_mut((size * inner).max(1)) {
        for at in inner..block.len() {
            block[at] = log_add_exp(block[at - inner], block[at]);
        }
    }
    numeric::convert(call, y.finish(), dtype)
}
