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
/// Each is the value of a bfloat16.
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
    scales.map(|scale| to_bfloat16(scale, f32::MAX / middle))
}

/// The nearest bfloat16 whose magnitude is at most `limit`.
fn to_bfloat16(value: f32, limit: f32) -> f32 {
    let bits = (value.abs().to_bits() + (1 << 15)).min(limit.to_bits());
    f32::from_bits(bits >> 16 << 16).copysign(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The squared error of a column, each weight's counted by its magnitude.
    fn error(column: &[f32], scale: f32) -> f64 {
        let scale = f64::from(scale);
        let term = |weight: f64| {
            let rounded =
                if scale == 0.0 { 0.0 } else { (weight / scale).round().clamp(-8.0, 7.0) * scale };
            weight.abs() * (weight - rounded).powi(2)
        };
        column.iter().map(|&weight| term(weight.into())).sum()
    }

    #[test]
    fn a_searched_scale_is_no_worse_than_that_of_the_largest_weight() {
        let format = Blocks::new(4, 32);
        let weight = |row: usize, column: usize| {
            let usual = ((row * 37 + column * 101) as f32).sin();
            match column {
                0 => 0.0,
                1 => 0.25,
                2 if row == 5 => 1e4,
                3 => usual * 1e38,
                4 => usual * 1e-30,
                _ => usual.powi(3),
            }
        };
        let rows =
            Vec::from_iter((0..32).map(|row| std::array::from_fn(|column| weight(row, column))));
        let mut gains = 0;
        for (index, scale) in
            choose_scales(crate::simd::level(), format, &rows).into_iter().enumerate()
        {
            let column = Vec::from_iter(rows.iter().map(|row| row[index]));
            let largest =
                column.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap();
            // Either scale is held in 16 bits.
            let plain_scale = half::bf16::from_f32(largest / -8.0).to_f32();
            let (searched, plain) = (error(&column, scale), error(&column, plain_scale));
            assert!(searched <= plain * 1.001, "column {index}: {searched} against {plain}");
            gains += usize::from(searched < plain * 0.95);
        }
        assert!(gains > SCALED_COLUMNS / 2, "{gains}");
    }

    #[test]
    fn scales_fit_16_bits_and_no_code_overflows() {
        let row = std::array::from_fn(|column| {
            f32::MAX * [1.0, -1.0, 0.0, 1e-39][column % 4] / (1 + column / 4) as f32
        });
        for format in [Blocks::new(4, 32), Blocks::new(8, 32)] {
            let scales = choose_scales(crate::simd::level(), format, &[row; 32]);
            assert!(crate::gemm::are_bfloat16(&scales));
            assert!(scales.iter().all(|scale| (scale * format.middle()).is_finite()), "{scales:?}");
        }
    }
}
