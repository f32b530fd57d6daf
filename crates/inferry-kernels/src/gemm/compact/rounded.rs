//! Activations rounded to 8 bits, with a scale for each group of a row.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::ThreadPool;
use crate::gemm::MatRef;
use crate::scratch::with_scratch;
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
}

/// A matrix whose rows are padded to whole groups.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct RoundedRows<'a> {
    groups: &'a [Group],
    per_row: usize,
}

impl<'a> RoundedRows<'a> {
    /// Lends `body` the rounded form of `a`.
    pub(in crate::gemm) fn with<R>(
        pool: &ThreadPool,
        level: Level,
        a: MatRef<'_, f32>,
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
                    dispatch!(level, _simd => round_row(a, row, groups));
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
fn round_row(a: MatRef<'_, f32>, row: usize, groups: &mut [Group]) {
    for (group, first) in groups.iter_mut().zip((0..).step_by(GROUP)) {
        let (source, len) = (a.tail(row, first), GROUP.min(a.cols() - first));
        let mut values = [0.0; GROUP];
        if a.col_stride() == 1 && len == GROUP {
            values.copy_from_slice(&source[..GROUP]);
        } else {
            (0..len).for_each(|col| values[col] = source[col * a.col_stride()]);
        }
        round_group(&values, group);
    }
}

#[inline(always)]
fn round_group(values: &[f32; GROUP], group: &mut Group) {
    /// Adding it leaves a small number's nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    // Without the sign, bits order as magnitudes do, and put NaN above infinity.
    let largest =
        f32::from_bits(values.iter().fold(0, |max, value| value.abs().to_bits().max(max)));
    if largest == 0.0 || !largest.is_finite() {
        *group = Group { scale: if largest == 0.0 { 0.0 } else { f32::NAN }, ..Group::zeroed() };
        return;
    }
    let mut sum = 0;
    for (code, value) in group.codes.as_flattened_mut().iter_mut().zip(values) {
        // The reciprocal of a tiny number would overflow.
        let rounded = (value / largest * 127.0 + ROUNDER).to_bits();
        let rounded = rounded.wrapping_sub(ROUNDER.to_bits()) as i32;
        (*code, sum) = (rounded as i8, rounded.wrapping_add(sum));
    }
    (group.scale, group.sum) = (largest / 127.0, sum as f32);
}
