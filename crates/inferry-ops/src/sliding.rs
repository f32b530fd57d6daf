//! The attributes that say how the window of a convolution or a pooling slides.

use inferry_ir::Dim;
use inferry_kernels::window::{Axis, Windows};
use inferry_tensor::ToSize;

use crate::args::unknown_dims;
use crate::channels::{Channels, ImageAxes};
use crate::error::{ensure, invalid};
use crate::{Attributes, Result, Site};

/// The part of a signature that [`Sliding`] reads.
pub(crate) const ATTRIBUTES: &str = r#"auto_pad: string = "NOTSET", pads: ints?, strides: ints?,
    dilations: ints?, channels_last: int = 0"#;

/// The largest kernel, stride, dilation or padding, so that no arithmetic on them overflows.
const LARGEST: i64 = i32::MAX as i64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

/// How a window slides along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub auto_pad: AutoPad,
    /// Before and after; zero unless the padding is explicit.
    pub pads: [i64; 2],
    /// Whether the last window may reach beyond explicit padding.
    ceil: bool,
}

impl Slide {
    /// The distance from a window's first tap to just after its last.
    pub(crate) fn extent(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    pub(crate) fn is_same(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    /// The part of a `total` padding that goes before the input.
    pub(crate) fn share_before(&self, total: i64) -> i64 {
        if self.auto_pad == AutoPad::SameUpper { total / 2 } else { total - total / 2 }
    }

    /// Windows start every `stride` positions, up to the input's size plus this.
    fn slack(&self) -> i64 {
        let [before, after] = self.pads;
        let fitting = before + after - self.extent();
        if self.is_same() {
            -1
        } else if self.ceil {
            // No window starts after the input.
            (fitting + self.stride - 1).min(before - 1)
        } else {
            fitting
        }
    }

    fn output_dim(&self, input: &Dim) -> Dim {
        (input.clone() + self.slack().into()).floor_div(self.stride) + 1.into()
    }

    fn divide(&self, input: usize) -> Result<Axis> {
        let size = input as i64;
        let output = (size + self.slack()).div_euclid(self.stride) + 1;
        ensure!(
            output >= 0,
            "a window that spans {} does not fit a size of {input} with padding {:?}",
            self.extent(),
            self.pads
        );
        let mut pads = self.pads;
        if self.is_same() {
            let total = ((output - 1) * self.stride + self.extent() - size).max(0);
            pads = [self.share_before(total), total - self.share_before(total)];
        }
        Ok(self.axis(input, output.to_size(), pads))
    }

    pub(crate) fn axis(&self, input: usize, output: usize, [before, after]: [i64; 2]) -> Axis {
        let [kernel, stride, dilation, pad_before, pad_after] =
            [self.kernel, self.stride, self.dilation, before, after].map(|size| size.to_size());
        Axis { input, output, kernel, stride, dilation, pad_before, pad_after }
    }
}

/// How a window slides over a batch of images.
pub(crate) struct Sliding {
    pub slides: Vec<Slide>,
    pub channels: Channels,
}

impl Sliding {
    pub(crate) fn new(attrs: Attributes, kernel: &[i64], ceil: bool) -> Result<Sliding> {
        use AutoPad::{Explicit, SameLower, SameUpper, Valid};
        let rank = kernel.len();
        ensure!(rank > 0, "the kernel must have at least one spatial axis");
        check_range("the kernel's shape", kernel, 1)?;
        let auto_pad = attrs.choice(
            "auto_pad",
            &[
                ("NOTSET", Explicit),
                ("VALID", Valid),
                ("SAME_UPPER", SameUpper),
                ("SAME_LOWER", SameLower),
            ],
        )?;
        let strides = per_axis(attrs, "strides", rank, 1)?;
        let dilations = per_axis(attrs, "dilations", rank, 1)?;
        let (pads, explicit) = (per_axis(attrs, "pads", 2 * rank, 0)?, auto_pad == Explicit);
        let slides = (0..rank).map(|axis| Slide {
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            auto_pad,
            pads: if explicit { [pads[axis], pads[rank + axis]] } else { [0; 2] },
            ceil: ceil && explicit,
        });
        Ok(Sliding { slides: slides.collect(), channels: Channels::of(attrs) })
    }

    /// The axes of a shape, which must have the kernel's spatial rank.
    pub(crate) fn axes<'a>(&self, shape: &'a [usize]) -> Result<ImageAxes<'a, usize>> {
        self.channels.expect(shape, self.slides.len())
    }

    /// The windows over an input.
    pub(crate) fn windows(&self, input: &ImageAxes<usize>) -> Result<Windows> {
        let axes = self.slides.iter().zip(input.spatial).map(|(slide, &size)| slide.divide(size));
        Ok(Windows { batch: input.batch, axes: axes.collect::<Result<_>>()? })
    }

    /// The dimensions of the result for a node's first input, with `channels` made of the input's.
    pub(crate) fn infer(&self, site: &Site, channels: impl FnOnce(Dim) -> Dim) -> Option<Vec<Dim>> {
        let unknown = unknown_dims(self.slides.len() + 2);
        let dims =
            Some(site.shape(0).unwrap_or(&unknown)).filter(|dims| dims.len() == unknown.len());
        let input = self.channels.split(dims?)?;
        let spatial =
            self.slides.iter().zip(input.spatial).map(|(slide, dim)| slide.output_dim(dim));
        possible(self.channels.join(input.batch, spatial, channels(input.channels)))
    }
}

/// The dimensions, unless one is negative, which no run gives.
pub(crate) fn possible(dims: Vec<Dim>) -> Option<Vec<Dim>> {
    dims.iter().all(|dim| dim.value().is_none_or(|size| size >= 0)).then_some(dims)
}

/// The channels-last shape of a result that has a pixel for each window.
pub(crate) fn output_shape(windows: &Windows, channels: usize) -> Vec<usize> {
    Channels::Last.join(windows.batch, windows.axes.iter().map(|axis| axis.output), channels)
}

/// An axis with a window of one tap at each of `size` positions.
pub(crate) fn pointwise_axis(size: usize) -> Axis {
    let (input, output) = (size, size);
    Axis { input, output, kernel: 1, stride: 1, dilation: 1, pad_before: 0, pad_after: 0 }
}

/// A list attribute of `len` values, each at least `least`, which is also their default.
pub(crate) fn per_axis(attrs: Attributes, name: &str, len: usize, least: i64) -> Result<Vec<i64>> {
    match attrs.get::<Option<&[i64]>>(name) {
        None | Some([]) => Ok(vec![least; len]),
        Some(values) if values.len() == len => {
            check_range(name, values, least).map(|()| values.into())
        }
        Some(values) => Err(invalid!("attribute {name:?} is {values:?}, expected {len} values")),
    }
}

fn check_range(name: &str, values: &[i64], least: i64) -> Result<()> {
    ensure!(
        values.iter().all(|value| (least..=LARGEST).contains(value)),
        "{name} must lie between {least} and {LARGEST}, found {values:?}"
    );
    Ok(())
}
