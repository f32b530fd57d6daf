//! Packed weights, whatever their format.

use std::ops::Range;

use super::block::blocks;
use super::compact::decode;
use super::{CompactRef, PANEL, PackedRef, Rhs, packed_len};
use crate::largest_magnitude;
use crate::scratch::with_scratch;

/// The right-hand side of [`gemm_packed`](super::gemm_packed).
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// In float32.
    Float(PackedRef<'a>),
    /// In fewer bits.
    Compact(CompactRef<'a>),
}

impl Weights<'_> {
    /// Writes the columns `cols` into the row-major `out`.
    ///
    /// # Panics
    /// If they lie outside the matrix, or `out` has another size.
    pub fn copy_columns(self, cols: Range<usize>, out: &mut [f32]) {
        let (k, n) = Rhs::from(self).shape();
        assert!(cols.end <= n && out.len() == k * cols.len(), "cannot copy columns {cols:?}");
        let mut copy = |b: PackedRef<'_>, first| {
            let rows = out.chunks_exact_mut(cols.len().max(1)).enumerate();
            rows.for_each(|(row, values)| b.copy_row(row, first, values));
        };
        match self {
            Self::Float(b) => copy(b, cols.start),
            Self::Compact(b) => {
                let panels = cols.start / PANEL * PANEL..cols.end;
                with_scratch(packed_len(k, panels.len()), |scratch| {
                    let floats = decode(crate::simd::level(), b, &(0..k), &panels, scratch);
                    copy(floats, cols.start % PANEL);
                });
            }
        }
    }

    /// The largest magnitude of a weight, or NaN if one is NaN.
    pub fn largest(self) -> f32 {
        let (k, n) = Rhs::from(self).shape();
        let (mut values, mut largest) = (vec![0.0; k * PANEL.min(n)], 0.0);
        for cols in blocks(0..n, PANEL) {
            let values = &mut values[..k * cols.len()];
            self.copy_columns(cols, values);
            largest = largest_magnitude(&[largest, largest_magnitude(values)]);
        }
        largest
    }
}

impl<'a> From<PackedRef<'a>> for Weights<'a> {
    fn from(b: PackedRef<'a>) -> Self {
        Self::Float(b)
    }
}

impl<'a> From<CompactRef<'a>> for Weights<'a> {
    fn from(b: CompactRef<'a>) -> Self {
        Self::Compact(b)
    }
}

impl<'a> From<Weights<'a>> for Rhs<'a> {
    fn from(b: Weights<'a>) -> Self {
        match b {
            Weights::Float(b) => Self::Packed(b),
            Weights::Compact(b) => Self::Compact(b),
        }
    }
}
