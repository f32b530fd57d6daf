//! The two places for the channels of a batch of images: after the batch axis, or last.

use inferry_tensor::DType;
use inferry_tensor::{Shape, Tensor};

use crate::error::invalid;
use crate::layout::View;
use crate::{Attributes, Call, Layout, Result, Site};

/// What the attribute `channels_last: int = 0` says.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Channels {
    First,
    Last,
}

/// The axes of a batch of images, by their roles.
pub(crate) struct ImageAxes<'a, D> {
    pub batch: D,
    pub spatial: &'a [D],
    pub channels: D,
}

impl Channels {
    pub(crate) fn of(attrs: Attributes) -> Channels {
        if attrs.get("channels_last") { Channels::Last } else { Channels::First }
    }

    /// The axis of the channels in a tensor of rank 2 or more.
    pub(crate) fn axis(self, rank: usize) -> usize {
        if self == Channels::Last { rank - 1 } else { 1 }
    }

    pub(crate) fn split<D: Clone>(self, dims: &[D]) -> Option<ImageAxes<'_, D>> {
        let (batch, rest) = dims.split_first()?;
        let (channels, spatial) =
            if self == Channels::Last { rest.split_last() } else { rest.split_first() }?;
        Some(ImageAxes { batch: batch.clone(), spatial, channels: channels.clone() })
    }

    /// The axes of a shape that must have `spatial` spatial ones.
    pub(crate) fn expect(self, shape: &[usize], spatial: usize) -> Result<ImageAxes<'_, usize>> {
        self.split(shape).filter(|axes| axes.spatial.len() == spatial).ok_or_else(|| {
            invalid!("expected a batch, channels and {spatial} spatial axes, found shape {shape:?}")
        })
    }

    pub(crate) fn join<D>(
        self,
        batch: D,
        spatial: impl IntoIterator<Item = D>,
        channels: D,
    ) -> Vec<D> {
        let mut dims: Vec<D> = [batch].into_iter().chain(spatial).chain([channels]).collect();
        if self == Channels::First {
            dims[1..].rotate_right(1);
        }
        dims
    }

    /// Moves the channels of a tensor of rank 2 or more from this place to the end.
    pub(crate) fn move_last(self, call: &Call, x: &Tensor) -> Result<Tensor> {
        self.permute(call, x, [0].into_iter().chain(2..x.rank()).chain([1]))
    }

    /// Undoes [`move_last`](Self::move_last).
    pub(crate) fn move_back(self, call: &Call, x: &Tensor) -> Result<Tensor> {
        self.permute(call, x, [0, x.rank() - 1].into_iter().chain(1..x.rank() - 1))
    }

    fn permute(
        self,
        call: &Call,
        x: &Tensor,
        order: impl Iterator<Item = usize>,
    ) -> Result<Tensor> {
        match self {
            Channels::First => View::of(x).permuted(&order.collect::<Shape>()).to_tensor(call),
            Channels::Last => Ok(x.clone()),
        }
    }
}

/// The layout rule of an op whose float32 kernel wants the channels last.
pub(crate) fn last_for_floats(site: &Site) -> Layout {
    // A fourth input, such as the sizes of a result, would have to move too.
    if site.dtype(0) == Some(DType::F32) && !site.has(3) {
        Layout::ChannelsLast
    } else {
        Layout::Fixed
    }
}
