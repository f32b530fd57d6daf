//! Strips that end inside a panel, on instruction sets that cannot mask their stores.

use fearless_simd::f32x8;

use super::pack::PANEL;
use super::tile::{Finish, Panels, Strip, TILE_ROWS, Tiles, activate};
use crate::simd::prelude::*;
use crate::simd::{read_part, write_part};
use crate::unary::clamp;

/// The most columns that need only the first half of a panel.
const HALF: usize = PANEL / 2;

/// Computes the whole panels in place, and the last columns through buffers a panel wide.
///
/// # Safety
/// As for [`Tiles::run`].
pub(super) unsafe fn run_edge(tiles: Tiles, strip: &Strip<'_>) {
    let (panels, width) = (strip.cols / PANEL, strip.cols % PANEL);
    let col = panels * PANEL;
    // SAFETY: the caller's promise.
    unsafe { tiles.run(&Strip { cols: col, ..*strip }) };
    if width <= HALF && strip.rows == TILE_ROWS {
        let rest = columns_from(strip, panels);
        // SAFETY: the caller's promise, and the strip has all its rows.
        return unsafe {
            match tiles {
                #[cfg(target_arch = "x86_64")]
                Tiles::Avx2(simd) => run_half(simd, &rest),
                #[cfg(target_arch = "x86_64")]
                Tiles::Avx512(_) => tiles.run(&rest),
                #[cfg(target_arch = "aarch64")]
                Tiles::Neon(simd) => run_half(simd, &rest),
                #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
                Tiles::Wasm(simd) => run_half(simd, &rest),
            }
        };
    }
    let stage = |source: Option<*const f32>, rows: usize, stride: usize| {
        let mut lines = [[0.0; PANEL]; TILE_ROWS];
        if let Some(source) = source {
            for (row, line) in lines[..rows].iter_mut().enumerate() {
                // SAFETY: each source has `width` columns after `col` in each of its rows.
                unsafe { source.add(row * stride + col).copy_to(line.as_mut_ptr(), width) };
            }
        }
        lines
    };
    let mut out = stage(strip.accumulate.then_some(strip.out), strip.rows, strip.out_stride);
    let bias = stage(strip.finish.and_then(|finish| finish.bias), 1, 0);
    let residual_stride = strip.finish.map_or(0, |finish| finish.residual_stride);
    let residual = stage(strip.finish.and_then(|f| f.residual), strip.rows, residual_stride);
    let start = strip.b.start.wrapping_add(panels * strip.b.panel_stride);
    let edge = Strip {
        cols: PANEL,
        b: Panels { start, ..strip.b },
        out: out.as_mut_ptr().cast(),
        out_stride: PANEL,
        finish: strip.finish.map(|finish| Finish {
            bias: finish.bias.and(Some(bias.as_ptr().cast())),
            residual: finish.residual.and(Some(residual.as_ptr().cast())),
            residual_stride: PANEL,
            ..finish
        }),
        ..*strip
    };
    // SAFETY: the buffers hold whole panels, and only `width` columns of each row go back.
    unsafe {
        tiles.run(&edge);
        for (row, line) in out[..strip.rows].iter().enumerate() {
            strip.out.add(row * strip.out_stride + col).copy_from(line.as_ptr(), width);
        }
    }
}

/// What is left of a strip after its first `panels`.
fn columns_from<'a>(strip: &Strip<'a>, panels: usize) -> Strip<'a> {
    let col = panels * PANEL;
    let start = strip.b.start.wrapping_add(panels * strip.b.panel_stride);
    let finish = strip.finish.map(|finish| Finish {
        bias: finish.bias.map(|bias| bias.wrapping_add(col)),
        residual: finish.residual.map(|residual| residual.wrapping_add(col)),
        ..finish
    });
    let (cols, out) = (strip.cols - col, strip.out.wrapping_add(col));
    Strip { cols, b: Panels { start, ..strip.b }, out, finish, ..*strip }
}

/// A tile of half the width, so that layers of 24 or 40 filters do not multiply by padding.
///
/// # Safety
/// As for [`Tiles::run`]; the strip must have [`TILE_ROWS`] rows and at most [`HALF`] columns.
#[inline(never)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn run_half<S: Simd>(simd: S, strip: &Strip<'_>) {
    // SAFETY: B has a whole panel; A, the outputs and the epilogue have the strip's rows and columns.
    simd.vectorize(
        #[inline(always)]
        || unsafe {
            let simd = simd.portable();
            let (mut sums, mut b) = ([f32x8::splat(simd, 0.0); TILE_ROWS], strip.b.start);
            for piece in strip.a {
                for i in 0..strip.depth {
                    let line: f32x8<_> = read_part(simd, b, None);
                    for r in 0..TILE_ROWS {
                        sums[r] = f32x8::splat(simd, *piece[r].add(i)).mul_add(line, sums[r]);
                    }
                    b = b.wrapping_add(strip.b.row_stride);
                }
            }
            let len = (strip.cols < HALF).then_some(strip.cols);
            // Adding -0 changes nothing, not even a zero's sign.
            let bias = match strip.finish.and_then(|finish| finish.bias) {
                Some(bias) => read_part(simd, bias, len),
                None => f32x8::splat(simd, -0.0),
            };
            let limits = strip.finish.and_then(|finish| finish.activation?.limits());
            for r in 0..TILE_ROWS {
                let (mut sum, out) = (sums[r], strip.out.add(r * strip.out_stride));
                if strip.accumulate {
                    sum += read_part::<_, f32x8<_>>(simd, out, len);
                }
                if let Some(Finish { alpha, residual, residual_stride, .. }) = strip.finish {
                    sum = sum * alpha + bias;
                    if let Some(residual) = residual {
                        sum +=
                            read_part::<_, f32x8<_>>(simd, residual.add(r * residual_stride), len);
                    }
                }
                if let Some([min, max]) = limits {
                    sum = clamp(sum, f32x8::splat(simd, min), f32x8::splat(simd, max));
                }
                write_part(sum, out, len);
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
