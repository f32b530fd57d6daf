//! Products of 8-bit integers, and conversions between them and floats.
//!
//! [`pack`] the right-hand matrix once, then call [`gemm`] for the sums or [`gemm_scaled`] for the
//! real numbers that they stand for. Sums are exact, wrapping only at 32 bits, so every instruction
//! set and number of threads gives the same.
//!
//! ```
//! use inferry_kernels::ThreadPool;
//! use inferry_kernels::gemm::MatRef;
//! use inferry_kernels::int8::{Levels, PackedRef, gemm, pack, packed_len};
//!
//! let pool = ThreadPool::serial();
//! let b = Levels { matrix: MatRef::row_major(&[1, 0xff], 2, 1), zero_points: &[0], signed: true };
//! let mut weights = vec![0; packed_len(2, 1)];
//! pack(&pool, b, &mut weights);
//!
//! let a = Levels { matrix: MatRef::row_major(&[200, 50], 1, 2), zero_points: &[9], signed: false };
//! let mut sums = [0];
//! gemm(&pool, a, PackedRef::new(&weights, 2, 1), &mut sums);
//! assert_eq!(sums, [(200 - 9) - (50 - 9)]);
//! ```

#[cfg(target_arch = "aarch64")]
mod arm;
mod convert;
mod pack;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

pub use convert::{Quantization, range};
pub use pack::{PackedRef, pack, packed_len};
use tile::{Strip, Tiles};

use crate::ThreadPool;
use crate::gemm::{Epilogue, Grid, MatRef, PANEL, blocks};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;
use crate::simd::{self, dispatch};

/// Bytes of A in a task: a quarter of a second-level cache, unless the rows are very long.
const TASK_BYTES: usize = 1 << 17;

/// The limits on a task's rows: enough to pay for fetching B, and few enough to share out.
const TASK_ROWS: (usize, usize) = (96, 288);

/// Bytes in a block of B, which stays in the second-level cache along with A and the next block.
const BLOCK_BYTES: usize = 1 << 16;

/// A matrix of 8-bit integers.
#[derive(Clone, Copy, Debug)]
pub struct Levels<'a> {
    /// The integers' bytes.
    pub matrix: MatRef<'a, u8>,
    /// What is subtracted from them: one for all, or else one for each row of a left-hand matrix
    /// or column of a right-hand one.
    pub zero_points: &'a [u8],
    /// Whether the bytes, those of the zero points too, are `i8` and not `u8`.
    pub signed: bool,
}

impl Levels<'_> {
    fn check(&self, lines: usize) {
        let count = self.zero_points.len();
        assert!(count == 1 || count == lines, "expected 1 or {lines} zero points, found {count}");
    }

    fn zero_point(&self, line: usize) -> u8 {
        self.zero_points[if self.zero_points.len() == 1 { 0 } else { line }]
    }
}

fn level_of(byte: u8, signed: bool) -> i32 {
    if signed { i32::from(byte as i8) } else { i32::from(byte) }
}

/// Writes the product of `a` and `b`, each less its zero points, into the row-major `out`.
///
/// # Panics
/// If the sizes disagree, or the rows of `a` are not contiguous.
pub fn gemm(pool: &ThreadPool, a: Levels<'_>, b: PackedRef<'_>, out: &mut [i32]) {
    multiply(pool, a, b, out, &|_, sums, out| out.copy_from_slice(sums));
}

/// Like [`gemm`], but multiplies each sum by its column's scale and then applies the epilogue.
///
/// # Panics
/// As [`gemm`] does, or unless there is one scale or one for each column.
pub fn gemm_scaled(
    pool: &ThreadPool,
    a: Levels<'_>,
    b: PackedRef<'_>,
    scales: &[f32],
    epilogue: &Epilogue<'_>,
    out: &mut [f32],
) {
    let (level, n) = (simd::level(), b.cols());
    assert!(scales.len() == 1 || scales.len() == n, "expected 1 or {n} scales");
    epilogue.check(a.matrix.rows(), n);
    multiply(pool, a, b, out, &|at, sums, out| {
        dispatch!(level, _simd => {
            let pairs = out.iter_mut().zip(sums);
            if let [scale] = *scales {
                for (out, &sum) in pairs {
                    *out = sum as f32 * scale;
                }
            } else {
                for ((out, &sum), scale) in pairs.zip(&scales[at % n..]) {
                    *out = sum as f32 * scale;
                }
            }
        });
        epilogue.apply(level, n, at, out);
    });
}

