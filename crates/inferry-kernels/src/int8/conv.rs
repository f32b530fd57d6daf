//! Convolution of channels-last images of bytes.
//!
//! Packed filters are a packed matrix for each group, each on a cache line of its own. Depthwise
//! filters are `[taps, channels]`, less their zero points. Some 3 x 3 filters are followed by a
//! second form, for Winograd's method.

use std::ops::Range;

use super::output::{Output, Writer};
use super::patches::pack_windows;
use super::product::Product;
use super::tile::Tiles;
#[cfg(target_arch = "x86_64")]
use super::x86::winograd;
use super::{PackedRef, QuantizedMatrix, depthwise, level_of, pack, packed_len};
use crate::ThreadPool;
use crate::conv::FilterShape;
use crate::gemm::PANEL;
use crate::simd;
use crate::window::Windows;

/// A batch of images with one zero point, which also fills their padding.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// The levels' bytes.
    pub values: &'a [u8],
    /// The byte that stands for zero.
    pub zero_point: u8,
    /// Whether the bytes are `i8` and not `u8`.
    pub signed: bool,
}

fn group_len(shape: FilterShape) -> usize {
    packed_len(shape.depth(), shape.group_filters).div_ceil(PANEL).saturating_mul(PANEL)
}

/// The words that [`pack_filters`] writes; `usize::MAX` if that overflows.
pub fn packed_filters_len(shape: FilterShape) -> usize {
    shape.groups.saturating_mul(if shape.is_depthwise() { shape.taps } else { group_len(shape) })
}

/// Packs filters that are the rows of `w`, each `[taps, channels]`.
///
/// # Panics
/// If the sizes disagree.
pub fn pack_filters(
    pool: &ThreadPool,
    shape: FilterShape,
    w: QuantizedMatrix<'_>,
    out: &mut [i32],
) {
    let (depth, filters) = (shape.depth(), shape.group_filters);
    assert_eq!((w.matrix.rows(), w.matrix.cols()), (shape.filters(), depth), "wrong weights");
    assert_eq!(out.len(), packed_filters_len(shape), "wrong length for packed {shape:?}");
    w.check(shape.filters());
    out.fill(0);
    if shape.is_depthwise() {
        for (index, out) in out.iter_mut().enumerate() {
            let (tap, channel) = (index / shape.groups, index % shape.groups);
            *out = level_of(w.matrix.tail(channel, tap)[0], w.signed)
                - level_of(w.zero_point(channel), w.signed);
        }
        return;
    }
    for (group, out) in out.chunks_mut(group_len(shape)).enumerate() {
        let own = group * filters..(group + 1) * filters;
        let shared = w.zero_points.len() == 1;
        let zero_points = if shared { w.zero_points } else { &w.zero_points[own.clone()] };
        let columns = QuantizedMatrix {
            matrix: w.matrix.slice(own, 0..depth).transposed(),
            zero_points,
            ..w
        };
        pack(pool, columns, &mut out[..packed_len(depth, filters)]);
    }
}

/// The words of packed filters that also have their form for Winograd's method, where there is one.
pub fn transformed_filters_len(shape: FilterShape) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    let len = Some(winograd::transformed_len(shape));
    #[cfg(not(target_arch = "x86_64"))]
    let len = None::<usize>;
    Some(
        packed_filters_len(shape)
            .saturating_add(len.filter(|_| shape.groups == 1 && shape.taps == 9)?),
    )
}

/// Whether [`transform_filters`] would make this CPU convolve such windows clearly faster. The sums
/// stay the same.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "it never does"))]
pub fn gains_from_transform((shape, packed): (FilterShape, &[i32]), windows: &Windows) -> bool {
    #[cfg(target_arch = "x86_64")]
    if transformed_filters_len(shape).is_some() {
        return winograd::pays(shape, group_matrix(shape, packed), windows);
    }
    false
}

/// Copies packed filters that [gain from it](gains_from_transform), and appends their form for
/// Winograd's method.
///
/// # Panics
/// Unless `out` has [`transformed_filters_len`] words.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "there is no such form"))]
pub fn transform_filters(
    pool: &ThreadPool,
    (shape, packed): (FilterShape, &[i32]),
    out: &mut [i32],
) {
    assert_eq!(Some(out.len()), transformed_filters_len(shape), "wrong length for {shape:?}");
    let (direct, transformed) = out.split_at_mut(packed_filters_len(shape));
    direct.copy_from_slice(packed);
    #[cfg(target_arch = "x86_64")]
    winograd::transform(pool, shape, group_matrix(shape, packed), transformed);
}

/// The first group of packed filters.
fn group_matrix(shape: FilterShape, packed: &[i32]) -> PackedRef<'_> {
    let (rows, cols) = (shape.depth(), shape.group_filters);
    PackedRef::new(&packed[..packed_len(rows, cols)], rows, cols)
}

/// Applies packed filters to each window of `x`. The output has a column for each filter.
///
/// # Panics
/// If the sizes disagree.
pub fn convolve(
    pool: &ThreadPool,
    windows: &Windows,
    (shape, packed): (FilterShape, &[i32]),
    x: Image<'_>,
    out: Output<'_>,
) {
    windows.check((x.values.len(), shape.channels()), (out.len(), shape.filters()));
    assert_eq!(windows.taps(), shape.taps, "the filters do not fit the windows");
    let (packed, transformed) = packed.split_at(packed_filters_len(shape));
    let is_whole = transformed.is_empty()
        || transformed_filters_len(shape) == Some(packed.len() + transformed.len());
    assert!(is_whole, "wrong length for packed {shape:?}");
    let rows = windows.output_pixels();
    let out = Writer::new(out, rows, shape.filters());
    #[cfg(target_arch = "x86_64")]
    if !transformed.is_empty()
        && winograd::convolve(
            pool,
            windows,
            (shape, group_matrix(shape, packed), transformed),
            x,
            &out,
        )
    {
        return;
    }
    if shape.is_depthwise() {
        return depthwise::convolve(pool, windows, packed, x, &out);
    }
    let level = simd::level();
    for (group, packed) in packed.chunks(group_len(shape)).enumerate() {
        let fill = |tiles: Tiles, pixels: Range<usize>, strips: &mut [i32]| {
            pack_windows(windows, (shape, group), x, (level, tiles), pixels, strips);
        };
        let b = group_matrix(shape, packed);
        let product = Product { rows, fill: &fill, b, out: &out, first_col: group * b.cols() };
        // SAFETY: the output has a row for each window, and a column for each group's filters.
        unsafe { product.compute(pool) };
    }
}
