//! The second half of a transposed convolution.

use std::ops::AddAssign;

use crate::ThreadPool;
use crate::split::split_work;
use crate::window::Windows;

/// Adds each window's patch onto the pixels of `image` under it, and drops what lies on padding.
///
/// `patches` is `[windows, groups, taps, group_channels]`, and `image` is the windows' input.
///
/// # Panics
/// If the lengths disagree.
pub fn overlap_add<T: Copy + AddAssign + Send + Sync>(
    pool: &ThreadPool,
    windows: &Windows,
    (groups, group_channels): (usize, usize),
    patches: &[T],
    image: &mut [T],
) {
    let (channels, taps) = (groups * group_channels, windows.taps());
    windows.check((image.len(), channels), (patches.len(), channels.saturating_mul(taps)));
    // Each thread visits all windows and keeps to its own pixels, so sums keep their order.
    split_work(pool, image, channels, taps, |offset, image| {
        let own = offset / channels..(offset + image.len()) / channels;
        let mut cursor = windows.cursor(0);
        for patch in patches.chunks_exact(channels * taps) {
            let window = cursor.advance();
            for tap in window.taps.iter().filter(|tap| own.contains(&(window.base + tap.offset))) {
                let pixel =
                    &mut image[(window.base + tap.offset) * channels - offset..][..channels];
                for (group, sums) in pixel.chunks_exact_mut(group_channels).enumerate() {
                    let terms = &patch[(group * taps + tap.index) * group_channels..];
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += *term);
                }
            }
        }
    });
}
