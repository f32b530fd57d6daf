//! Tiles and rounding on 256-bit registers.

use std::arch::x86_64::*;
use std::ops::Range;

use super::runs::add_run;
use crate::int8::Quantization;
use crate::int8::pack::{CHUNK_STEPS, OVERFLOWS, Panel, WeightLines};
use crate::int8::tile::{Dot, Form, STREAM_LEAD, Words};
use crate::prefetch::{Ahead, prefetch};
use crate::simd::in_order;

/// Each line of a step as two vectors.
#[inline(always)]
fn halves(step: &WeightLines) -> [[__m256i; 2]; 2] {
    // SAFETY: any bits are a valid vector.
    unsafe { std::mem::transmute(*step) }
}

/// `vpmaddubsw`, whose 16-bit sums are widened by a second multiplication.
///
/// Quantised weights are mostly small beside their largest, so a run of many steps can often share
/// that one. With `RUNS` it does: the registers then hold the 16-bit sums, and the 32-bit ones stay in
/// memory.
pub(super) struct Avx2Bytes<const RUNS: bool>;

impl<const RUNS: bool> Dot for Avx2Bytes<RUNS> {
    const ROWS: usize = if RUNS { 6 } else { 4 };
    const FORM: Form = Form::Unsigned;
    type Row = [__m256i; 2];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        reach: i32,
    ) {
        // SAFETY: the caller has AVX2.
        unsafe {
            let ones = _mm256_set1_epi16(1);
            macro_rules! add {
                ($lines:expr) => {
                    // A line at a time: with both in registers, a sum would have to leave them.
                    for (word, line) in $lines.into_iter().enumerate() {
                        for (row, sums) in sums[0].iter_mut().enumerate() {
                            let x = _mm256_set1_epi32(a.at(row, word));
                            for (sum, weights) in sums.iter_mut().zip(line) {
                                let products = _mm256_maddubs_epi16(x, weights);
                                *sum = in_order(_mm256_add_epi32(
                                    *sum,
                                    _mm256_madd_epi16(products, ones),
                                ));
                            }
                        }
                    }
                };
            }
            let mut lines = halves(b[0]);
            if reach == OVERFLOWS {
                // A single product always fits, so the two weights of each pair take turns.
                let (mut even, mask) = (lines, _mm256_set1_epi16(0xff));
                for (even, odd) in even.as_flattened_mut().iter_mut().zip(lines.as_flattened_mut())
                {
                    (*even, *odd) =
                        (_mm256_and_si256(mask, *even), _mm256_andnot_si256(mask, *odd));
                }
                add!(even);
            }
            add!(lines);
        }
    }

    #[inline(always)]
    unsafe fn chunk<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        mut a: Words,
        panels: &[Panel<'_>; P],
        steps: Range<usize>,
        ahead: &mut Ahead<i32>,
    ) {
        let (panel, mut step) = (panels[0], steps.start);
        // One row waits for its weights, so runs would save it less than choosing them costs.
        if (!RUNS || N == 1)
            && let Some(reaches) = panel.reaches[step..].first_chunk::<CHUNK_STEPS>()
            && reaches.iter().fold(true, |all, reach| all & (*reach != OVERFLOWS))
        {
            let chunk = &panel.steps[step..][..CHUNK_STEPS];
            if N == 1 {
                // Runs keep `sums` in memory, where each addition would wait for the last one's store.
                let mut in_registers = *sums;
                // A step of one row is so short that counting each one would show.
                for group in chunk.as_chunks::<8>().0 {
                    for (at, lines) in group.iter().enumerate() {
                        for line in lines {
                            prefetch(line.as_ptr().wrapping_add(STREAM_LEAD).cast());
                        }
                        // SAFETY: the caller's promise.
                        unsafe {
                            Self::step(&mut in_registers, a.after(at, Self::FORM), [lines; P], 0)
                        };
                    }
                    a = a.after(group.len(), Self::FORM);
                }
                *sums = in_registers;
                return;
            }
            for lines in chunk {
                ahead.fetch();
                // SAFETY: the caller's promise.
                unsafe { Self::step(sums, a, [lines; P], 0) };
                a = a.after(1, Self::FORM);
            }
            return;
        }
        while step < steps.end {
            // SAFETY: the caller's promise; a run ends where its chunk does, at the latest.
            unsafe {
                let reach = *panel.reaches.get_unchecked(step);
                if RUNS && reach > 0 {
                    let end = steps.end.min(step + reach as usize);
                    add_run(&mut sums[0], a.as_ptr(), panel.steps.get_unchecked(step..end), ahead);
                    (a, step) = (a.after(end - step, Self::FORM), end);
                } else {
                    ahead.fetch();
                    Self::step(sums, a, [panel.steps.get_unchecked(step); P], reach);
                    (a, step) = (a.after(1, Self::FORM), step + 1);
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
        _: i32,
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
        _: i32,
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

/// See [`quantize_vectors`](super::quantize_vectors).
#[target_feature(enable = "avx2")]
pub(super) fn quantize_vectors(levels: Quantization, values: &[f32], out: &mut [u8]) -> usize {
    let flip = if levels.signed { 0x80 } else { 0 };
    let (scale, zero) =
        (_mm256_set1_ps(levels.scale), _mm256_set1_epi16((levels.zero_point ^ flip).into()));
    // Packing works within each half of a register.
    let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    let out = out.as_chunks_mut::<32>().0;
    for (out, values) in out.iter_mut().zip(values.as_chunks::<32>().0) {
        let mut steps: [__m256; 4] = bytemuck::cast(*values);
        if levels.scale != 1.0 {
            for steps in &mut steps {
                *steps = _mm256_div_ps(*steps, scale);
            }
        }
        // NaN passes the minimum. It converts to the least integer, as whatever is too low does.
        let rounded =
            |at: usize| _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(256.0), steps[at]));
        let shifted = |a, b| _mm256_adds_epi16(_mm256_packs_epi32(rounded(a), rounded(b)), zero);
        let bytes =
            _mm256_permutevar8x32_epi32(_mm256_packus_epi16(shifted(0, 1), shifted(2, 3)), order);
        *out = bytemuck::cast(_mm256_xor_si256(bytes, _mm256_set1_epi8(flip as i8)));
    }
    out.len() * 32
}