/// Turns the sums of a part of a row, which starts at the given position, into outputs.
type Finish<'a, T> = dyn Fn(usize, &[i32], &mut [T]) + Sync + 'a;

fn multiply<T: Send>(
    pool: &ThreadPool,
    a: Levels<'_>,
    b: PackedRef<'_>,
    out: &mut [T],
    finish: &Finish<'_, T>,
) {
    let (m, k, n) = (a.matrix.rows(), a.matrix.cols(), b.cols());
    assert_eq!(k, b.rows(), "cannot multiply {m} x {k} by {} x {n}", b.rows());
    assert_eq!(Some(out.len()), m.checked_mul(n), "the output must hold {m} x {n} values");
    assert_eq!(a.matrix.col_stride(), 1, "the rows of A must be contiguous");
    a.check(m);
    if out.is_empty() {
        return;
    }
    let tiles = Tiles::choose(simd::level(), b.pairs_fit());
    let max_rows = (TASK_BYTES / k.max(1)).clamp(TASK_ROWS.0, TASK_ROWS.1);
    // Each task packs its rows of A, so tasks are few, and differ in rows where there are enough.
    const TASKS_PER_THREAD: usize = 2;
    const FEWEST_ROWS: usize = 48;
    let share = m.div_ceil(TASKS_PER_THREAD * pool.threads()).max(FEWEST_ROWS);
    let max_rows = if pool.threads() > 1 { max_rows.min(share) } else { max_rows };
    let grid = Grid::with_limit(pool.threads(), (m, k, n), max_rows, TASKS_PER_THREAD);
    let out = SharedMut::new(out);
    pool.run(grid.tasks(), |task| {
        let (rows, cols) = grid.task(task);
        multiply_region(tiles, a, b, rows, cols, &mut |at, sums| {
            // SAFETY: the output holds `m * n` values, and the grid gives each to one task.
            let out = unsafe { std::slice::from_raw_parts_mut(out.ptr().add(at), sums.len()) };
            finish(at, sums, out);
        });
    });
}

/// Hands each piece of a row of sums to `emit`, with its position in the whole output.
fn multiply_region(
    tiles: Tiles,
    a: Levels<'_>,
    b: PackedRef<'_>,
    rows: Range<usize>,
    cols: Range<usize>,
    emit: &mut dyn FnMut(usize, &[i32]),
) {
    let (height, strip_len) = (tiles.rows(), tiles.strip_len(b.rows()));
    let strips = rows.len().div_ceil(height);
    let pair_bytes = 2 * size_of::<i32>() * pack::panel_len(b.rows());
    let width = (BLOCK_BYTES / pair_bytes).max(1) * 2 * PANEL;
    with_scratch(height * width + strips * strip_len, |scratch| {
        // SAFETY: `f32` and `i32` have one size and alignment, and any bits are valid for both.
        let scratch = unsafe { &mut *(std::ptr::from_mut(scratch) as *mut [i32]) };
        let (sums, packed_a) = scratch.split_at_mut(height * width);
        for (rows, strip) in blocks(rows.clone(), height).zip(packed_a.chunks_mut(strip_len)) {
            tiles.pack_strip(a, rows, strip);
        }
        for cols in blocks(cols, width) {
            let panels = b.panels(cols.clone());
            let parts = blocks(rows.clone(), height).zip(packed_a.chunks(strip_len));
            for (index, (rows, a)) in parts.enumerate() {
                let strip = Strip { a, rows: rows.len(), panels, depth: b.rows(), index, strips };
                tiles.run(&strip, sums);
                for (row, sums) in rows.zip(sums.chunks(cols.len().next_multiple_of(PANEL))) {
                    emit(row * b.cols() + cols.start, &sums[..cols.len()]);
                }
            }
        }
    });
}
