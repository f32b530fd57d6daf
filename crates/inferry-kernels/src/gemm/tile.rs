//! The innermost loops: a few rows of A times whole panels of B, summed in registers.
//!
//! A is never packed. Each row is read through its own pointer, so a convolution can point at
//! pixels instead of copying them. Every tile shape sums an output in the same order.

use super::block::LINE_BYTES;
use super::edge::run_edge;
use super::pack::PANEL;
use crate::prefetch::prefetch;
use crate::simd::prelude::*;
use crate::simd::{Level, Token, map_vectors, read_part, write_part};
use crate::unary::{Activation, clamp};

/// Most rows in a tile: with AVX2, 12 sums, 2 vectors of B and 1 of A fill the 16 registers.
pub(crate) const TILE_ROWS: usize = 6;

/// Most panels in a tile. A strip whose panels are a multiple of this runs at full speed.
pub(super) const TILE_PANELS: usize = 4;

/// Fewer rows than this wait for memory, so unrolling their loop would only add code.
const MIN_UNROLLED_ROWS: usize = 4;

/// Rows of B in one turn of the unrolled loop, and in one round of prefetches.
pub(super) const GROUP: usize = 4;

/// One row of tiles: `rows` x `cols` outputs.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub rows: usize,
    /// B has whole panels for them.
    pub cols: usize,
    /// The rows of A, in pieces that each hold `depth` contiguous values. A matrix has one piece;
    /// a convolution has one for each filter tap.
    pub a: &'a [[*const f32; TILE_ROWS]],
    pub depth: usize,
    pub b: Panels,
    pub prefetch: Prefetch,
    pub out: *mut f32,
    pub out_stride: usize,
    /// Whether `out` holds the sums of earlier depths, and not garbage.
    pub accumulate: bool,
    /// What to do with the sums if they are complete.
    pub finish: Option<Finish>,
}

/// Where B is: row `i` of panel `p` starts at `start + p * panel_stride + i * row_stride`.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub start: *const f32,
    pub row_stride: usize,
    pub panel_stride: usize,
}

/// What to fetch meanwhile, in bytes from the start of B: at row `i` of panel `p`, the byte at
/// `offset + p * panel_step + i / GROUP * group_step + i % GROUP * row_step`.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    offset: usize,
    panel_step: usize,
    group_step: usize,
    row_step: usize,
}

impl Prefetch {
    /// Each panel of `b` fetches one stream, from `offset` after its start, at `step` bytes a row.
    pub(super) fn along(b: Panels, offset: usize, step: usize) -> Self {
        let panel_step = b.panel_stride * size_of::<f32>();
        Self { offset, panel_step, group_step: step.wrapping_mul(GROUP), row_step: step }
    }

    /// Fetches the same bytes as [`Self::along`] for [`GROUP`] panels of `depth` rows, but in all
    /// their streams at once, which memory serves much faster than one after the other.
    pub(super) fn across(b: Panels, offset: usize, step: usize, depth: usize) -> Self {
        let row_step = b.panel_stride * size_of::<f32>();
        Self { offset, panel_step: depth / GROUP * step, group_step: step, row_step }
    }
}

/// An epilogue whose pointers are at the strip's first output.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub alpha: f32,
    pub bias: Option<*const f32>,
    pub residual: Option<*const f32>,
    pub residual_stride: usize,
    pub activation: Option<Activation>,
}

/// The tiles of an instruction set. All but WebAssembly have fused multiply-add.
#[derive(Clone, Copy)]
pub(super) enum Tiles {
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(crate::simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::aarch64::Neon),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Wasm(fearless_simd::wasm32::WasmSimd128),
}

impl Tiles {
    pub(super) fn for_level(level: Level) -> Option<Self> {
        match level.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => Some(Self::Avx2(simd)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => Some(Self::Avx512(simd)),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => Some(Self::Neon(simd)),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Token::WasmSimd128(simd) => Some(Self::Wasm(simd)),
            _ => None,
        }
    }

