//! 8-bit filters in the form that is applied to channels-last images.

use inferry_kernels::conv::FilterShape;
use inferry_kernels::int8::{self, Levels, PackedRef};
use inferry_kernels::window::Windows;
use inferry_tensor::{DType, Tensor};

use super::operand::Operand;
use crate::error::ensure;
use crate::sliding::output_shape;
use crate::{Call, Result};

/// Bytes of patches gathered at a time, so that they are still in cache when they are multiplied.
const PATCH_BYTES: usize = 1 << 18;

/// Each group's weights start at a multiple of this many words: on a cache line.
const GROUP_ALIGNMENT: usize = 16;

pub(super) struct Filters {
    pub shape: FilterShape,
    /// A packed matrix for each group. Depthwise filters are `[taps, channels]`, less their zero
    /// points.
    pub packed: Tensor,
}

fn is_depthwise(shape: FilterShape) -> bool {
    shape.group_channels == 1 && shape.group_filters == 1
}

fn group_len(shape: FilterShape) -> usize {
    int8::packed_len(shape.depth(), shape.group_filters)
}

fn packed_shape(shape: FilterShape) -> [usize; 2] {
    if is_depthwise(shape) {
        return [shape.taps, shape.groups];
    }
    [shape.groups, group_len(shape).div_ceil(GROUP_ALIGNMENT).saturating_mul(GROUP_ALIGNMENT)]
}

impl Filters {
    /// Packs weights that are `[filters, taps, channels]`.
    pub(super) fn pack(call: &Call, shape: FilterShape, w: Operand) -> Result<Filters> {
        let mut packed = call.memory().zeroed(DType::I32, packed_shape(shape))?;
        let (out, depth, filters) = (packed.as_mut_slice()?, shape.depth(), shape.group_filters);
        if is_depthwise(shape) {
            for (index, out) in out.iter_mut().enumerate() {
                let (tap, channel) = (index / shape.groups, index % shape.groups);
                let filter = w.part(channel, 1, depth);
                *out = i32::from(w.level(filter.values[tap]) - w.level(filter.zero_points[0]));
            }
        } else {
            for (group, out) in out.chunks_mut(packed_shape(shape)[1]).enumerate() {
                let rows = w.part(group, filters, depth).matrix(filters, depth);
                let columns = Levels { matrix: rows.matrix.transposed(), ..rows };
                int8::pack(call.pool(), columns, &mut out[..group_len(shape)]);
            }
        }
        Ok(Filters { shape, packed: packed.finish() })
    }

    pub(super) fn from_packed(shape: FilterShape, packed: &Tensor) -> Result<Filters> {
        ensure!(packed.shape() == packed_shape(shape), "the weights are not packed filters");
        Ok(Filters { shape, packed: packed.clone() })
    }

    /// The exact sums over a channels-last `x` with one zero point. The caller has checked all sizes.
    pub(super) fn apply(&self, call: &Call, windows: &Windows, x: Operand) -> Result<Tensor> {
        let mut y =
            call.memory().zeroed(DType::I32, output_shape(windows, self.shape.filters()))?;
        let out = y.as_mut_slice::<i32>()?;
        call.count_multiply_adds(out.len().saturating_mul(self.shape.depth()));
        if !out.is_empty() && !x.values.is_empty() {
            let apply = if is_depthwise(self.shape) { Self::depthwise } else { Self::by_patches };
            apply(self, call, windows, x, out)?;
        }
        Ok(y.finish())
    }

    fn depthwise(&self, call: &Call, windows: &Windows, x: Operand, out: &mut [i32]) -> Result<()> {
        let (weights, channels) = (self.packed.as_slice::<i32>()?, self.shape.groups);
        let zero = x.level(x.zero_points[0]);
        let pixels = PATCH_BYTES.div_ceil(weights.len());
        call.pool().for_each_chunk(out, pixels * channels, |start, out| {
            let mut cursor = windows.cursor(start / channels);
            for sums in out.chunks_exact_mut(channels) {
                let window = cursor.advance();
                for tap in window.taps {
                    let pixel = &x.values[(window.base + tap.offset) * channels..];
                    let terms = pixel.iter().zip(&weights[tap.index * channels..]);
                    for (sum, (&byte, &weight)) in sums.iter_mut().zip(terms) {
                        let product = i32::from(x.level(byte) - zero) * i32::from(weight as i16);
                        *sum = sum.wrapping_add(product);
                    }
                }
            }
        });
        Ok(())
    }

    /// Multiplies the pixels under each window, a few windows at a time, by each group's filters.
    fn by_patches(
        &self,
        call: &Call,
        windows: &Windows,
        x: Operand,
        out: &mut [i32],
    ) -> Result<()> {
        let (shape, depth) = (self.shape, self.shape.depth());
        let (width, filters) = (shape.group_channels, shape.group_filters);
        let pixels = PATCH_BYTES.div_ceil(depth).min(windows.output_pixels());
        let mut patches = call.memory().uninit(DType::U8, [pixels, depth])?;
        let mut sums = call.memory().uninit(DType::I32, [pixels, filters])?;
        for (group, packed) in self.packed.as_slice()?.chunks(packed_shape(shape)[1]).enumerate() {
            let weights = PackedRef::new(&packed[..group_len(shape)], depth, filters);
            let mut cursor = windows.cursor(0);
            for out in out.chunks_mut(pixels * shape.filters()) {
                let count = out.len() / shape.filters();
                let patches = &mut patches.as_bytes_mut()[..count * depth];
                // Padding stands for the real number zero.
                patches.fill(x.zero_points[0]);
                for patch in patches.chunks_exact_mut(depth) {
                    let window = cursor.advance();
                    for tap in window.taps {
                        let at = (window.base + tap.offset) * shape.channels() + group * width;
                        let channels = &x.values[at..][..width];
                        patch[tap.index * width..][..width].copy_from_slice(channels);
                    }
                }
                let rows = Operand { values: patches, ..x }.matrix(count, depth);
                let sums = &mut sums.as_mut_slice()?[..count * filters];
                int8::gemm(call.pool(), rows, weights, sums);
                for (pixel, sums) in out.chunks_mut(shape.filters()).zip(sums.chunks(filters)) {
                    pixel[group * filters..][..filters].copy_from_slice(sums);
                }
            }
        }
        Ok(())
    }
}
