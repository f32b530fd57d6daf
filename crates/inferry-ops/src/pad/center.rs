//! CenterCropPad, which crops or pads around the centre to reach given sizes.

use inferry_ir::Fact;
use inferry_tensor::Tensor;

use super::border::{self, Fill};
use crate::error::ensure;
use crate::{Attributes, Call, Registry, Result, Site, args};

pub(super) fn register(ops: &mut Registry) {
    ops.add("CenterCropPad(input_data, shape) -> (output_data) {axes: ints?}", infer, eval);
}

fn axes(attrs: Attributes, rank: usize) -> Result<Vec<usize>> {
    let Some(axes) = attrs.get::<Option<&[i64]>>("axes") else { return Ok((0..rank).collect()) };
    args::axis_mask(axes, rank)?;
    axes.iter().map(|&axis| args::axis(axis, rank)).collect()
}

fn infer(site: &Site) -> Fact {
    site.shaped(site.shape(0).and_then(|dims| {
        let (mut dims, axes) = (dims.to_vec(), axes(site.attrs(), dims.len()).ok()?);
        let sizes = site.integers(1).unwrap_or_else(|| args::unknown_dims(axes.len()));
        axes.into_iter().zip(sizes).for_each(|(axis, size)| dims[axis] = args::as_size(size));
        Some(dims)
    }))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let (data, sizes) = (call.tensor(0)?, call.sizes(1)?);
    let axes = axes(call.attrs(), data.rank())?;
    ensure!(sizes.len() == axes.len(), "shape {sizes:?} does not fit {} axes", axes.len());
    let mut amounts = vec![[0; 2]; data.rank()];
    for (axis, size) in axes.into_iter().zip(sizes) {
        let growth = size as i64 - data.shape()[axis] as i64;
        amounts[axis] = [growth / 2, growth - growth / 2];
    }
    border::pad(call, data, &amounts, Fill::Constant(None))
}