    /// The panels in a tile of [`TILE_ROWS`] rows.
    pub(super) fn panels_for_many_rows(self) -> usize {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => 1,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => TILE_PANELS,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => 1,
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Self::Wasm(_) => 1,
        }
    }

    /// Whether a tile can end inside a panel.
    pub(super) fn have_masks(self) -> bool {
        self.panels_for_many_rows() == TILE_PANELS
    }

    /// Computes a strip.
    ///
    /// # Safety
    /// Every value that `strip` describes must be readable, prefetches aside, and its outputs
    /// must be writable and used by nobody else.
    pub(super) unsafe fn run(self, strip: &Strip<'_>) {
        if !strip.cols.is_multiple_of(PANEL) && !self.have_masks() {
            // SAFETY: the caller's promise.
            return unsafe { run_edge(self, strip) };
        }
        // Tiles with few rows take more panels, to keep eight or more independent sums in flight.
        macro_rules! by_rows {
            ($simd:ident, $($rows:literal x $panels:literal),*) => {
                match strip.rows {
                    // SAFETY: the caller's promise, and the tile has the strip's rows.
                    $($rows => unsafe { sweep::<_, $rows, $panels>($simd, strip) },)*
                    rows => unreachable!("a strip of {rows} rows"),
                }
            };
        }
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => by_rows!(simd, 1 x 4, 2 x 2, 3 x 1, 4 x 1, 5 x 1, 6 x 1),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => by_rows!(simd, 1 x 4, 2 x 4, 3 x 4, 4 x 4, 5 x 4, 6 x 4),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => by_rows!(simd, 1 x 4, 2 x 2, 3 x 1, 4 x 1, 5 x 1, 6 x 1),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Self::Wasm(simd) => by_rows!(simd, 1 x 2, 2 x 1, 3 x 1, 4 x 1, 5 x 1, 6 x 1),
        }
    }
}

/// Covers a strip of `R` rows with tiles of `P` panels, and the rest with narrower ones.
///
/// # Safety
/// As for [`Tiles::run`].
#[inline(never)]
unsafe fn sweep<S: Simd, const R: usize, const P: usize>(simd: S, strip: &Strip<'_>) {
    simd.vectorize(
        #[inline(always)]
        || {
            // A browser's compiler hoists an unrolled loop's loads, and then runs out of registers.
            let unrolled = !cfg!(target_arch = "wasm32")
                && R >= MIN_UNROLLED_ROWS
                && strip.b.row_stride == PANEL
                && strip.prefetch.row_step <= LINE_BYTES / 2;
            let (panels, mut done) = (strip.cols.div_ceil(PANEL), 0);
            macro_rules! tile {
                ($panels:expr) => {{
                    // SAFETY: the caller's promise; these panels are inside the strip, and their
                    // rows are adjacent if `unrolled`.
                    unsafe {
                        if unrolled {
                            tile::<S, R, { $panels }, true>(simd, strip, done);
                        } else {
                            tile::<S, R, { $panels }, false>(simd, strip, done);
                        }
                    }
                    $panels
                }};
            }
            let has_narrower = P == TILE_PANELS && R >= MIN_UNROLLED_ROWS;
            while done < panels {
                // One panel alone has too few sums to hide their latency, so none is left over.
                done += match panels - done {
                    3 | 5 if has_narrower => tile!(3),
                    2 if has_narrower => tile!(2),
                    left if left >= P => tile!(P),
                    _ => tile!(1),
                };
            }
        },
    );
    if let Some(Finish { activation: Some(activation), .. }) = strip.finish
        && activation.limits().is_none()
    {
        // SAFETY: the caller's promise.
        unsafe { activate(simd, activation, strip) };
    }
}

