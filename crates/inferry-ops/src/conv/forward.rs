//! Conv.

use inferry_ir::{Dim, Fact};
use inferry_tensor::Tensor;

use super::filters::{self, Filters};
use crate::channels::Channels;
use crate::numeric::{self, Types};
use crate::sliding::{ATTRIBUTES, Sliding};
use crate::{Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add(
        &format!("Conv(X, W, B?) -> (Y) {{group: int = 1, kernel_shape: ints?, {ATTRIBUTES}}}"),
        infer,
        eval,
    )
    .layout(crate::channels::last_for_floats)
    .row_wise(&["X"]);
}

/// How the window of a node with weights slides, if the kernel's sizes are known.
pub(super) fn known_sliding(site: &Site) -> Option<Sliding> {
    let from_weights = || site.shape(1)?.get(2..)?.iter().map(Dim::value).collect();
    let kernel =
        site.attr::<Option<&[i64]>>("kernel_shape").map(<[i64]>::to_vec).or_else(from_weights)?;
    Sliding::new(site.attrs(), &kernel, false).ok()
}

/// The dimensions of a convolution's result, without the sizes of its spatial axes.
pub(super) fn outline(site: &Site, channels: Dim) -> Option<Vec<Dim>> {
    let rank = site.shape(0).or(site.shape(1))?.len();
    let batch = site.dim(0, 0);
    Some(Channels::of(site.attrs()).join(batch, args::unknown_dims(rank.checked_sub(2)?), channels))
}

pub(crate) fn infer(site: &Site) -> Fact {
    let filters = site.dim(1, 0);
    site.shaped(match known_sliding(site) {
        Some(sliding) => sliding.infer(site, |_| filters),
        None => outline(site, filters),
    })
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check_all(call)?;
    let widen = |tensor: &Tensor| numeric::convert(call, tensor.clone(), numeric::widened(dtype));
    let (x, weights) = (widen(call.tensor(0)?)?, widen(call.tensor(1)?)?);
    let kernel = filters::kernel_of(call.attrs(), weights.shape())?;
    let sliding = Sliding::new(call.attrs(), &kernel, false)?;
    let input = sliding.axes(x.shape())?;
    let groups = filters::group_count(call.attrs(), input.channels, weights.shape()[1])?;
    let filters = Filters::new(call, filters::filter_shape(weights.shape(), groups)?, &weights)?;
    filters.check_channels(input.channels)?;
    let bias = filters::bias(call, 2, filters.shape.filters())?.map(widen).transpose()?;
    let (windows, x) = (sliding.windows(&input)?, sliding.channels.move_last(call, &x)?);
    let y = filters.apply(call, &windows, &x, bias.as_ref())?;
    numeric::convert(call, sliding.channels.move_back(call, &y)?, dtype)
}
