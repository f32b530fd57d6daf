//! Blocks of codes times rounded activations, with AVX-512's dot product of bytes.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Blocks;
use super::integer::GroupWalk;
use super::rounded::Group;
use crate::gemm::PANEL;
use crate::prefetch::prefetch;

/// Lines by which prefetches lead.
const LEAD: usize = 96;

/// `R` rows times `P` panels, which are prefetched if they `are_cold`. Unless `HAS_ZERO_POINTS`,
/// each is the middle code.
#[target_feature(enable = "avx512bw,avx512vnni")]
pub(super) fn tile<
    const BITS: usize,
    const R: usize,
    const P: usize,
    const HAS_ZERO_POINTS: bool,
>(
    format: Blocks,
    a: [&[Group]; R],
    (panels, are_cold): ([&[u32]; P], bool),
) -> [[[f32; PANEL]; P]; R] {
    let format = Blocks { bits: BITS, has_zero_points: HAS_ZERO_POINTS, ..format };
    assert!(a.iter().all(|row| row.len() == a[0].len()));
    let mask = _mm512_set1_epi8(((1u32 << BITS) - 1) as i8);
    let mut totals = [[_mm512_setzero_ps(); P]; R];
    let mut walks = panels.map(|panel| GroupWalk::new(format, panel));
    for (index, first) in a[0].iter().enumerate() {
        let (mut weights, mut groups) = ([walks[0].step(); P], [first; R]);
        for p in 1..P {
            weights[p] = walks[p].step();
        }
        for r in 1..R {
            // SAFETY: all rows are as long as the first.
            groups[r] = unsafe { a[r].get_unchecked(index) };
        }
        for weights in weights.iter().filter(|_| are_cold) {
            for line in 0..BITS + 1 {
                prefetch(weights.lines.as_ptr().wrapping_add(LEAD + line).cast());
            }
        }
        let mut sums = [[_mm512_setzero_si512(); P]; R];
        if !HAS_ZERO_POINTS {
            let shift = _mm_cvtsi32_si128(8 - BITS as i32);
            for r in 0..R {
                sums[r] = [_mm512_sra_epi32(_mm512_set1_epi32(groups[r].centring), shift); P];
            }
        }
        // Spelled out, so that each shift is a constant.
        macro_rules! add_quads {
            ($($quad:literal)*) => {$(
                let mut codes = [mask; P];
                for p in 0..P {
                    codes[p] = cast(weights[p].lines[$quad * BITS / 8]);
                }
                for codes in codes.iter_mut().filter(|_| BITS < 8) {
                    let shift = _mm_cvtsi32_si128(Blocks::shift(BITS, 4 * $quad) as i32);
                    *codes = _mm512_and_si512(_mm512_srl_epi32(*codes, shift), mask);
                }
                for r in 0..R {
                    let factors = _mm512_set1_epi32(cast(groups[r].codes[$quad]));
                    for p in 0..P {
                        sums[r][p] = _mm512_dpbusd_epi32(sums[r][p], codes[p], factors);
                    }
                }
            )*};
        }
        add_quads!(0 1 2 3 4 5 6 7);
        for r in 0..R {
            for p in 0..P {
                let mut sum = _mm512_cvtepi32_ps(sums[r][p]);
                if let Some(zero_points) = weights[p].zero_points {
                    sum = _mm512_fnmadd_ps(cast(*zero_points), _mm512_set1_ps(groups[r].sum), sum);
                }
                let scale =
                    _mm512_mul_ps(cast(weights[p].scales()), _mm512_set1_ps(groups[r].scale));
                totals[r][p] = _mm512_fmadd_ps(sum, scale, totals[r][p]);
            }
        }
    }
    totals.map(|row| row.map(cast))
}
