//! The tile for WebAssembly's 128-bit vectors, which multiply pairs of 16-bit integers.

use std::arch::wasm32::*;

use super::pack::{PackedRef, WeightLines};
use super::tile::{self, Dot, Form, Tiles, Words};
use crate::simd::Level;

pub(super) fn choose(level: Level, _: PackedRef<'_>) -> Option<Tiles> {
    // SAFETY: the whole module is compiled for these vectors.
    Some(unsafe { Tiles::new::<Widened>(level, tile::run::<Widened, { Widened::ROWS }>) })
}

struct Widened;

impl Dot for Widened {
    /// An x86 host has sixteen registers.
    const ROWS: usize = 2;
    const FORM: Form = Form::Widened;
    type Row = [v128; 4];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: i32,
    ) {
        // SAFETY: any bits are a valid vector.
        let lines = unsafe { std::mem::transmute::<WeightLines, [Self::Row; 2]>(*b[0]) };
        for (half, line) in lines.into_iter().enumerate() {
            for (quarter, bytes) in line.into_iter().enumerate() {
                let weights = [i16x8_shr(i16x8_shl(bytes, 8), 8), i16x8_shr(bytes, 8)];
                for (row, sums) in sums[0].iter_mut().enumerate() {
                    for (word, weights) in (2 * half..).zip(weights) {
                        // SAFETY: the caller's promise.
                        let x = i32x4_splat(unsafe { a.at(row, word) });
                        sums[quarter] = i32x4_add(sums[quarter], i32x4_dot_i16x8(x, weights));
                    }
                }
            }
        }
    }
}
