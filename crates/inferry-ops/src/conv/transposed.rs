//! ConvTranspose: each input pixel becomes a patch through a matrix product, and the patches add up.

use std::ops::AddAssign;

use inferry_ir::{Dim, Fact};
use inferry_kernels::conv::{FilterShape, overlap_add};
use inferry_kernels::window::{Axis, Windows};
use inferry_tensor::{Element, Tensor};

use super::filters::{self, Filters};
use super::forward::{known_sliding, outline};
use crate::channels::{Channels, ImageAxes};
use crate::error::{ensure, invalid};
use crate::layout::View;
use crate::numeric::{self, Types, with_float};
use crate::sliding::{self, ATTRIBUTES, Slide, Sliding};
use crate::{Attributes, Call, Registry, Result, Site};

const SIZES: usize = 3;

pub(super) fn register(ops: &mut Registry) {
    // `sizes` is the shape of Y, or its spatial part. With it, the op is the gradient of the Conv
    // that takes Y to the shape of X, and the padding is that Conv's.
    ops.add(
        &format!(
            "ConvTranspose(X, W, B?, sizes?) -> (Y) {{group: int = 1, kernel_shape: ints?,
             output_padding: ints?, output_shape: ints?, {ATTRIBUTES}}}"
        ),
        infer,
        eval,
    )
    .layout(crate::channels::last_for_floats)
    .row_wise(&["X"]);
}

/// One spatial axis of a node that has no `sizes`.
struct Spread {
    slide: Slide,
    output_padding: i64,
    stated: Option<i64>,
}

impl Spread {
    fn all(attrs: Attributes, sliding: &Sliding) -> Result<Vec<Spread>> {
        let rank = sliding.slides.len();
        let padding = sliding::per_axis(attrs, "output_padding", rank, 0)?;
        let stated = attrs.get::<Option<&[i64]>>("output_shape").filter(|sizes| !sizes.is_empty());
        // Early exporters put the batch and the channels first.
        let stated = stated.map(|sizes| if sizes.len() == rank + 2 { &sizes[2..] } else { sizes });
        ensure!(
            stated.is_none_or(|sizes| sizes.len() == rank),
            "attribute \"output_shape\" must have {rank} values"
        );
        let spread = |axis: usize| Spread {
            slide: sliding.slides[axis],
            output_padding: padding[axis],
            stated: stated.map(|sizes| sizes[axis]),
        };
        Ok((0..rank).map(spread).collect())
    }

    /// The size of the output before any padding is cut off.
    fn uncut(&self, input: &Dim) -> Dim {
        let Slide { stride, .. } = self.slide;
        input.clone() * stride.into() + (self.slide.extent() + self.output_padding - stride).into()
    }

    fn output(&self, input: &Dim) -> Dim {
        match self.stated {
            Some(size) => size.into(),
            None if self.slide.is_same() => input.clone() * self.slide.stride.into(),
            None => self.uncut(input) - self.slide.pads.iter().sum::<i64>().into(),
        }
    }

    /// The axis of the windows that lie over the output, one for each position of the input.
    fn axis(&self, input: usize) -> Result<Axis> {
        let (uncut, output) = (self.uncut(&Dim::of(input)), self.output(&Dim::of(input)));
        let (Some(uncut), Some(size)) = (uncut.value(), output.size()) else {
            return Err(invalid!("an input of size {input} gives an output of size {output}"));
        };
        let before = if self.stated.is_some() || self.slide.is_same() {
            self.slide.share_before(uncut.saturating_sub(size as i64).max(0))
        } else {
            self.slide.pads[0]
        };
        Ok(self.slide.axis(size, input, [before, 0]))
    }
}

fn infer(site: &Site) -> Fact {
    let group = site.attr::<i64>("group");
    let group_filters = site.shape(1).and_then(|dims| dims.get(1)).filter(|_| group > 0);
    let filters = group_filters.map_or_else(Dim::unknown, |dim| dim.clone() * group.into());
    let sized = || {
        let (layout, outline) = (Channels::of(site.attrs()), outline(site, filters.clone())?);
        let batch = outline[0].clone();
        if site.has(SIZES) {
            let sizes = site.integers(SIZES)?;
            if sizes.len() + 2 == outline.len() {
                return Some(layout.join(batch, sizes, filters.clone()));
            }
            let all = layout.split(&sizes).filter(|_| sizes.len() == outline.len())?;
            return Some(layout.join(batch, all.spatial.to_vec(), all.channels));
        }
        let spreads = Spread::all(site.attrs(), &known_sliding(site)?).ok()?;
        let input = layout.split(site.shape(0)?).filter(|x| x.spatial.len() == spreads.len())?;
        let spatial = spreads.iter().zip(input.spatial).map(|(spread, dim)| spread.output(dim));
        Some(layout.join(batch, spatial, filters.clone()))
    };
    site.shaped(sized().and_then(sliding::possible).or_else(|| outline(site, filters)))
}

