//! Copies a strided view into contiguous memory: transposing, slicing, expanding and tiling.

use crate::ThreadPool;
use crate::broadcast::Walk;
use crate::simd::{self, Level, QUAD, dispatch};
use crate::split::{LINE, split_work};

/// A view of a slice: the element at `index` is `source[offset + index . strides]`.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The distance in elements along each axis: 0 repeats, and a negative one reverses.
    pub strides: &'a [isize],
    /// The position of the first element.
    pub offset: usize,
}

impl Strided<'_> {
    fn walk(&self, out_len: usize) -> Walk {
        let walk = Walk::strided(self.shape, &[self.strides]);
        assert_eq!(walk.size(), out_len, "the output does not fit the view");
        walk
    }
}

/// Copies `view` of `source` to `out` in row-major order. Elements are `element_size` bytes long.
///
/// # Panics
/// If `element_size` is not 1, 2, 4, 8 or 16, the view leaves `source`, or `out` has another size.
pub fn copy_strided(
    pool: &ThreadPool,
    element_size: usize,
    source: &[u8],
    view: Strided<'_>,
    out: &mut [u8],
) {
    match element_size {
        1 => copy_sized::<1>(pool, source, view, out),
        2 => copy_sized::<2>(pool, source, view, out),
        4 => copy_sized::<4>(pool, source, view, out),
        8 => copy_sized::<8>(pool, source, view, out),
        16 => copy_sized::<16>(pool, source, view, out),
        _ => panic!("no element is {element_size} bytes long"),
    }
}

/// [`copy_strided`] for elements that are not plain bytes, such as strings.
pub fn clone_strided<T: Clone>(source: &[T], view: Strided<'_>, out: &mut [T]) {
    copy_runs(&view.walk(out.len()), 0, source, view.offset, out);
}

fn copy_sized<const N: usize>(pool: &ThreadPool, source: &[u8], view: Strided<'_>, out: &mut [u8]) {
    let (source, _) = source.as_chunks::<N>();
    let (out, excess) = out.as_chunks_mut::<N>();
    assert!(excess.is_empty(), "the output does not fit the view");
    let walk = view.walk(out.len());
    let (columns, step) = (walk.run_len(), walk.steps()[0]);
    if step > 1
        && let Some(rows) = walk.over_runs().filter(|rows| rows.steps()[0] == 1)
    {
        let level = simd::level();
        split_work(pool, out, columns, 2, |first, out| {
            for run in rows.runs(first / columns, out.len() / columns) {
                let source = &source[view.offset.wrapping_add_signed(run.offsets[0])..];
                let out = &mut out[run.start * columns..][..run.len * columns];
                transpose(level, source, step as usize, columns, out);
            }
        });
    } else {
        split_work(pool, out, LINE, 1, |first, out| {
            copy_runs(&walk, first, source, view.offset, out)
        });
    }
}

fn copy_runs<T: Clone>(walk: &Walk, first: usize, source: &[T], offset: usize, out: &mut [T]) {
    let step = walk.steps()[0];
    for run in walk.runs(first, out.len()) {
        let (at, out) = (offset.wrapping_add_signed(run.offsets[0]), run.of(out));
        match step {
            0 => out.fill(source[at].clone()),
            1 => out.clone_from_slice(&source[at..][..run.len]),
            _ => {
                for (index, out) in out.iter_mut().enumerate() {
                    out.clone_from(&source[at.wrapping_add_signed(index as isize * step)]);
                }
            }
        }
    }
}

/// Sets `out[row * columns + column]` to `source[column * stride + row]`.
///
/// It works in bands of rows as deep as a cache line, so that each line is read once.
fn transpose<const N: usize>(
    level: Level,
    source: &[[u8; N]],
    stride: usize,
    columns: usize,
    out: &mut [[u8; N]],
) {
    // The colours of an image are too few for tiles.
    match (N, columns) {
        (1 | 4, 2) => return interleave::<N, 2>(level, source, stride, out),
        (1 | 4, 3) => return interleave::<N, 3>(level, source, stride, out),
        _ => {}
    }
    for (index, band) in out.chunks_mut(LINE * columns).enumerate() {
        let (source, rows) = (&source[index * LINE..], band.len() / columns);
        let (mut tiled_rows, mut tiled_columns) = (0, 0);
        if N == 4 {
            (tiled_rows, tiled_columns) = (rows - rows % QUAD, columns - columns % QUAD);
            let (source, band) = (source.as_flattened(), band.as_flattened_mut());
            transpose_tiles(level, source, stride, band, columns, [tiled_rows, tiled_columns]);
        }
        let first_column = if tiled_rows == rows { tiled_columns } else { 0 };
        for column in first_column..columns {
            let first_row = if column < tiled_columns { tiled_rows } else { 0 };
            for row in first_row..rows {
                band[row * columns + column] = source[column * stride + row];
            }
        }
    }
}

/// [`transpose`] for a constant number of columns, which the compiler turns into shuffles.
fn interleave<const N: usize, const COLUMNS: usize>(
    level: Level,
    source: &[[u8; N]],
    stride: usize,
    out: &mut [[u8; N]],
) {
    let out = out.as_chunks_mut::<COLUMNS>().0;
    dispatch!(level, _simd => {
        let rows = out.len();
        let planes: [&[[u8; N]]; COLUMNS] =
            std::array::from_fn(|column| &source[column * stride..][..rows]);
        for (row, out) in out.iter_mut().enumerate() {
            for (out, plane) in out.iter_mut().zip(planes) {
                *out = plane[row];
            }
        }
    });
}

/// Transposes whole tiles of 32-bit elements in registers. Strides count elements.
fn transpose_tiles(
    level: Level,
    source: &[u8],
    stride: usize,
    out: &mut [u8],
    out_stride: usize,
    [rows, columns]: [usize; 2],
) {
    dispatch!(level, simd => for column in (0..columns).step_by(QUAD) {
        for row in (0..rows).step_by(QUAD) {
            let mut tile = [[0.0; QUAD]; QUAD];
            for (index, line) in tile.iter_mut().enumerate() {
                let at = 4 * ((column + index) * stride + row);
                for (value, bytes) in line.iter_mut().zip(source[at..at + 16].as_chunks().0) {
                    *value = f32::from_ne_bytes(*bytes);
                }
            }
            for (index, line) in simd::transpose(simd, tile.each_ref()).into_iter().enumerate() {
                let at = 4 * ((row + index) * out_stride + column);
                for (bytes, value) in out[at..at + 16].as_chunks_mut().0.iter_mut().zip(line) {
                    *bytes = value.to_ne_bytes();
                }
            }
        }
    });
}
