//! Tiles on 512-bit registers, each of which holds a line of a panel.

use std::arch::asm;
use std::arch::x86_64::*;

use crate::int8::Quantization;
use crate::int8::pack::WeightLines;
use crate::int8::tile::{Dot, Form, Words};

/// Each line of each step as a vector.
#[inline(always)]
fn lines<const P: usize>(steps: [&WeightLines; P]) -> [[__m512i; 2]; P] {
    // SAFETY: any bits are a valid vector.
    unsafe {
        let mut lines: [[__m512i; 2]; P] = std::mem::zeroed();
        for (lines, step) in lines.iter_mut().zip(steps) {
            *lines = std::mem::transmute::<WeightLines, [__m512i; 2]>(*step);
        }
        lines
    }
}

/// Adds in the order written. Regrouped, a chain of additions would need more registers.
#[inline]
#[target_feature(enable = "avx512f")]
fn add_to(sum: &mut __m512i, term: __m512i) {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("vpaddd {0}, {0}, {1}", inout(zmm_reg) *sum, in(zmm_reg) term, options(nomem, nostack, preserves_flags));
    }
}

/// `vpmaddubsw`, whose 16-bit sums cannot saturate because the weights' pairs fit.
pub(super) struct Avx512Bytes;

impl Dot for Avx512Bytes {
    const ROWS: usize = 8;
    const FORM: Form = Form::Unsigned;
    const PAIRS: bool = true;
    type Row = __m512i;

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        reach: i32,
    ) {
        // SAFETY: the caller's promise, which includes AVX-512.
        unsafe {
            let (lines, ones) = (lines(b), _mm512_set1_epi16(1));
            if reach > 0 {
                // Adding before widening saves a quarter of the multiplications.
                for row in 0..N {
                    let (x, y) = (_mm512_set1_epi32(a.at(row, 0)), _mm512_set1_epi32(a.at(row, 1)));
                    for (sums, [first, second]) in sums.iter_mut().zip(lines) {
                        let quads = _mm512_add_epi16(
                            _mm512_maddubs_epi16(x, first),
                            _mm512_maddubs_epi16(y, second),
                        );
                        add_to(&mut sums[row], _mm512_madd_epi16(quads, ones));
                    }
                }
            } else {
                let a = a.hidden();
                for row in 0..N {
                    for half in 0..2 {
                        let x = _mm512_set1_epi32(a.at(row, half));
                        for (sums, lines) in sums.iter_mut().zip(lines) {
                            let pairs = _mm512_maddubs_epi16(x, lines[half]);
                            add_to(&mut sums[row], _mm512_madd_epi16(pairs, ones));
                        }
                    }
                }
            }
        }
    }
}

/// `vpmaddwd` on operands widened to 16 bits, which is exact for any weights.
pub(super) struct Avx512Widened;

impl Dot for Avx512Widened {
    const ROWS: usize = 12;
    const FORM: Form = Form::Widened;
    const PAIRS: bool = true;
    type Row = __m512i;

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: i32,
    ) {
        let lines = lines(b);
        macro_rules! add_word {
            ($word:literal) => {
                let mut weights = [lines[0][0]; P];
                for (weights, lines) in weights.iter_mut().zip(lines) {
                    let bytes = lines[$word / 2];
                    let high = if $word % 2 == 0 { _mm512_slli_epi16::<8>(bytes) } else { bytes };
                    *weights = _mm512_srai_epi16::<8>(high);
                }
                for row in 0..N {
                    let x = _mm512_set1_epi32(a.at(row, $word));
                    for (sums, weights) in sums.iter_mut().zip(weights) {
                        add_to(&mut sums[row], _mm512_madd_epi16(x, weights));
                    }
                }
            };
        }
        // SAFETY: the caller's promise, which includes AVX-512.
        unsafe {
            add_word!(0);
            add_word!(1);
            add_word!(2);
            add_word!(3);
        }
    }
}

/// `vpdpbusd`, which sums straight into 32 bits.
pub(super) struct Avx512Vnni;

impl Dot for Avx512Vnni {
    const ROWS: usize = 12;
    const FORM: Form = Form::Unsigned;
    const PAIRS: bool = true;
    type Row = __m512i;

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: i32,
    ) {
        let lines = lines(b);
        // Iterators over arrays, and a loop over the halves, would leave copies in the inner loop.
        macro_rules! add_half {
            ($half:literal) => {
                for row in 0..N {
                    let x = _mm512_set1_epi32(a.at(row, $half));
                    for panel in 0..P {
                        let sum = &mut sums[panel][row];
                        *sum = _mm512_dpbusd_epi32(*sum, x, lines[panel][$half]);
                    }
                }
            };
        }
        // SAFETY: the caller's promise, which includes AVX-512 VNNI.
        unsafe {
            add_half!(0);
            add_half!(1);
        }
    }
}

/// A quotient of at most 256 and the product with the reciprocal differ by under 2^-14. So where the
/// product is within this distance of an integer, both round to it.
const CLEAR_OF_TIES: f32 = 0.5 - 1.0 / 8192.0;

/// Quantises whole vectors of bytes, and gives their number. Division is slow, so it divides only
/// where multiplying could round another way.
#[target_feature(enable = "avx512bw,avx512dq")]
pub(super) fn quantize_vectors(levels: Quantization, values: &[f32], out: &mut [u8]) -> usize {
    let reciprocal = levels.scale.recip();
    if !reciprocal.is_normal() {
        return 0;
    }
    let flip = if levels.signed { 0x80 } else { 0 };
    let zero = _mm512_set1_epi16((levels.zero_point ^ flip).into());
    // Packing works within each quarter of a register.
    let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let out = out.as_chunks_mut::<64>().0;
    for (out, values) in out.iter_mut().zip(values.as_chunks::<64>().0) {
        let values: [__m512; 4] = bytemuck::cast(*values);
        let (mut steps, mut farthest) = (values, _mm512_setzero_ps());
        for steps in &mut steps {
            *steps = _mm512_mul_ps(*steps, _mm512_set1_ps(reciprocal));
            // The greater magnitude of the two, the second being the distance to the nearest integer.
            farthest = _mm512_range_ps::<0b1011>(farthest, _mm512_reduce_ps::<0>(*steps));
        }
        if _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(farthest, _mm512_set1_ps(CLEAR_OF_TIES)) != 0 {
            for (steps, values) in steps.iter_mut().zip(values) {
                *steps = _mm512_div_ps(values, _mm512_set1_ps(levels.scale));
            }
        }
        // NaN passes the minimum. It converts to the least integer, as whatever is too low does.
        let rounded =
            |at: usize| _mm512_cvtps_epi32(_mm512_min_ps(_mm512_set1_ps(256.0), steps[at]));
        let shifted = |a, b| _mm512_adds_epi16(_mm512_packs_epi32(rounded(a), rounded(b)), zero);
        let bytes =
            _mm512_permutexvar_epi32(order, _mm512_packus_epi16(shifted(0, 1), shifted(2, 3)));
        *out = bytemuck::cast(_mm512_xor_si512(bytes, _mm512_set1_epi8(flip as i8)));
    }
    out.len() * 64
}