/// The windows over the output, and its channels if the node states them.
fn geometry(
    call: &Call,
    sliding: &Sliding,
    input: &ImageAxes<usize>,
) -> Result<(Windows, Option<usize>)> {
    if !call.has(SIZES) {
        let spreads = Spread::all(call.attrs(), sliding)?;
        let axes = spreads.iter().zip(input.spatial).map(|(spread, &size)| spread.axis(size));
        return Ok((Windows { batch: input.batch, axes: axes.collect::<Result<_>>()? }, None));
    }
    let sizes = call.sizes(SIZES)?;
    inferry_tensor::element_count(&sizes)?;
    let only_spatial = sizes.len() == input.spatial.len();
    let output = if only_spatial {
        ImageAxes { spatial: &sizes, ..*input }
    } else {
        sliding.axes(&sizes)?
    };
    let windows = sliding.windows(&output)?;
    let found = Channels::Last.join(input.batch, input.spatial.iter().copied(), input.channels);
    let expected = sliding::output_shape(&windows, input.channels);
    ensure!(
        expected == found,
        "a convolution of sizes {sizes:?} gives {expected:?} with the channels last, but the input is {found:?}"
    );
    Ok((windows, (!only_spatial).then_some(output.channels)))
}

fn eval(call: &mut Call) -> Result<Tensor> {
    let dtype = Types::Floats.check(call, 0)?;
    let widen = |tensor: &Tensor| {
        tensor.expect(dtype)?;
        numeric::convert(call, tensor.clone(), numeric::widened(dtype))
    };
    let (x, weights) = (widen(call.tensor(0)?)?, widen(call.tensor(1)?)?);
    let kernel = filters::kernel_of(call.attrs(), weights.shape())?;
    let sliding = Sliding::new(call.attrs(), &kernel, false)?;
    let input = sliding.axes(x.shape())?;
    let (windows, stated_channels) = geometry(call, &sliding, &input)?;
    let groups =
        filters::group_count(call.attrs(), stated_channels.unwrap_or(0), weights.shape()[1])?;
    // That of the Conv from the output to the input.
    let shape = filters::filter_shape(weights.shape(), groups)?;
    ensure!(
        shape.filters() == input.channels
            && stated_channels.is_none_or(|count| count == shape.channels()),
        "weights of shape {:?} in {groups} groups do not take {} channels to {}",
        weights.shape(),
        input.channels,
        stated_channels.unwrap_or(shape.channels())
    );
    let bias = filters::bias(call, 2, shape.channels())?.map(widen).transpose()?;
    let x = sliding.channels.move_last(call, &x)?;
    let y = with_float!(x.dtype(), T => spread::<T>(call, &windows, shape, &x, &weights, bias.as_ref()))?;
    numeric::convert(call, sliding.channels.move_back(call, &y)?, dtype)
}

/// Works on one image at a time, which bounds the memory for patches.
fn spread<T: Element + AddAssign>(
    call: &Call,
    windows: &Windows,
    shape: FilterShape,
    x: &Tensor,
    weights: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let FilterShape { groups, group_filters, taps, group_channels } = shape;
    let sizes = windows.axes.iter().map(|axis| axis.input);
    let mut y = call
        .memory()
        .zeroed(T::DTYPE, Channels::Last.join(windows.batch, sizes, shape.channels()))?;
    let out = y.as_mut_slice::<T>()?;
    if out.is_empty() {
        return Ok(y.finish());
    }
    if let Some(bias) = bias.map(Tensor::as_slice::<T>).transpose()? {
        out.chunks_exact_mut(bias.len()).for_each(|pixel| pixel.copy_from_slice(bias));
    }
    if x.is_empty() {
        return Ok(y.finish());
    }
    let grouped = weights.reshape([groups, group_filters, group_channels, taps])?;
    let rows = View::of(&grouped).permuted(&[0, 3, 2, 1]).to_tensor(call)?;
    let to_patch = FilterShape {
        groups,
        group_filters: shape.depth(),
        taps: 1,
        group_channels: group_filters,
    };
    let to_patch = Filters::from_rows(call, to_patch, rows)?;
    let one_image = Windows { batch: 1, axes: windows.axes.clone() };
    let each_pixel = sliding::pointwise_axis(one_image.output_pixels());
    let each_pixel = Windows { batch: 1, axes: vec![each_pixel] };
    let (x_len, y_len) = (x.len() / windows.batch, out.len() / windows.batch);
    for (index, image) in out.chunks_exact_mut(y_len).enumerate() {
        let patches = to_patch.apply(call, &each_pixel, &x.part(index * x_len, [x_len])?, None)?;
        overlap_add(call.pool(), &one_image, (groups, group_channels), patches.as_slice()?, image);
    }
    Ok(y.finish())
}
