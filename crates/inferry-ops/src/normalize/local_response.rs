//! LRN: each element over a power of the squares in the channels around it.

use inferry_tensor::{DType, Tensor, ToSize};

use crate::channels::Channels;
use crate::error::{ensure, invalid};
use crate::numeric::{self, Types};
use crate::{Attributes, Call, Layout, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    // With `size` channels, `alpha` scales the mean of their squares. With `radius` channels to
    // each side instead, it scales the sum.
    ops.add(
        "LRN(X) -> (Y) {size: int?, radius: int?, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1,
         channels_last: int = 0}",
        Site::like_input,
        eval,
    ).layout(|_| Layout::Follows).row_wise(&["X"]);
}

/// How many channels count before and after an element's own, and what divides `alpha`.
fn neighbourhood(attrs: Attributes) -> Result<(usize, usize, f64)> {
    match (attrs.get::<Option<i64>>("size"), attrs.get::<Option<i64>>("radius")) {
        (Some(size @ 1..), None) => Ok(((size.to_size() - 1) / 2, size.to_size() / 2, size as f64)),
        (None, Some(radius @ 0..)) => Ok((radius.to_size(), radius.to_size(), 1.0)),
        _ => Err(invalid!("expected either a \"size\" of 1 or more or a \"radius\" of 0 or more")),
    }
}

fn eval(call: &mut Call) -> Result<Tensor> {
    /// Enough powers to repay waking a thread.
    const CHUNK: usize = 1 << 11;
    let dtype = Types::Floats.check(call, 0)?;
    let (before, after, divisor) = neighbourhood(call.attrs())?;
    let [alpha, beta, bias] =
        ["alpha", "beta", "bias"].map(|name| f64::from(call.attr::<f32>(name)));
    let x = numeric::take_as(call, 0, DType::F64)?;
    ensure!(x.rank() >= 2, "expected a batch and channels, found shape {:?}", x.shape());
    let (_, channels, inner) =
        args::around_axis(x.shape(), Channels::of(call.attrs()).axis(x.rank()));
    let values = x.as_slice::<f64>()?;
    let normalized = |at: usize| {
        let channel = at / inner % channels;
        let (first, last) =
            (at - before.min(channel) * inner, at + after.min(channels - 1 - channel) * inner);
        let squares: f64 = values[first..=last].iter().step_by(inner).map(|x| x * x).sum();
        values[at] / (bias + alpha / divisor * squares).powf(beta)
    };
    let y = call.memory().build(x.shape(), |out: &mut [f64]| {
        call.pool().for_each_chunk(out, CHUNK, |offset, out| {
            out.iter_mut().zip(offset..).for_each(|(out, at)| *out = normalized(at));
        });
    })?;
    numeric::convert(call, y, dtype)
}
