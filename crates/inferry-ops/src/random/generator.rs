//! Pseudo-random numbers, by SplitMix64. They are not fit for secrets.

use std::f64::consts::TAU;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use inferry_tensor::DType;

/// The odd number nearest to 2^64 over the golden ratio.
const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

/// A node's source of generators. Each run gets its own, so concurrent runs share no lock.
pub(super) struct Stream(AtomicU64);

impl Stream {
    pub(super) fn new(seed: Option<u64>) -> Stream {
        let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        Stream(Generator(seed).bits().into())
    }

    pub(super) fn next_run(&self) -> Generator {
        Generator(Generator(self.0.fetch_add(INCREMENT, Ordering::Relaxed)).bits())
    }
}

pub(super) struct Generator(u64);

impl Generator {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(INCREMENT);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform in [0, 1), and exact in `dtype`, so that narrowing cannot round it up to 1.
    pub(super) fn fraction_in(&mut self, dtype: DType) -> f64 {
        let digits = match dtype {
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        (self.bits() >> (64 - digits)) as f64 / (1u64 << digits) as f64
    }

    /// Uniform in [0, 1).
    pub(super) fn fraction(&mut self) -> f64 {
        self.fraction_in(DType::F64)
    }

    /// Standard normal, by the Box-Muller transform.
    pub(super) fn normal(&mut self) -> f64 {
        (-2.0 * libm::log(1.0 - self.fraction())).sqrt() * libm::cos(TAU * self.fraction())
    }
}
