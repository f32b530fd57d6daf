//! Where each tap of each window lies, for the ops that visit them one by one.

use inferry_kernels::window::Axis;
use inferry_tensor::ToSize;

use crate::error::ensure;
use crate::sliding::per_axis;
use crate::{Attributes, Result};

/// The part of a signature that [`Placement`] reads.
pub(super) const ATTRIBUTES: &str = "pads: ints?, strides: ints?, dilations: ints?";

/// Windows with explicit padding over one channel.
pub(super) struct Placement {
    pub axes: Vec<Axis>,
    pub taps: usize,
    pub windows: usize,
}

impl Placement {
    pub(super) fn new(attrs: Attributes, sizes: &[usize], kernel: &[usize]) -> Result<Placement> {
        let rank = sizes.len();
        ensure!(
            rank > 0 && kernel.len() == rank && !kernel.contains(&0),
            "a window of {kernel:?} does not fit images of {sizes:?}"
        );
        let strides = per_axis(attrs, "strides", rank, 1)?;
        let dilations = per_axis(attrs, "dilations", rank, 1)?;
        let pads = per_axis(attrs, "pads", 2 * rank, 0)?;
        let mut placement = Placement { axes: Vec::new(), taps: 1, windows: 1 };
        for (at, (&input, &kernel)) in sizes.iter().zip(kernel).enumerate() {
            let [stride, dilation, pad_before, pad_after] =
                [strides[at], dilations[at], pads[at], pads[rank + at]].map(|size| size.to_size());
            let padded = input.saturating_add(pad_before + pad_after);
            let reach = (kernel - 1).saturating_mul(dilation);
            ensure!(
                reach < padded,
                "{kernel} taps, {dilation} apart, do not fit a size of {padded}"
            );
            let output = (padded - reach - 1) / stride + 1;
            placement.taps = placement.taps.saturating_mul(kernel);
            placement.windows = placement.windows.saturating_mul(output);
            placement.axes.push(Axis {
                input,
                output,
                kernel,
                stride,
                dilation,
                pad_before,
                pad_after,
            });
        }
        Ok(placement)
    }

    /// The size of each axis, and the tap's position along it, which may be in the padding.
    pub(super) fn locate(&self, tap: usize, window: usize) -> impl Iterator<Item = (usize, i64)> {
        let (mut taps, mut windows) = (self.taps, self.windows);
        self.axes.iter().map(move |axis| {
            (taps, windows) = (taps / axis.kernel, windows / axis.output);
            let padded = tap / taps % axis.kernel * axis.dilation
                + window / windows % axis.output * axis.stride;
            (axis.input, (padded as i64).wrapping_sub(axis.pad_before as i64))
        })
    }
}
