//! Activations rounded to 8 bits, with a scale for each group of a row.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::ThreadPool;
use crate::gemm::MatRef;
use crate::largest_magnitude;
use crate::scratch::with_scratch;
use crate::simd::prelude::*;
use crate::simd::{Level, dispatch};

/// Values that share a scale.
pub(super) const GROUP: usize = 32;

/// Groups that one task rounds at least, to be worth a dispatch.
const GROUPS_PER_TASK: usize = 512;

/// Values of the form `code * scale`, with codes from -127 to 127.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Group {
    pub codes: [[i8; 4]; GROUP / 4],
    /// NaN if a value is not finite.
    pub scale: f32,
    /// The sum of the codes, which a zero point is multiplied by.
    pub sum: f32,
    /// That sum times -128, which takes the usual zero point off a product with 8-bit weights.
    pub centring: i32,
}

impl Group {
    #[inline(always)]
    pub(super) fn new(codes: [[i8; 4]; GROUP / 4], scale: f32, sum: i32) -> Self {
        Self { codes, scale, sum: sum as f32, centring: -128 * sum }
    }
}

/// A matrix whose rows are padded to whole groups.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct RoundedRows<'a> {
    groups: &'a [Group],
    per_row: usize,
}

impl<'a> RoundedRows<'a> {
    /// Lends `body` the rounded form of `a`.
    ///
    /// With `limits_pairs`, the codes at `2i` and `2i + 1` also sum to at most 128 in magnitude, so
    /// that their products with two bytes fit 16 bits. That costs a third of a bit on average.
    pub(in crate::gemm) fn with<R>(
        pool: &ThreadPool,
        level: Level,
        a: MatRef<'_, f32>,
        limits_pairs: bool,
        body: impl FnOnce(RoundedRows<'_>) -> R,
    ) -> R {
        let per_row = a.cols().div_ceil(GROUP);
        with_scratch(a.rows() * per_row * size_of::<Group>() / size_of::<f32>(), |scratch| {
            if scratch.is_empty() {
                return body(RoundedRows { groups: &[], per_row });
            }
            let groups: &mut [Group] = bytemuck::cast_slice_mut(scratch);
            pool.for_each_chunk(groups, GROUPS_PER_TASK.next_multiple_of(per_row), |at, groups| {
                for (row, groups) in (at / per_row..).zip(groups.chunks_exact_mut(per_row)) {
                    dispatch!(level, simd => round_row(simd, a, row, limits_pairs, groups));
                }
            });
            body(RoundedRows { groups, per_row })
        })
    }

    pub(in crate::gemm) fn slice(self, rows: &Range<usize>) -> Self {
        Self { groups: &self.groups[rows.start * self.per_row..rows.end * self.per_row], ..self }
    }

    #[inline(always)]
    pub(super) fn row(self, row: usize) -> &'a [Group] {
        &self.groups[row * self.per_row..][..self.per_row]
    }
}

#[inline(always)]
fn round_row<S: Simd>(_: S, a: MatRef<'_, f32>, row: usize, limits_pairs: bool, out: &mut [Group]) {
    let (source, mut gathered) = (a.tail(row, 0), [0.0; GROUP]);
    for (group, first) in out.iter_mut().zip((0..).step_by(GROUP)) {
        let len = GROUP.min(a.cols() - first);
        let values = match source[first * a.col_stride()..].first_chunk() {
            Some(values) if a.col_stride() == 1 && len == GROUP => values,
            _ => {
                (0..len).for_each(|col| gathered[col] = source[(first + col) * a.col_stride()]);
                gathered[len..].fill(0.0);
                &gathered
            }
        };
        #[cfg(target_arch = "x86_64")]
        if S::f32s::LEN >= 8
            // SAFETY: only AVX2 and later have such vectors.
            && let Some(rounded) = unsafe { super::avx2::round_group(values, limits_pairs) }
        {
            *group = rounded;
            continue;
        }
        *group = round_group(*values, limits_pairs);
    }
}

fn round_group(mut values: [f32; GROUP], limits_pairs: bool) -> Group {
    /// Adding it leaves a small number's nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let largest = largest_magnitude(&values);
    if largest == 0.0 || !largest.is_finite() {
        return Group { scale: if largest == 0.0 { 0.0 } else { f32::NAN }, ..Group::zeroed() };
    }
    // The reciprocal of a tiny number would overflow.
    values.iter_mut().for_each(|value| *value /= largest);
    let mut steps = 127.0;
    if limits_pairs {
        let mut pairs = [0.0; GROUP / 2];
        for (pair, [first, second]) in pairs.iter_mut().zip(values.as_chunks().0) {
            *pair = first + second;
        }
        steps /= largest_magnitude(&pairs).max(1.0);
    }
    let (mut codes, mut sum) = ([[0; 4]; GROUP / 4], 0);
    for (code, value) in codes.as_flattened_mut().iter_mut().zip(values) {
        let rounded = (value * steps + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
        (*code, sum) = (rounded as i8, rounded.wrapping_add(sum));
    }
    Group::new(codes, largest / steps, sum)
}
