//! Tiles for x86-64.

use std::arch::asm;
use std::arch::x86_64::*;

use fearless_simd::Level;

use super::pack::Step;
use super::tile::{self, Dot, Form, Strip, Tiles};

/// The tiles of a [`Dot`], compiled for the features that it needs.
macro_rules! tiles {
    ($dot:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        fn run(strip: &Strip<'_>, out: &mut [i32]) {
            // SAFETY: this function has the features.
            unsafe { tile::run::<$dot, { <$dot>::ROWS }>(strip, out) }
        }
        Tiles::new::<$dot>(run)
    }};
}

pub(super) fn choose(level: Level, pairs_fit: bool) -> Option<Tiles> {
    level.as_avx2()?;
    // SAFETY: the level proves AVX2, and the other features are detected.
    Some(unsafe {
        if level.as_avx512().is_some() && is_x86_feature_detected!("avx512vnni") {
            tiles!(Avx512Vnni, "avx512f,avx512vnni")
        } else if is_x86_feature_detected!("avxvnni") {
            tiles!(AvxVnni, "avx2,avxvnni")
        } else if pairs_fit {
            tiles!(Avx2Bytes, "avx2")
        } else {
            tiles!(Avx2Widened, "avx2")
        }
    })
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const i32) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// Each line of a step as two vectors.
#[inline(always)]
fn halves(step: &Step) -> [[__m256i; 2]; 2] {
    // SAFETY: any bits are a valid vector.
    unsafe { std::mem::transmute(*step) }
}

/// Keeps the compiler from regrouping a chain of additions, which would need more registers.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

/// `vpmaddubsw`, whose 16-bit sums cannot saturate because the weights' pairs fit.
struct Avx2Bytes;

impl Dot for Avx2Bytes {
    // Six sums, four vectors of weights and five others leave no room for a fourth row.
    const ROWS: usize = 3;
    const FORM: Form = Form::Unsigned;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, fit: bool) {
        let [first, second] = halves(b);
        // SAFETY: the caller has AVX2.
        unsafe {
            let ones = _mm256_set1_epi16(1);
            if fit {
                // Adding before widening saves a quarter of the multiplications.
                for (row, sums) in sums.iter_mut().enumerate() {
                    let (x, y) = (_mm256_set1_epi32(a[2 * row]), _mm256_set1_epi32(a[2 * row + 1]));
                    for (side, sum) in sums.iter_mut().enumerate() {
                        let quads = _mm256_add_epi16(
                            _mm256_maddubs_epi16(x, first[side]),
                            _mm256_maddubs_epi16(y, second[side]),
                        );
                        *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(quads, ones));
                    }
                }
                return;
            }
            // Hides that both branches start alike: shared, those products would be spilled.
            let a = &std::hint::black_box(a)[..2 * N];
            for (half, line) in [first, second].into_iter().enumerate() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = _mm256_set1_epi32(a[2 * row + half]);
                    for (sum, weights) in sums.iter_mut().zip(line) {
                        let pairs = _mm256_maddubs_epi16(x, weights);
                        *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
                    }
                }
            }
        }
    }
}

/// `vpmaddwd` on operands widened to 16 bits, which is exact for any weights.
struct Avx2Widened;

impl Dot for Avx2Widened {
    const ROWS: usize = 5;
    const FORM: Form = Form::Widened;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, _: bool) {
        // SAFETY: the caller has AVX2.
        unsafe {
            for word in 0..4 {
                let mut weights = halves(b)[word / 2];
                for bytes in &mut weights {
                    let high = if word % 2 == 0 { _mm256_slli_epi16::<8>(*bytes) } else { *bytes };
                    *bytes = _mm256_srai_epi16::<8>(high);
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = _mm256_set1_epi32(a[4 * row + word]);
                    for (sum, weights) in sums.iter_mut().zip(weights) {
                        *sum = in_order(_mm256_add_epi32(*sum, _mm256_madd_epi16(x, weights)));
                    }
                }
            }
        }
    }
}

/// `vpdpbusd` on 256 bits, which sums straight into 32 bits.
struct AvxVnni;

impl Dot for AvxVnni {
    const ROWS: usize = 6;
    const FORM: Form = Form::Unsigned;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, _: bool) {
        for (half, line) in halves(b).into_iter().enumerate() {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (sum, weights) in sums.iter_mut().zip(line) {
                    let x = a[2 * row + half];
                    // SAFETY: the caller has AVX-VNNI.
                    *sum = unsafe { _mm256_dpbusd_avx_epi32(*sum, _mm256_set1_epi32(x), weights) };
                }
            }
        }
    }
}

/// `vpdpbusd` on 512 bits.
struct Avx512Vnni;

impl Dot for Avx512Vnni {
    const ROWS: usize = 12;
    const FORM: Form = Form::Unsigned;
    type Row = __m512i;

    #[inline(always)]
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, _: bool) {
        for (half, line) in b.iter().enumerate() {
            // SAFETY: the caller has AVX-512 VNNI, and a line is as long as a vector.
            unsafe {
                let weights = _mm512_loadu_si512(line.as_ptr().cast());
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum = _mm512_dpbusd_epi32(*sum, _mm512_set1_epi32(a[2 * row + half]), weights);
                }
            }
        }
    }
}
