//! Strips that end inside a panel, on instruction sets that cannot mask their stores.

use super::pack::PANEL;
use super::tile::{Finish, Panels, Strip, TILE_ROWS, Tiles};

/// Computes the whole panels in place, and the last columns through buffers a panel wide.
///
/// # Safety
/// As for [`Tiles::run`].
pub(super) unsafe fn run_edge(tiles: Tiles, strip: &Strip<'_>) {
    let (panels, width) = (strip.cols / PANEL, strip.cols % PANEL);
    let col = panels * PANEL;
    // SAFETY: the caller's promise.
    unsafe { tiles.run(&Strip { cols: col, ..*strip }) };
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
