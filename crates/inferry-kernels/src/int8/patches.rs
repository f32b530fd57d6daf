//! Packing the levels under a convolution's windows as the rows of a product (im2col).

use std::ops::Range;

use super::tile::Tiles;
use super::{Image, QuantizedMatrix};
use crate::conv::FilterShape;
use crate::gemm::{MatRef, blocks};
use crate::simd::{Level, dispatch};
use crate::window::Windows;

/// Where the rows of patches go.
pub(super) trait Rows {
    /// Copies `len` levels to position `at` of each row in `slots`. The first row's are at the start
    /// of `source`, and each next row's are `stride` further on.
    fn put_run(&mut self, slots: Range<usize>, at: usize, source: (&[u8], usize), len: usize);
}

/// Plain rows that follow each other.
struct Patches {
    levels: Vec<u8>,
    depth: usize,
}

impl Rows for Patches {
    #[inline(always)]
    fn put_run(&mut self, slots: Range<usize>, at: usize, source: (&[u8], usize), len: usize) {
        let target = &mut self.levels[slots.start * self.depth + at..];
        copy_rows(slots.len(), len, source, (target, self.depth), 0);
    }
}

/// Packs a group's channels under the windows of `pixels`, one strip at a time.
pub(super) fn pack_windows(
    windows: &Windows,
    (shape, group): (FilterShape, usize),
    x: Image<'_>,
    (level, tiles): (Level, Tiles),
    pixels: Range<usize>,
    strips: &mut [i32],
) {
    let (depth, width, channels) = (shape.depth(), shape.group_channels, shape.channels());
    let parts = blocks(pixels.clone(), tiles.rows()).zip(strips.chunks_mut(tiles.strip_len(depth)));
    let (zero_points, signed) = (&[x.zero_point][..], x.signed);
    if depth == 0 || (shape.groups == 1 && windows.are_pixels()) {
        let matrix = MatRef::row_major(x.values, windows.output_pixels(), depth);
        let a = QuantizedMatrix { matrix, zero_points, signed };
        return parts.for_each(|(rows, strip)| tiles.pack_strip(a, rows, strip));
    }
    let mut cursor = windows.cursor(pixels.start);
    let stride = windows.axes.last().map_or(0, |axis| axis.stride).saturating_mul(channels);
    let padding = vec![x.zero_point; depth];
    macro_rules! gather {
        ($rows:expr, $count:expr) => {
            let mut done = 0;
            while done < $count {
                let (window, alike) = cursor.advance_alike($count - done);
                let slots = done..done + alike;
                if window.taps.len() < shape.taps {
                    $rows.put_run(slots.clone(), 0, (&padding, 0), depth);
                }
                // Taps that are neighbours in the image are copied together.
                let runs = window.taps.chunk_by(|tap, next| {
                    shape.groups == 1
                        && (next.index, next.offset) == (tap.index + 1, tap.offset + 1)
                });
                for run in runs {
                    let source =
                        &x.values[(window.base + run[0].offset) * channels + group * width..];
                    $rows.put_run(
                        slots.clone(),
                        run[0].index * width,
                        (source, stride),
                        run.len() * width,
                    );
                }
                done += alike;
            }
        };
    }
    if tiles.takes_runs() {
        return dispatch!(level, _simd => for (rows, strip) in parts {
            let mut writer = tiles.writer(signed, strip);
            (0..rows.len()).for_each(|slot| writer.start_row(slot, x.zero_point, 0));
            gather!(writer, rows.len());
        });
    }
    let mut patches = Patches { levels: vec![0; tiles.rows() * depth], depth };
    for (rows, strip) in parts {
        dispatch!(level, _simd => { gather!(patches, rows.len()); });
        let matrix = MatRef::row_major(&patches.levels, rows.len(), depth);
        tiles.pack_strip(QuantizedMatrix { matrix, zero_points, signed }, 0..rows.len(), strip);
    }
}

/// Copies `len` bytes of each of `rows` rows, and flips the bits of `flip` in each. Source and target
/// each come with their distance between rows.
#[inline(always)]
pub(super) fn copy_rows(
    rows: usize,
    len: usize,
    (source, source_stride): (&[u8], usize),
    (target, target_stride): (&mut [u8], usize),
    flip: u8,
) {
    let Some(last) = rows.checked_sub(1) else { return };
    let source = source[..last * source_stride + len].as_ptr();
    let target = target[..last * target_stride + len].as_mut_ptr();
    // Pieces of a constant length need no call. The last may overlap the one before it.
    macro_rules! in_pieces {
        ($piece:literal) => {
            for start in (0..len).step_by($piece) {
                let start = start.min(len - $piece);
                for row in 0..rows {
                    // SAFETY: both slices were cut to these rows, and the piece ends within `len`.
                    unsafe {
                        let mut piece =
                            source.add(row * source_stride + start).cast::<[u8; $piece]>().read();
                        piece.iter_mut().for_each(|byte| *byte ^= flip);
                        target.add(row * target_stride + start).cast::<[u8; $piece]>().write(piece);
                    }
                }
            }
        };
    }
    match len {
        64.. => in_pieces!(64),
        32.. => in_pieces!(32),
        16.. => in_pieces!(16),
        4.. => in_pieces!(4),
        _ => in_pieces!(1),
    }
}
