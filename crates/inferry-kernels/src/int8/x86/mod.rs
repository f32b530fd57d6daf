//! The choice of tiles on x86-64.

mod avx2;
mod avx512;

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

use self::avx2::{Avx2Bytes, Avx2Widened, AvxVnni};
use self::avx512::{Avx512Bytes, Avx512Vnni, Avx512Widened};
use super::tile::{self, Dot, Strip, Tiles};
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

pub(super) fn choose(level: Level, pairs_fit: bool) -> Option<Tiles> {
    // SAFETY: the level proves AVX2 or AVX-512, and the other features are detected.
    Some(unsafe {
        match level.0 {
            Token::Baseline(_) => return None,
            Token::Avx512(_) if is_x86_feature_detected!("avx512vnni") => {
                tiles!(level, Avx512Vnni, "avx512bw,avx512vnni")
            }
            Token::Avx512(_) if pairs_fit => tiles!(level, Avx512Bytes, "avx512bw"),
            Token::Avx512(_) => tiles!(level, Avx512Widened, "avx512bw"),
            Token::Avx2(_) if is_x86_feature_detected!("avxvnni") => {
                tiles!(level, AvxVnni, "avx2,avxvnni")
            }
            Token::Avx2(_) if pairs_fit => tiles!(level, Avx2Bytes, "avx2"),
            Token::Avx2(_) => tiles!(level, Avx2Widened, "avx2"),
        }
    })
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const i32) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}
