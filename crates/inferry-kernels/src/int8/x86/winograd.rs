//! Winograd's method for 3 x 3 filters of bytes, in integers, so with the sums of the direct one.
//!
//! A tile of 4 x 4 outputs takes 36 products for each channel and filter. Transformed patches are at
//! most 100 times a level and transformed filters 49 times a weight, so both fit 16 bits. The method's
//! fractions are left out, which makes each result 576 times too large, and it may wrap on the way.
//! But 576 is 64 times 9, and 9 has an inverse modulo 2^32. So any sum of 26 bits is recovered.
//!
//! It pays only on CPUs without dot products of bytes, which multiply 16-bit values nearly as fast.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::{cast, cast_slice_mut};

use super::Multiplier;
use crate::ThreadPool;
use crate::conv::FilterShape;
use crate::conv::winograd::{Tile, Tiling};
use crate::gemm::{Grid, PANEL, blocks};
use crate::int8::output::Writer;
use crate::int8::{Image, PackedRef};
use crate::prefetch::prefetch;
use crate::scratch::with_scratch;
use crate::simd::{self, in_order};
use crate::window::Windows;

const SIDE: usize = 4;
const SPAN: usize = SIDE + 2;
const POSITIONS: usize = SPAN * SPAN;

/// The transform of a filter's three taps along one axis, without its fractions.
const FILTER_TRANSFORM: [[i32; 3]; SPAN] =
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]];
const INVERSE_OF_9: i32 = 0x38e3_8e39;

/// The most that the magnitudes of a filter's weights may add up to, for its sums to have 26 bits.
const MOST_WEIGHT: i64 = ((1 << 25) - 1) / 255;

/// With fewer channels, the transforms cost what the products save.
const FEWEST_CHANNELS: usize = 2 * PANEL;

/// Tiles whose sums stay in registers, and tiles in a task, whose patches stay in cache.
const STRIP_TILES: usize = 6;
const TASK_TILES: usize = 4 * STRIP_TILES;

/// Filters whose sums are finished together.
const BAND: usize = 4 * PANEL;

/// A word for each filter of a panel: a sum, or the weights of two channels.
type Line = [i32; PANEL];

/// The words of transformed filters: a line for each panel, position and pair of channels.
pub(in crate::int8) fn transformed_len(shape: FilterShape) -> usize {
    let lines = shape.filters().div_ceil(PANEL).saturating_mul(shape.channels().div_ceil(2));
    lines.saturating_mul(POSITIONS * PANEL)
}

/// The tiles, if they are clearly faster on this CPU than direct sums with the `packed` filters.
fn tiling(shape: FilterShape, packed: PackedRef<'_>, windows: &Windows) -> Option<Tiling> {
    // The times of a direct multiply-add, with one here and its part of the transforms as 1.
    let direct_time = match Multiplier::choose(simd::level(), packed)? {
        Multiplier::Runs => 0.5,
        Multiplier::Pairs => 0.7,
        Multiplier::Widened => 0.95,
        _ => return None,
    };
    let suits = shape.groups == 1 && shape.channels() >= FEWEST_CHANNELS;
    let tiling = Tiling::new(windows, Tile::Four)
        .filter(|_| suits && windows.axes.iter().all(|axis| axis.dilation == 1))?;
    // A few tiles wait for the weights, which are eight times as large.
    let time = POSITIONS as f64 * tiling.count().max(2 * STRIP_TILES) as f64;
    (time < direct_time * 9.0 * windows.output_pixels() as f64).then_some(tiling)
}

/// Whether the method is exact for these filters, and faster on such windows.
pub(in crate::int8) fn pays(shape: FilterShape, packed: PackedRef<'_>, windows: &Windows) -> bool {
    let weight = |filter| packed.column(filter).map(|weight| i64::from(weight.abs())).sum::<i64>();
    tiling(shape, packed, windows).is_some()
        && (0..shape.filters()).all(|filter| weight(filter) <= MOST_WEIGHT)
}

