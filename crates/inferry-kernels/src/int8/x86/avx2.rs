//! Tiles on 256-bit registers.

use std::arch::x86_64::*;

use crate::int8::pack::WeightLines;
use crate::int8::tile::{Dot, Form, Words};
use crate::simd::in_order;

/// Each line of a step as two vectors.
#[inline(always)]
fn halves(step: &WeightLines) -> [[__m256i; 2]; 2] {
    // SAFETY: any bits are a valid vector.
    unsafe { std::mem::transmute(*step) }
}

/// `vpmaddubsw`, whose 16-bit sums cannot saturate because the weights' pairs fit.
pub(super) struct Avx2Bytes;

impl Dot for Avx2Bytes {
    // Six sums, four vectors of weights and five others leave no room for a fourth row.
    const ROWS: usize = 3;
    const FORM: Form = Form::Unsigned;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        fit: bool,
    ) {
        let (sums, b) = (&mut sums[0], b[0]);
        let [first, second] = halves(b);
        // SAFETY: the caller has AVX2.
        unsafe {
            let ones = _mm256_set1_epi16(1);
            if fit {
                // Adding before widening saves a quarter of the multiplications.
                for (row, sums) in sums.iter_mut().enumerate() {
                    let (x, y) = (_mm256_set1_epi32(a.at(row, 0)), _mm256_set1_epi32(a.at(row, 1)));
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
            let a = a.hidden();
            for (half, line) in [first, second].into_iter().enumerate() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = _mm256_set1_epi32(a.at(row, half));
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
pub(super) struct Avx2Widened;

impl Dot for Avx2Widened {
    const ROWS: usize = 5;
    const FORM: Form = Form::Widened;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: bool,
    ) {
        let (sums, b) = (&mut sums[0], b[0]);
        // SAFETY: the caller has AVX2.
        unsafe {
            for word in 0..4 {
                let mut weights = halves(b)[word / 2];
                for bytes in &mut weights {
                    let high = if word % 2 == 0 { _mm256_slli_epi16::<8>(*bytes) } else { *bytes };
                    *bytes = _mm256_srai_epi16::<8>(high);
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = _mm256_set1_epi32(a.at(row, word));
                    for (sum, weights) in sums.iter_mut().zip(weights) {
                        *sum = in_order(_mm256_add_epi32(*sum, _mm256_madd_epi16(x, weights)));
                    }
                }
            }
        }
    }
}

/// `vpdpbusd` on 256 bits, which sums straight into 32 bits.
pub(super) struct AvxVnni;

impl Dot for AvxVnni {
    const ROWS: usize = 6;
    const FORM: Form = Form::Unsigned;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: bool,
    ) {
        let (sums, b) = (&mut sums[0], b[0]);
        for (half, line) in halves(b).into_iter().enumerate() {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (sum, weights) in sums.iter_mut().zip(line) {
                    // SAFETY: the caller's promise, which includes AVX-VNNI.
                    *sum = unsafe {
                        _mm256_dpbusd_avx_epi32(*sum, _mm256_set1_epi32(a.at(row, half)), weights)
                    };
                }
            }
        }
    }
}
