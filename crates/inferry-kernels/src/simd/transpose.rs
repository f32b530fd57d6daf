//! Transposes in registers.

use fearless_simd::{SimdBase, f32x4};

use super::vector::Simd;

/// The side of a transposed square: four values fill the narrowest vector.
pub(crate) const QUAD: usize = 4;

/// The columns of a square. It only moves bits, so it serves any 32-bit elements.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(
    simd: S,
    [a, b, c, d]: [&[f32; QUAD]; QUAD],
) -> [[f32; QUAD]; QUAD] {
    let (low_ac, high_ac) = f32x4::load_array_ref(simd.portable(), a).interleave(*c);
    let (low_bd, high_bd) = f32x4::load_array_ref(simd.portable(), b).interleave(*d);
    let ((first, second), (third, fourth)) =
        (low_ac.interleave(low_bd), high_ac.interleave(high_bd));
    [*first, *second, *third, *fourth]
}