/// `UNROLLED` is for blocks of B that several strips share, where a few rows' prefetches are enough.
///
/// # Safety
/// As for [`Tiles::run`]; the strip must have `R` rows, and `P` panels from `panel` on. With
/// `UNROLLED`, the rows of a panel must be adjacent.
#[inline(always)]
unsafe fn tile<S: Simd, const R: usize, const P: usize, const UNROLLED: bool>(
    simd: S,
    strip: &Strip<'_>,
    panel: usize,
) {
    prefetch_outputs::<R, P>(strip, panel);
    // SAFETY: the caller's promise.
    unsafe {
        if !cfg!(target_arch = "wasm32") || R <= 2 {
            return finish(
                simd,
                strip,
                panel,
                accumulate::<S, R, P, UNROLLED>(simd, strip, 0, panel),
            );
        }
        // A line takes four registers there, and an x86 host has sixteen. So rows go two at a time.
        let mut sums = [[S::Line::splat(simd, 0.0); P]; R];
        let (pairs, last) = sums.as_chunks_mut();
        for (index, pair) in pairs.iter_mut().enumerate() {
            *pair = accumulate::<S, 2, P, UNROLLED>(simd, strip, 2 * index, panel);
        }
        if let [last] = last {
            [*last] = accumulate::<S, 1, P, UNROLLED>(simd, strip, R - 1, panel);
        }
        finish(simd, strip, panel, sums);
    }
}

/// Fetches a tile's outputs and residual while its sums are being made.
#[inline(always)]
fn prefetch_outputs<const R: usize, const P: usize>(strip: &Strip<'_>, panel: usize) {
    let out = strip.out.wrapping_add(panel * PANEL);
    let residual = strip.finish.and_then(|finish| Some((finish.residual?, finish.residual_stride)));
    for r in 0..R {
        for p in 1..=P {
            // The last value, as a row that straddles two lines shares the first with the tile before.
            prefetch(out.wrapping_add(r * strip.out_stride + p * PANEL - 1));
            if let Some((residual, stride)) = residual {
                prefetch(residual.wrapping_add(r * stride + (panel + p) * PANEL - 1));
            }
        }
    }
}

/// The sums of `R` rows of a tile, over the strip's whole depth.
///
/// # Safety
/// As for [`tile`].
#[inline(always)]
unsafe fn accumulate<S: Simd, const R: usize, const P: usize, const UNROLLED: bool>(
    simd: S,
    strip: &Strip<'_>,
    first_row: usize,
    panel: usize,
) -> [[S::Line; P]; R] {
    let Panels { start, row_stride, panel_stride } = strip.b;
    let Prefetch { offset, panel_step, group_step, row_step } = strip.prefetch;
    let row_stride = if UNROLLED { PANEL } else { row_stride };
    let hops =
        [row_step, row_step, row_step, group_step.wrapping_sub(row_step.wrapping_mul(GROUP - 1))];
    let mut b = start.wrapping_add(panel * panel_stride);
    let mut ahead = start.wrapping_byte_add(offset).wrapping_byte_add(panel * panel_step);
    let mut sums = [[S::Line::splat(simd, 0.0); P]; R];
    for piece in strip.a {
        macro_rules! add_term {
            ($i:expr, $fetch:expr) => {
                for p in 0..P {
                    if let Some::<*const f32>(address) = $fetch {
                        prefetch(address.wrapping_byte_add(p * panel_step));
                    }
                    // SAFETY: `b` is at a row of the first of `P` readable panels.
                    let line = unsafe { S::Line::read(simd, b.add(p * panel_stride)) };
                    for r in 0..R {
                        // SAFETY: each of these rows of the piece holds `depth` values.
                        let factor = S::Line::splat(simd, unsafe { *piece[first_row + r].add($i) });
                        sums[r][p] = factor.mul_add(line, sums[r][p]);
                    }
                }
                b = b.wrapping_add(row_stride);
            };
        }
        let grouped = if UNROLLED { strip.depth / GROUP * GROUP } else { 0 };
        for group in 0..grouped / GROUP {
            let i = group * GROUP;
            add_term!(i, Some(ahead));
            add_term!(i + 1, None);
            // For one panel, a test would cost as much as the prefetch that it saves.
            add_term!(i + 2, (P == 1).then_some(ahead.wrapping_byte_add(2 * row_step)));
            add_term!(i + 3, None);
            if P > 1 && row_step > LINE_BYTES / GROUP {
                for p in 0..P {
                    prefetch(ahead.wrapping_byte_add(2 * row_step + p * panel_step));
                }
            }
            ahead = ahead.wrapping_byte_add(group_step);
        }
        for i in grouped..strip.depth {
            add_term!(i, Some(ahead));
            ahead = ahead.wrapping_byte_add(hops[i % GROUP]);
        }
    }
    sums
}

