//! The maximum of each window of channels-last images of bytes.

use crate::ThreadPool;
use crate::simd::{self, dispatch};
use crate::split::split_work;
use crate::window::Windows;

/// Writes the largest level in each window and channel of `x`, whose bytes are `i8` if `signed`.
/// Padding never counts, and a window that has nothing else gives the lowest level.
///
/// # Panics
/// If the lengths of `x` and `out` disagree with `windows` and `channels`.
pub fn max_pool(
    pool: &ThreadPool,
    windows: &Windows,
    channels: usize,
    (x, signed): (&[u8], bool),
    out: &mut [u8],
) {
    windows.check((x.len(), channels), (out.len(), channels));
    // With the sign flipped, signed bytes order as unsigned ones do.
    let (level, flip) = (simd::level(), if signed { 0x80 } else { 0 });
    split_work(pool, out, channels, windows.taps().div_ceil(4), |offset, out| {
        let mut cursor = windows.cursor(offset / channels);
        dispatch!(level, _simd => for pixel in out.chunks_exact_mut(channels) {
            let window = cursor.advance();
            let source = |offset: usize, first: usize| &x[(window.base + offset) * channels + first..];
            let (lines, rest) = pixel.as_chunks_mut::<32>();
            for (line, first) in lines.iter_mut().zip((0..).step_by(32)) {
                *line = largest(window.taps.iter().map(|tap| source(tap.offset, first)), flip);
            }
            for (out, first) in rest.iter_mut().zip(lines.len() * 32..) {
                [*out] = largest(window.taps.iter().map(|tap| source(tap.offset, first)), flip);
            }
        });
    });
}

/// The largest in each of the first `N` places of `sources`.
#[inline(always)]
fn largest<'a, const N: usize>(sources: impl Iterator<Item = &'a [u8]>, flip: u8) -> [u8; N] {
    let mut most = [0; N];
    for source in sources {
        for (most, level) in most.iter_mut().zip(&source[..N]) {
            *most = (level ^ flip).max(*most);
        }
    }
    most.iter_mut().for_each(|level| *level ^= flip);
    most
}
