//! Hardmax, which marks the first largest element along an axis.

use inferry_tensor::{DType, Tensor};

use crate::numeric::{self, Types};
use crate::{Call, Registry, Result, Site, args, slicing};

pub(super) fn register(ops: &mut Registry) {
    ops.add("Hardmax(input) -> (output) {axis: int = -1}", Site::like_input, eval)
        .sliced_by(slicing::outside_axis);
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let x = numeric::take_as(call, 0, DType::F64)?;
    let (_, size, inner) = args::around_axis(x.shape(), args::axis(call.attr("axis"), x.rank())?);
    let mut y = call.memory().make_mut(x)?;
    let beats = |value: f64, best: f64| value > best || (value.is_nan() && !best.is_nan());
    for block in y.as_mut_slice::<f64>()?.chunks_exact_mut((size * inner).max(1)) {
        for first in 0..inner {
            let lane = (first..block.len()).step_by(inner);
            let best = lane.clone().reduce(|a, b| if beats(block[b], block[a]) { b } else { a });
            lane.for_each(|at| block[at] = f64::from(Some(at) == best));
        }
    }
    numeric::convert(call, y.finish(), dtype)
}
