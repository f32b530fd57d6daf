//! The choice of tiles on x86-64.

mod avx2;
mod avx512;
mod runs;
pub(super) mod winograd;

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

/// The ways to multiply bytes.
#[derive(Clone, Copy)]
enum Multiplier {
    Runs,
    Pairs,
    Widened,
    Vnni,
    WidePairs,
    WideWidened,
    WideVnni,
}

impl Multiplier {
    /// The fastest that this CPU has, and that is exact for these weights.
    fn choose(level: Level, b: PackedRef<'_>) -> Option<Self> {
        let [overflowing, in_runs] = b.shares();
        Some(match level.0 {
            Token::Baseline(_) => return None,
            Token::Avx512(_) if is_x86_feature_detected!("avx512vnni") => Self::WideVnni,
            Token::Avx512(_) if overflowing == 0.0 => Self::WidePairs,
            Token::Avx512(_) => Self::WideWidened,
            Token::Avx2(_) if is_x86_feature_detected!("avxvnni") => Self::Vnni,
            Token::Avx2(_) if overflowing > MOST_OVERFLOWING => Self::Widened,
            Token::Avx2(_) if in_runs < FEWEST_IN_RUNS => Self::Pairs,
            Token::Avx2(_) => Self::Runs,
        })
    }
}

pub(super) fn choose(level: Level, b: PackedRef<'_>) -> Option<Tiles> {
    // SAFETY: the CPU has the multiplier's features.
    Some(unsafe {
        match Multiplier::choose(level, b)? {
            Multiplier::Runs => tiles!(level, Avx2Bytes<true>, "avx2"),
            Multiplier::Pairs => tiles!(level, Avx2Bytes<false>, "avx2"),
            Multiplier::Widened => tiles!(level, Avx2Widened, "avx2"),
            Multiplier::Vnni => tiles!(level, AvxVnni, "avx2,avxvnni"),
            Multiplier::WidePairs => tiles!(level, Avx512Bytes, "avx512bw"),
            Multiplier::WideWidened => tiles!(level, Avx512Widened, "avx512bw"),
            Multiplier::WideVnni => tiles!(level, Avx512Vnni, "avx512bw,avx512vnni"),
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
        // SAFETY: the level proves AVX-512.
        Token::Avx512(_) => unsafe { avx512::quantize_vectors(levels, values, out) },
        Token::Baseline(_) => 0,
    }
}
