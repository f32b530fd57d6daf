//! The packed form of filters.
//!
//! Each group is a packed matrix with a column for each filter and a row for each tap and channel.
//! Depthwise filters would fill one column in a panel, so they are a plain row for each tap.

use crate::ThreadPool;
use crate::gemm::{MatRef, PANEL, PackedRef, pack, packed_len};

/// The sizes of a convolution's weights. Each group of filters sees its own group of channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FilterShape {
    /// The number of groups.
    pub groups: usize,
    /// The output channels of one group.
    pub group_filters: usize,
    /// The positions in a window.
    pub taps: usize,
    /// The input channels of one group.
    pub group_channels: usize,
}

impl FilterShape {
    /// The channels of the input.
    pub fn channels(&self) -> usize {
        self.groups.saturating_mul(self.group_channels)
    }

    /// The channels of the output.
    pub fn filters(&self) -> usize {
        self.groups.saturating_mul(self.group_filters)
    }

    /// The weights of one filter.
    pub fn depth(&self) -> usize {
        self.taps.saturating_mul(self.group_channels)
    }

    /// The number of values in the packed filters, or `usize::MAX` if that overflows.
    pub fn packed_len(&self) -> usize {
        self.groups.saturating_mul(if self.is_depthwise() { self.taps } else { self.group_len() })
    }

    pub(crate) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.group_channels == 1 && self.group_filters == 1
    }

    pub(super) fn group_matrix<'a>(&self, packed: &'a [f32], group: usize) -> PackedRef<'a> {
        PackedRef::first_of(&packed[group * self.group_len()..], self.depth(), self.group_filters)
    }

    pub(super) fn check_packed(&self, packed: &[f32]) {
        assert_eq!(packed.len(), self.packed_len(), "wrong length for packed {self:?}");
    }

    fn group_len(&self) -> usize {
        packed_len(self.depth(), self.group_filters)
    }
}

/// Packs `weights`, which are `[filters, taps, group_channels]`, for [`convolve`](super::convolve).
///
/// # Panics
/// If the lengths disagree with `shape`.
pub fn pack_filters(pool: &ThreadPool, shape: FilterShape, weights: &[f32], out: &mut [f32]) {
    shape.check_packed(out);
    assert_eq!(Some(weights.len()), shape.filters().checked_mul(shape.depth()));
    if out.is_empty() {
        return;
    }
    let groups = weights.chunks_exact(shape.group_filters * shape.depth());
    if shape.is_depthwise() {
        for (channel, filter) in groups.enumerate() {
            let column = out[channel..].iter_mut().step_by(shape.groups);
            column.zip(filter).for_each(|(out, weight)| *out = *weight);
        }
    } else {
        for (group, out) in groups.zip(out.chunks_exact_mut(shape.group_len())) {
            let filters = MatRef::row_major(group, shape.group_filters, shape.depth());
            pack(pool, filters.transposed(), out);
        }
    }
}

/// Multiplies each of the `packed` filters by its own factor.
///
/// # Panics
/// If the lengths disagree with `shape`.
pub fn scale_filters(shape: FilterShape, factors: &[f32], packed: &mut [f32]) {
    shape.check_packed(packed);
    assert_eq!(factors.len(), shape.filters(), "each filter needs a factor");
    if packed.is_empty() {
        return;
    }
    let scale_rows = |rows: &mut [f32], width: usize, factors: &[f32]| {
        for row in rows.chunks_exact_mut(width) {
            row.iter_mut().zip(factors).for_each(|(weight, factor)| *weight *= factor);
        }
    };
    if shape.is_depthwise() {
        return scale_rows(packed, shape.groups, factors);
    }
    let by_panel = factors.chunks(shape.group_filters).flat_map(|group| group.chunks(PANEL));
    for (panel, factors) in packed.chunks_exact_mut(shape.depth() * PANEL).zip(by_panel) {
        scale_rows(panel, PANEL, factors);
    }
}