/// Writes [`transformed_len`] words.
pub(in crate::int8) fn transform(
    pool: &ThreadPool,
    shape: FilterShape,
    packed: PackedRef<'_>,
    out: &mut [i32],
) {
    let (channels, pairs) = (shape.channels(), shape.channels().div_ceil(2));
    pool.for_each_chunk(out.as_chunks_mut::<PANEL>().0, POSITIONS * pairs, |first, lines| {
        let (first, mut taps) =
            (first / (POSITIONS * pairs) * PANEL, vec![[0; PANEL]; shape.depth()]);
        for (lane, filter) in (first..shape.filters()).take(PANEL).enumerate() {
            taps.iter_mut()
                .zip(packed.column(filter))
                .for_each(|(tap, weight)| tap[lane] = weight as i16);
        }
        let lines: &mut [[[i16; 2]; PANEL]] = cast_slice_mut(lines);
        lines.fill([[0; 2]; PANEL]);
        for (position, lines) in lines.chunks_mut(pairs).enumerate() {
            let (down, across) =
                (FILTER_TRANSFORM[position / SPAN], FILTER_TRANSFORM[position % SPAN]);
            let factors: [i16; 9] =
                std::array::from_fn(|tap| (down[tap / 3] * across[tap % 3]) as i16);
            for channel in 0..channels {
                let mut sums = [0; PANEL];
                for (tap, factor) in factors.into_iter().enumerate() {
                    sums.iter_mut()
                        .zip(taps[tap * channels + channel])
                        .for_each(|(sum, weight)| *sum += factor * weight);
                }
                lines[channel / 2]
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(pair, sum)| pair[channel % 2] = sum);
            }
        }
    });
}

/// Convolves with the `transformed` form of the `packed` filters, unless it returns false because
/// direct sums are faster. The caller has checked all sizes.
pub(in crate::int8) fn convolve(
    pool: &ThreadPool,
    windows: &Windows,
    (shape, packed, transformed): (FilterShape, PackedRef<'_>, &[i32]),
    x: Image<'_>,
    out: &Writer<'_>,
) -> bool {
    let Some(tiling) = tiling(shape, packed, windows).filter(|_| out.cols > 0) else {
        return false;
    };
    let (channels, weights) = (shape.channels(), transformed.as_chunks().0);
    let job = Job { tiling, channels, weights, x, padding: vec![x.zero_point; channels], out };
    let grid = Grid::with_limit(
        pool.threads(),
        (tiling.count(), POSITIONS * channels, out.cols),
        TASK_TILES,
        1,
    );
    pool.run(grid.tasks(), |task| {
        let (tiles, filters) = grid.task(task);
        let len =
            tiles.len().next_multiple_of(STRIP_TILES) * POSITIONS * (channels.div_ceil(2) + PANEL)
                + tiles.len() * SIDE * SIDE * BAND;
        // SAFETY: only CPUs with AVX2 get a tiling, and the grid gives each output to one task.
        with_scratch(len, |scratch| unsafe {
            job.compute(tiles, filters, cast_slice_mut(scratch))
        });
    });
    true
}

/// What the tasks of one convolution share.
struct Job<'a> {
    tiling: Tiling,
    channels: usize,
    weights: &'a [Line],
    x: Image<'a>,
    /// A pixel of zero points.
    padding: Vec<u8>,
    out: &'a Writer<'a>,
}

