//! The transforms along one axis.
//!
//! Three taps are a polynomial, which is evaluated at zero, at pairs of opposite points, and at
//! infinity. Outputs and inputs go through the transposes of evaluation and of interpolation.

use crate::simd::prelude::*;

/// The values along one side of a patch, or of a tile. Smaller ones use the front.
pub(super) type Side<S> = [<S as Simd>::Line; MAX_SPAN];

/// The inputs along one side of the largest patch.
pub(super) const MAX_SPAN: usize = 6;

/// The transforms for tiles of one size.
pub(super) trait Scheme {
    /// The outputs along one side of a tile.
    const SIDE: usize;
    /// The inputs along one side of a patch.
    const SPAN: usize = Self::SIDE + 2;
    /// For each position, what the three taps are multiplied by.
    const TAPS: &[[f64; 3]];

    fn input<S: Simd>(line: Side<S>) -> Side<S>;
    fn output<S: Simd>(line: Side<S>) -> Side<S>;
}

/// The powers of `point`, over the product of its distances from the other finite points.
const fn powers(point: f32, distances: f32) -> [f64; 3] {
    let (point, distances) = (point as f64, distances as f64);
    [1.0 / distances, point / distances, point * point / distances]
}

const AT_INFINITY: [f64; 3] = [0.0, 0.0, 1.0];

/// Two outputs, from the points 0, ±1 and infinity.
pub(super) struct Two;

impl Scheme for Two {
    const SIDE: usize = 2;
    const TAPS: &[[f64; 3]] =
        &[powers(0.0, -1.0), powers(1.0, 2.0), powers(-1.0, 2.0), AT_INFINITY];

    #[inline(always)]
    fn input<S: Simd>([x0, x1, x2, x3, unused, _]: Side<S>) -> Side<S> {
        [x2 - x0, x2 + x1, x2 - x1, x3 - x1, unused, unused]
    }

    #[inline(always)]
    fn output<S: Simd>([m0, m1, m2, m3, unused, _]: Side<S>) -> Side<S> {
        [m0 + (m1 + m2), (m1 - m2) + m3, unused, unused, unused, unused]
    }
}

/// Four outputs, from the points 0, ±`A`, ±`B` and infinity.
pub(super) struct Four;

// Points on either side of 1 round better than 1 and 2, and all their products here are exact.
const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;

impl Scheme for Four {
    const SIDE: usize = 4;
    const TAPS: &[[f64; 3]] = &[
        powers(0.0, AA * BB),
        powers(A, 2.0 * AA * (AA - BB)),
        powers(-A, 2.0 * AA * (AA - BB)),
        powers(B, 2.0 * BB * (BB - AA)),
        powers(-B, 2.0 * BB * (BB - AA)),
        AT_INFINITY,
    ];

    #[inline(always)]
    fn input<S: Simd>([x0, x1, x2, x3, x4, x5]: Side<S>) -> Side<S> {
        let (even_a, odd_a) = (x2.mul_add(-BB, x4), x1.mul_add(-BB, x3));
        let (even_b, odd_b) = (x2.mul_add(-AA, x4), x1.mul_add(-AA, x3));
        [
            x0.mul_add(AA * BB, x2.mul_add(-(AA + BB), x4)),
            odd_a.mul_add(A, even_a),
            odd_a.mul_add(-A, even_a),
            odd_b.mul_add(B, even_b),
            odd_b.mul_add(-B, even_b),
            x1.mul_add(AA * BB, x3.mul_add(-(AA + BB), x5)),
        ]
    }

    #[inline(always)]
    fn output<S: Simd>([m0, m1, m2, m3, m4, m5]: Side<S>) -> Side<S> {
        let (even_a, odd_a, even_b, odd_b) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_a + even_b,
            odd_b.mul_add(B, odd_a * A),
            even_b.mul_add(BB, even_a * AA),
            odd_b.mul_add(BB * B, odd_a.mul_add(AA * A, m5)),
            m5,
            m5,
        ]
    }
}