/// Adds earlier sums and the epilogue's terms to a tile's sums, and stores them.
///
/// # Safety
/// As for [`tile`].
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn finish<S: Simd, const R: usize, const P: usize>(
    simd: S,
    strip: &Strip<'_>,
    panel: usize,
    mut sums: [[S::Line; P]; R],
) {
    let out = strip.out.wrapping_add(panel * PANEL);
    let residual = strip.finish.and_then(|finish| Some((finish.residual?, finish.residual_stride)));
    macro_rules! update {
        (|$sum:ident, $r:pat_param, $p:pat_param| $value:expr) => {
            for r in 0..R {
                for p in 0..P {
                    let ($sum, $r, $p) = (sums[r][p], r, p);
                    sums[r][p] = $value;
                }
            }
        };
    }
    let last = PANEL.min(strip.cols - (panel + P - 1) * PANEL);
    macro_rules! read {
        ($row:expr, $p:ident) => {
            read_part::<S, S::Line>(
                simd,
                $row.add($p * PANEL),
                (S::HAS_MASKS && $p == P - 1).then_some(last),
            )
        };
    }
    // SAFETY: the outputs, the bias and the residual each cover `R` rows of the strip's columns.
    unsafe {
        let out_stride = strip.out_stride;
        if strip.accumulate {
            update!(|sum, r, p| sum + read!(out.add(r * out_stride), p));
        }
        if let Some(Finish { alpha, bias, .. }) = strip.finish {
            if alpha != 1.0 {
                update!(|sum, _, _| sum * alpha);
            }
            if let Some(bias) = bias {
                update!(|sum, _, p| sum + read!(bias.add(panel * PANEL), p));
            }
        }
        if let Some((residual, stride)) = residual {
            update!(|sum, r, p| sum + read!(residual.add(r * stride + panel * PANEL), p));
        }
        // The commonest activations are small enough to be repeated in every tile.
        if let Some([min, max]) = strip.finish.and_then(|finish| finish.activation?.limits()) {
            let (min, max) = (S::Line::splat(simd, min), S::Line::splat(simd, max));
            update!(|sum, _, _| clamp(sum, min, max));
        }
        for r in 0..R {
            for p in 0..P {
                let len = (S::HAS_MASKS && p == P - 1).then_some(last);
                write_part(sums[r][p], out.add(r * out_stride + p * PANEL), len);
            }
        }
    }
}

/// Applies `activation` to a strip's outputs, which are still in the first-level cache.
///
/// # Safety
/// As for [`Tiles::run`].
#[inline(never)]
pub(super) unsafe fn activate<S: Simd>(simd: S, activation: Activation, strip: &Strip<'_>) {
    simd.vectorize(
        #[inline(always)]
        || {
            for row in 0..strip.rows {
                // SAFETY: the caller owns each row of the strip's outputs.
                let values = unsafe {
                    let start = strip.out.add(row * strip.out_stride);
                    std::slice::from_raw_parts_mut(start, strip.cols)
                };
                let done = activation.apply_in_lockstep(simd, None, values);
                map_vectors(
                    simd,
                    None,
                    &mut values[done..],
                    0.0,
                    #[inline(always)]
                    |x| activation.apply(simd, x),
                );
            }
        },
    );
}
