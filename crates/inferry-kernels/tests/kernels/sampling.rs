//! Seeded inputs, and the settings under which vector kernels are tested.

use inferry_kernels::{ThreadPool, simd};

/// A xorshift generator.
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 16) as usize % limit
    }

    /// `len` values between `-range` and `range`.
    pub(crate) fn floats(&mut self, len: usize, range: f32) -> Vec<f32> {
        (0..len).map(|_| (self.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0) * range).collect()
    }

    /// Up to six axes; a few shapes are empty.
    pub(crate) fn shape(&mut self) -> Vec<usize> {
        let rank = self.below(7);
        let limit = [1, 70, 37, 13, 7, 5, 4][rank];
        (0..rank).map(|_| if self.below(60) == 0 { 0 } else { 1 + self.below(limit) }).collect()
    }
}

/// Runs `check` at every instruction set, with three threads so that pieces come out uneven.
pub(crate) fn at_every_level(mut check: impl FnMut(&ThreadPool)) {
    let pool = ThreadPool::new(3);
    for level in simd::supported_levels() {
        simd::with_level(level, || check(&pool));
    }
}

/// The index of row-major `position` in `shape`.
pub(crate) fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for len in index.iter_mut().rev() {
        (*len, position) = (position % *len, position / *len);
    }
    index
}

#[track_caller]
pub(crate) fn assert_near(found: f32, expected: f64, tolerance: f64) {
    let same = found == expected as f32 || (found.is_nan() && expected.is_nan());
    let near = expected.is_finite() && (f64::from(found) - expected).abs() <= tolerance;
    assert!(same || near, "found {found:e}, expected {expected:e}");
}
