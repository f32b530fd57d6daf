//! Chooses the scales that blocks of weights are rounded with.

use super::Blocks;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch};

/// Columns whose scales are chosen side by side.
pub const SCALED_COLUMNS: usize = 16;

/// How many steps are tried for the largest value on each side of the usual, and their distance.
const TRIES: i8 = 10;
const SPACING: f32 = 0.125;

/// The scale for each column of a block of finite `rows`, in a format without zero points.
///
/// At 8 bits, the value of the largest magnitude gets code 0, the farthest from the middle. With
/// fewer, scales near that one are tried too, each is fitted to the codes that it gives, and the
/// one with the least squared error wins. Each error counts by its weight's magnitude: a language
/// model suffers most where its large weights are off.
pub fn choose_scales(
    level: Level,
    format: Blocks,
    rows: &[[f32; SCALED_COLUMNS]],
) -> [f32; SCALED_COLUMNS] {
    dispatch!(level, simd => search(simd, format, rows))
}

#[inline(always)]
fn search<S: Simd>(
    simd: S,
    format: Blocks,
    rows: &[[f32; SCALED_COLUMNS]],
) -> [f32; SCALED_COLUMNS] {
    let (zero, one, middle) =
        (S::Line::splat(simd, 0.0), S::Line::splat(simd, 1.0), format.middle());
    let mut largest = zero;
    for row in rows {
        let values = S::Line::from_slice(simd, row);
        largest = largest.abs().is_less(values.abs()).select(values, largest);
    }
    let (mut best, mut most) = (S::Line::splat(simd, -middle.recip()), zero);
    if format.bits < 8 {
        // Relative to the largest value, nothing overflows.
        let divisor = largest.simd_eq(zero).select(one, largest);
        let mut shares = Vec::with_capacity(rows.len());
        for row in rows {
            shares.push(S::Line::from_slice(simd, row) / divisor);
        }
        for offset in -TRIES..=TRIES {
            let (steps, mut overlap, mut norm) =
                (-middle + f32::from(offset) * SPACING, zero, zero);
            for &share in &shares {
                let code = (share * steps).round_ties_even().max(-middle).min(middle - 1.0);
                let weighted = code * share.abs();
                (overlap, norm) = (weighted.mul_add(share, overlap), weighted.mul_add(code, norm));
            }
            // The fitted scale takes this much off the squared error.
            let gain = overlap * overlap / norm;
            let is_better = most.is_less(gain);
            (best, most) = (is_better.select(overlap / norm, best), is_better.select(gain, most));
        }
    }
    let mut scales = [0.0; SCALED_COLUMNS];
    (best * largest).store_slice(&mut scales);
    scales
}