impl Job<'_> {
    /// # Safety
    /// Nobody else may use the outputs of these tiles and filters.
    #[target_feature(enable = "avx2")]
    unsafe fn compute(&self, tiles: Range<usize>, filters: Range<usize>, scratch: &mut [i32]) {
        let (rows, pairs) = (tiles.len().next_multiple_of(STRIP_TILES), self.channels.div_ceil(2));
        let (products, rest) = scratch.split_at_mut(rows * POSITIONS * PANEL);
        let (sums, patches) = rest.split_at_mut(tiles.len() * SIDE * SIDE * BAND);
        let products = products.as_chunks_mut::<PANEL>().0.as_chunks_mut::<POSITIONS>().0;
        for (row, tile) in tiles.clone().enumerate() {
            self.transform_patch(
                tile,
                &mut cast_slice_mut(patches)[row * 2 * pairs..],
                rows * 2 * pairs,
            );
        }
        for band in blocks(filters, BAND) {
            let (panels, lines) = (band.len().div_ceil(PANEL), sums.as_chunks_mut::<PANEL>().0);
            for panel in 0..panels {
                let weights =
                    self.weights[(band.start / PANEL + panel) * POSITIONS * pairs..].chunks(pairs);
                for (position, (patches, weights)) in
                    patches.chunks(rows * pairs).zip(weights).enumerate()
                {
                    multiply(patches, weights, position, &mut products[..tiles.len()]);
                }
                for (products, lines) in
                    products[..tiles.len()].iter().zip(lines.chunks_mut(SIDE * SIDE * panels))
                {
                    transform_products(products, &mut lines[panel..], panels);
                }
            }
            let width = panels * PANEL;
            for (tile, sums) in tiles.clone().zip(sums.chunks_mut(SIDE * SIDE * width)) {
                let (first, [rows, cols], [line, _]) =
                    self.tiling.outputs(self.tiling.corner(tile));
                for (row, sums) in sums.chunks_mut(SIDE * width).take(rows).enumerate() {
                    // SAFETY: the caller's promise; these pixels of the tile are inside the output.
                    unsafe {
                        self.out.write(first + row * line, band.clone(), &mut sums[..cols * width])
                    };
                }
            }
        }
    }

    /// Writes the channels of each position of a tile's transformed patch, `stride` apart.
    #[target_feature(enable = "avx2")]
    fn transform_patch(&self, tile: usize, out: &mut [i16], stride: usize) {
        let (corner, channels) = (self.tiling.corner(tile), self.channels);
        let sources: [&[u8]; POSITIONS] = std::array::from_fn(|at| {
            let pixel = self.tiling.input_pixel(corner, at / SPAN, at % SPAN);
            pixel.map_or(&self.padding[..], |pixel| &self.x.values[pixel * channels..][..channels])
        });
        let flip = if self.x.signed { 0x80 } else { 0 };
        let zero = _mm256_set1_epi16((self.x.zero_point ^ flip).into());
        for at in (0..channels).step_by(PANEL) {
            // The last line overlaps the one before, rather than being partial.
            let (at, mut half) = (at.min(channels - PANEL), [[zero; SPAN]; SPAN]);
            for row in 0..SPAN {
                let mut line = [zero; SPAN];
                for (col, value) in line.iter_mut().enumerate() {
                    let bytes =
                        bytemuck::pod_read_unaligned(&sources[row * SPAN + col][at..at + PANEL]);
                    let levels =
                        _mm256_cvtepu8_epi16(_mm_xor_si128(bytes, _mm_set1_epi8(flip as i8)));
                    *value = _mm256_sub_epi16(levels, zero);
                }
                half.iter_mut()
                    .zip(transform_inputs(line))
                    .for_each(|(column, value)| column[row] = value);
            }
            for (col, column) in half.into_iter().enumerate() {
                for (row, value) in transform_inputs(column).into_iter().enumerate() {
                    out[(row * SPAN + col) * stride + at..][..PANEL].copy_from_slice(&cast::<
                        _,
                        [i16; PANEL],
                    >(
                        value
                    ));
                }
            }
        }
    }
}

/// The transform of six inputs along one axis.
#[inline]
#[target_feature(enable = "avx2")]
fn transform_inputs([x0, x1, x2, x3, x4, x5]: [__m256i; SPAN]) -> [__m256i; SPAN] {
    let (add, sub, times_4) = (
        |a, b| _mm256_add_epi16(a, b),
        |a, b| _mm256_sub_epi16(a, b),
        |a| _mm256_slli_epi16::<2>(a),
    );
    let (even, odd) = (sub(x4, x2), sub(x3, x1));
    let (near_even, near_odd) = (sub(x4, times_4(x2)), sub(x3, times_4(x1)));
    [
        add(times_4(sub(x0, x2)), even),
        add(near_even, near_odd),
        sub(near_even, near_odd),
        add(even, add(odd, odd)),
        sub(even, add(odd, odd)),
        sub(sub(x5, x3), times_4(odd)),
    ]
}

