//! The choice of tiles on x86-64.

mod avx2;
mod avx512;

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use self::avx2::{Avx2Bytes, Avx2Widened, AvxVnni};
use self::avx512::{Avx512Bytes, Avx512Vnni, Avx512Widened};
use super::tile::{self, Dot, Strip, Tiles};
use super::{PackedRef, Quantization};
use crate::simd::{Level, Token};

/// The tiles of a [`Dot`], compiled for the features that it needs.
macro_rules! tiles {
    ($level:ident, $dot:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        fn run(strip: &Strip<'_>, out: &mut [i32]) {
            // SAFETY: this function has the features.
            unsafe { tile::run::<$dot, { <$dot>::ROWS }>(strip, out) }
        }
        Tiles::new::<$dot>($level, run)
    }};
}

/// A step that overflows takes twice the time. Beyond this share of them, widening is faster.
const MOST_OVERFLOWING: f32 = 0.25;

/// With a smaller share of the steps in runs, those do not pay for keeping the sums in memory.
const FEWEST_IN_RUNS: f32 = 0.4;

pub(super) fn choose(level: Level, b: PackedRef<'_>) -> Option<Tiles> {
    let [overflowing, in_runs] = b.shares();
    // SAFETY: the level proves AVX2 or AVX-512, and the other features are detected.
    Some(unsafe {
        match level.0 {
            Token::Baseline(_) => return None,
            Token::Avx512(_) if is_x86_feature_detected!("avx512vnni") => {
                tiles!(level, Avx512Vnni, "avx512bw,avx512vnni")
            }
            Token::Avx512(_) if overflowing == 0.0 => tiles!(level, Avx512Bytes, "avx512bw"),
            Token::Avx512(_) => tiles!(level, Avx512Widened, "avx512bw"),
            Token::Avx2(_) if is_x86_feature_detected!("avxvnni") => {
                tiles!(level, AvxVnni, "avx2,avxvnni")
            }
            Token::Avx2(_) if overflowing > MOST_OVERFLOWING => tiles!(level, Avx2Widened, "avx2"),
            Token::Avx2(_) if in_runs < FEWEST_IN_RUNS => tiles!(level, Avx2Bytes<false>, "avx2"),
            Token::Avx2(_) => tiles!(level, Avx2Bytes<true>, "avx2"),
        }
    })
}

/// Quantises the first values, as many as fill whole vectors, and gives their number.
pub(super) fn quantize_vectors(
    level: Level,
    levels: Quantization,
    values: &[f32],
    out: &mut [u8],
) -> usize {
    match level.0 {
        // SAFETY: the level proves AVX2.
        Token::Avx2(_) => unsafe { avx2::quantize_vectors(levels, values, out) },
        // AVX-512 narrows in one instruction, which the compiler finds.
        _ => 0,
    }
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const i32) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}
