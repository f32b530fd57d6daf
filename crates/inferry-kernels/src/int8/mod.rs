//! Products of 8-bit integers, and conversions between them and floats.
//!
//! [`pack`] the right-hand matrix once, then call [`gemm`]; or [`pack_filters`], then [`convolve`].
//! Sums are exact, wrapping only at 32 bits, so every instruction set and number of threads gives
//! the same. An [`Output`] may turn them into the real numbers that they stand for, or new levels.
//!
//! ```
//! use inferry_kernels::ThreadPool;
//! use inferry_kernels::gemm::MatRef;
//! use inferry_kernels::int8::{QuantizedMatrix, Output, PackedRef, gemm, pack, packed_len};
//!
//! let pool = ThreadPool::serial();
//! let b = QuantizedMatrix { matrix: MatRef::row_major(&[1, 0xff], 2, 1), zero_points: &[0], signed: true };
//! let mut weights = vec![0; packed_len(2, 1)];
//! pack(&pool, b, &mut weights);
//!
//! let a = QuantizedMatrix { matrix: MatRef::row_major(&[200, 50], 1, 2), zero_points: &[9], signed: false };
//! let mut sums = [0];
//! gemm(&pool, a, PackedRef::new(&weights, 2, 1), Output::Sums(&mut sums));
//! assert_eq!(sums, [(200 - 9) - (50 - 9)]);
//! ```

#[cfg(target_arch = "aarch64")]
pub(crate) mod arm;
mod conv;
mod convert;
mod depthwise;
mod output;
mod pack;
mod patches;
mod pooling;
mod product;
mod rescale;
mod tile;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
use arm as native;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
use wasm as native;
#[cfg(target_arch = "x86_64")]
use x86 as native;
#[cfg(not(any(
    target_arch = "aarch64",
    target_arch = "x86_64",
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
mod native {
    /// Other CPUs have only the portable tiles.
    pub(super) fn choose(_: crate::simd::Level, _: super::PackedRef<'_>) -> Option<super::Tiles> {
        None
    }
}

use std::ops::Range;

pub use conv::{
    Image, convolve, gains_from_transform, pack_filters, packed_filters_len, transform_filters,
    transformed_filters_len,
};
pub use convert::{Quantization, range};
pub use output::Output;
use output::Writer;
pub use pack::{PackedRef, pack, packed_len};
pub use pooling::max_pool;
use product::Product;
pub use rescale::Rescale;
use tile::Tiles;

use crate::ThreadPool;
use crate::gemm::{MatRef, blocks};
use crate::scratch::with_scratch;

/// A matrix of 8-bit integers.
#[derive(Clone, Copy, Debug)]
pub struct QuantizedMatrix<'a> {
    /// The integers' bytes.
    pub matrix: MatRef<'a, u8>,
    /// What is subtracted from them: one for all, or else one for each row of a left-hand matrix
    /// or column of a right-hand one.
    pub zero_points: &'a [u8],
    /// Whether the bytes, those of the zero points too, are `i8` and not `u8`.
    pub signed: bool,
}

impl QuantizedMatrix<'_> {
    fn check(&self, lines: usize) {
        let count = self.zero_points.len();
        assert!(count == 1 || count == lines, "expected 1 or {lines} zero points, found {count}");
    }

    fn zero_point(&self, line: usize) -> u8 {
        self.zero_points[if self.zero_points.len() == 1 { 0 } else { line }]
    }
}

fn level_of(byte: u8, signed: bool) -> i32 {
    if signed { i32::from(byte as i8) } else { i32::from(byte) }
}

/// Writes the product of `a` and `b`, each less its zero points.
///
/// # Panics
/// If the sizes disagree, or the rows of `a` are not contiguous.
pub fn gemm(pool: &ThreadPool, a: QuantizedMatrix<'_>, b: PackedRef<'_>, out: Output<'_>) {
    let (m, k, n) = (a.matrix.rows(), a.matrix.cols(), b.cols());
    assert_eq!(k, b.rows(), "cannot multiply {m} x {k} by {} x {n}", b.rows());
    assert_eq!(a.matrix.col_stride(), 1, "the rows of A must be contiguous");
    a.check(m);
    let fill = |tiles: Tiles, rows: Range<usize>, strips: &mut [i32]| {
        for (rows, strip) in blocks(rows, tiles.rows()).zip(strips.chunks_mut(tiles.strip_len(k))) {
            tiles.pack_strip(a, rows, strip);
        }
    };
    let out = Writer::new(out, m, n);
    // SAFETY: the output has `m` rows of `n` columns.
    unsafe { Product { rows: m, fill: &fill, b, out: &out, first_col: 0 }.compute(pool) }
}

/// Rounds the rows of `a` to `levels`, and writes the real numbers that their product with `b`
/// stands for.
///
/// # Panics
/// If the sizes disagree.
pub fn gemm_rounding(
    pool: &ThreadPool,
    (a, levels): (&[f32], Quantization),
    b: PackedRef<'_>,
    mut rescale: Rescale<'_>,
    out: &mut [f32],
) {
    let rows = out.len() / b.cols().max(1);
    rescale.epilogue.alpha *= levels.scale;
    with_scratch(a.len().div_ceil(size_of::<f32>()), |scratch| {
        let bytes = &mut bytemuck::cast_slice_mut(scratch)[..a.len()];
        levels.quantize(pool, a, bytes);
        let matrix = MatRef::row_major(bytes, rows, b.rows());
        let a =
            QuantizedMatrix { matrix, zero_points: &[levels.zero_point], signed: levels.signed };
        gemm(pool, a, b, Output::Reals(rescale, out));
    });
}
