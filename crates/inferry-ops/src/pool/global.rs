//! GlobalAveragePool, GlobalMaxPool and GlobalLpPool.

use inferry_ir::{Dim, Fact};
use inferry_kernels::{Binary, Reduction};
use inferry_tensor::{DType, Tensor};

use crate::channels::Channels;
use crate::error::ensure;
use crate::numeric::{self, Number, Types};
use crate::reduce::Reducer;
use crate::{Call, Layout, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add("GlobalAveragePool(X) -> (Y) {channels_last: int = 0}", infer, |call| eval(call, mean))
        .layout(|_| Layout::Follows)
        .row_wise(&["X"]);
    ops.add("GlobalMaxPool(X) -> (Y) {channels_last: int = 0}", infer, |call| eval(call, max))
        .layout(|_| Layout::Follows)
        .row_wise(&["X"]);
    ops.add("GlobalLpPool(X) -> (Y) {p: int = 2, channels_last: int = 0}", infer, |call| {
        eval(call, norm)
    })
    .layout(|_| Layout::Follows)
    .row_wise(&["X"]);
}

fn infer(site: &Site) -> Fact {
    let layout = Channels::of(site.attrs());
    let axes = site.shape(0).and_then(|dims| layout.split(dims));
    site.shaped(
        axes.map(|x| layout.join(x.batch, x.spatial.iter().map(|_| Dim::from(1)), x.channels)),
    )
}

fn eval(call: &mut Call, summary: fn(&Call, &Reducer, Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let x = numeric::take_as(call, 0, numeric::widened(dtype))?;
    ensure!(x.rank() >= 2, "expected a batch and channels, found shape {:?}", x.shape());
    let channels = Channels::of(call.attrs()).axis(x.rank());
    let reducer = Reducer::new(call, (0..x.rank()).map(|axis| axis != 0 && axis != channels));
    numeric::convert(call, summary(call, &reducer, x)?, dtype)
}

fn mean(call: &Call, reducer: &Reducer, x: Tensor) -> Result<Tensor> {
    let (sums, count) = (reducer.sum(&x)?, reducer.count(x.shape()));
    match x.dtype() {
        DType::F32 => numeric::zip_kernel(call, Binary::Div, sums, Tensor::scalar(count as f32)),
        _ => numeric::map(call, sums, |sum: f64| sum / count as f64),
    }
}

fn max(_: &Call, reducer: &Reducer, x: Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::F32 => reducer.kernel(&x, Reduction::Max, f32::NEG_INFINITY),
        _ => reducer.fold(&x, f64::NEG_INFINITY, f64::max_of),
    }
}

fn norm(call: &Call, reducer: &Reducer, x: Tensor) -> Result<Tensor> {
    let (p, x) = (super::norm_order(call.attrs())?, numeric::convert(call, x, DType::F64)?);
    let sums = reducer.sum(&numeric::map(call, x, |x: f64| x.abs().powf(p))?)?;
    numeric::map(call, sums, |sum: f64| sum.powf(p.recip()))
}