/// The transform of six products along one axis, which gives 24 times the four outputs.
#[inline]
#[target_feature(enable = "avx2")]
fn transform_outputs([m0, m1, m2, m3, m4, m5]: [__m256i; SPAN]) -> [__m256i; SIDE] {
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let times = |a, factor| _mm256_mullo_epi32(a, _mm256_set1_epi32(factor));
    let (near_sum, near_gap) = (times(add(m1, m2), 4), times(sub(m1, m2), 4));
    let (far_sum, far_gap) = (add(m3, m4), sub(m3, m4));
    [
        sub(add(times(m0, 6), far_sum), near_sum),
        sub(times(far_gap, 2), near_gap),
        sub(times(far_sum, 4), near_sum),
        sub(add(times(far_gap, 8), times(m5, 24)), near_gap),
    ]
}

/// Turns a tile's products into the sums of its pixels, which go `stride` lines apart.
#[inline]
#[target_feature(enable = "avx2")]
fn transform_products(products: &[Line; POSITIONS], out: &mut [Line], stride: usize) {
    for side in 0..2 {
        let mut half = [[_mm256_setzero_si256(); SPAN]; SIDE];
        for col in 0..SPAN {
            let mut column = half[0];
            for (row, value) in column.iter_mut().enumerate() {
                *value = cast::<_, [__m256i; 2]>(products[row * SPAN + col])[side];
            }
            half.iter_mut()
                .zip(transform_outputs(column))
                .for_each(|(row, value)| row[col] = value);
        }
        for (row, line) in half.into_iter().enumerate() {
            for (col, value) in transform_outputs(line).into_iter().enumerate() {
                let sums = _mm256_srai_epi32::<6>(_mm256_mullo_epi32(
                    value,
                    _mm256_set1_epi32(INVERSE_OF_9),
                ));
                out[(row * SIDE + col) * stride].as_chunks_mut::<8>().0[side] = cast(sums);
            }
        }
    }
}

/// Multiplies one position of each tile's patch by a panel's weights. `patches` has whole strips.
#[inline]
#[target_feature(enable = "avx2")]
fn multiply(
    patches: &[i32],
    weights: &[Line],
    position: usize,
    products: &mut [[Line; POSITIONS]],
) {
    // Each strip fetches its share of the next weights.
    let (mut ahead, pace) = (
        weights.as_ptr_range().end.cast(),
        size_of::<Line>().div_ceil(products.len().div_ceil(STRIP_TILES).max(1)),
    );
    for (patches, products) in
        patches.chunks(STRIP_TILES * weights.len()).zip(products.chunks_mut(STRIP_TILES))
    {
        macro_rules! strip {
            ($tiles:expr) => {{
                assert!(patches.len() >= $tiles * weights.len());
                let mut sums = [[_mm256_setzero_si256(); 2]; $tiles];
                for (pair, line) in weights.iter().enumerate() {
                    prefetch(ahead);
                    ahead = ahead.wrapping_byte_add(pace);
                    for (tile, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: each tile has a word for each line of the weights.
                        let x = _mm256_set1_epi32(unsafe {
                            *patches.get_unchecked(tile * weights.len() + pair)
                        });
                        for (sum, weights) in sums.iter_mut().zip(cast::<_, [__m256i; 2]>(*line)) {
                            *sum = in_order(_mm256_add_epi32(*sum, _mm256_madd_epi16(x, weights)));
                        }
                    }
                }
                for (products, sums) in products.iter_mut().zip(sums) {
                    products[position] = cast(sums);
                }
            }};
        }
        match products.len() {
            1 | 2 => strip!(2),
            3 | 4 => strip!(4),
            _ => strip!(STRIP_TILES),
        }
    }
}
