//! Weights that stay in fewer than 32 bits, and are widened as they are multiplied.
//!
//! Like packed floats they lie in panels of [`PANEL`] columns, each one stream of 32-bit words.
//! A panel of 16-bit floats holds them row by row. A panel of blocks holds, for each block, a line
//! of scales, a line of zero points if there are any, and lines of codes. A line has one word for
//! each column. Byte `b` of that word holds the codes of rows `b`, `b + 4` and so on, from its low
//! bits up, so that a mask and a shift give the four adjacent rows that a dot product wants.
//!
//! Where the scales are bfloat16, two blocks follow each line of them. The first block's scale is the
//! low half of the word.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod decode;
#[cfg(target_arch = "x86_64")]
mod halves;
mod integer;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod rounded;
mod scales;
#[cfg(target_arch = "x86_64")]
mod streamed;

pub(super) use decode::{LEADING_ROWS, decode, decode_multiplying, multiply_row};
#[cfg(target_arch = "x86_64")]
pub(super) use halves::multiply_halves;
pub(super) use integer::multiply_rounded;
pub use pack::{BlockWeights, are_bfloat16, pack_blocks, pack_halves};
pub(super) use rounded::RoundedRows;
pub use scales::{SCALED_COLUMNS, choose_scales};
#[cfg(target_arch = "x86_64")]
pub(super) use streamed::{STREAMED_ROWS, multiply_streamed};

use super::PANEL;

/// Rows that are decoded together. Panels are padded to a multiple.
pub(super) const CHUNK: usize = 16;

/// How compact weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// IEEE 754 half precision.
    Float16,
    /// The upper half of a float32.
    BFloat16,
    /// Integers, with a scale for each block of a column.
    Blocks(Blocks),
}

/// Weights of the form `(code - zero point) * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// Bits in a code: 2, 4 or 8.
    pub bits: usize,
    /// Rows in a block: a power of two, and at least 16.
    pub size: usize,
    /// Without them, each zero point is `2^(bits - 1)`.
    pub has_zero_points: bool,
    /// Whether the scales are held as bfloat16. Only a format without zero points can do that.
    pub has_half_scales: bool,
    /// Whether a product may round its other operand to 8 bits, which is faster and less exact.
    pub rounds_activations: bool,
}

impl Blocks {
    /// Blocks with float32 scales and no zero points, which meet unrounded activations.
    pub const fn new(bits: usize, size: usize) -> Self {
        Self {
            bits,
            size,
            has_zero_points: false,
            has_half_scales: false,
            rounds_activations: false,
        }
    }

    /// Whether the kernels take this format.
    pub fn is_valid(self) -> bool {
        matches!(self.bits, 2 | 4 | 8)
            && self.size >= CHUNK
            && self.size.is_power_of_two()
            && !(self.has_half_scales && self.has_zero_points)
    }

    /// The zero point where none is stored.
    pub fn middle(self) -> f32 {
        (1u32 << (self.bits - 1)) as f32
    }

    /// Words in a header: the scales and zero points that come before the codes.
    fn header_len(self) -> usize {
        PANEL * (1 + usize::from(self.has_zero_points))
    }

    /// Words that the codes of so many `rows` take in a panel.
    fn codes_len(self, rows: usize) -> usize {
        (rows / 2).saturating_mul(self.bits)
    }

    /// Where in a panel the header for `row` starts, and where its codes do. The row is the first of a chunk.
    #[inline(always)]
    fn locate(self, row: usize) -> (usize, usize) {
        let halving = u32::from(self.has_half_scales);
        let headers = row >> (self.size.trailing_zeros() + halving);
        let codes_after_header = (self.size / 2 * self.bits) << halving;
        let header = headers * (self.header_len() + codes_after_header);
        (header, (headers + 1) * self.header_len() + row / 2 * self.bits)
    }

    /// How far the scale of `row`'s block is shifted down in its word.
    #[inline(always)]
    fn scale_shift(self, row: usize) -> u32 {
        16 * u32::from(self.has_half_scales & (row & self.size == 0))
    }

    /// The scales that lie `shift` bits down in the first line of a header.
    #[inline(always)]
    fn scales(self, line: &[u32; PANEL], shift: u32) -> [f32; PANEL] {
        let (mut scales, mask) = ([0.0; PANEL], u32::MAX << self.scale_shift(0));
        for (scale, word) in scales.iter_mut().zip(line) {
            *scale = f32::from_bits((word << shift) & mask);
        }
        scales
    }

    /// Where in its word the code of `row` lies.
    fn shift(bits: usize, row: usize) -> usize {
        row % 4 * 8 + row % (32 / bits) / 4 * bits
    }
}

impl Format {
    /// The words in a packed `k` x `n` matrix, or `usize::MAX` if that overflows.
    pub fn packed_len(self, k: usize, n: usize) -> usize {
        self.panel_len(k).saturating_mul(n.div_ceil(PANEL))
    }

    fn panel_len(self, k: usize) -> usize {
        match self {
            Self::Float16 | Self::BFloat16 => k.div_ceil(CHUNK).saturating_mul(CHUNK * PANEL / 2),
            Self::Blocks(blocks) => {
                assert!(blocks.is_valid(), "there is no kernel for {blocks:?}");
                let count = k.div_ceil(blocks.size);
                let headers = count.div_ceil(1 + usize::from(blocks.has_half_scales));
                let codes = count.saturating_mul(blocks.codes_len(blocks.size));
                codes.saturating_add(headers.saturating_mul(blocks.header_len()))
            }
        }
    }
}

/// A matrix that [`pack_halves`] or [`pack_blocks`] has written.
#[derive(Clone, Copy, Debug)]
pub struct CompactRef<'a> {
    words: &'a [u32],
    format: Format,
    pub(super) k: usize,
    pub(super) n: usize,
}

impl<'a> CompactRef<'a> {
    /// Views `words` as a `k` x `n` matrix. Panics unless there are [`Format::packed_len`] of them.
    pub fn new(words: &'a [u32], format: Format, k: usize, n: usize) -> Self {
        assert_eq!(words.len(), format.packed_len(k, n), "wrong length for {k} x {n} weights");
        Self { words, format, k, n }
    }

    /// The blocks, if products with them round the other operand.
    pub(super) fn rounding_blocks(&self) -> Option<Blocks> {
        let Format::Blocks(blocks) = self.format else { return None };
        (blocks.rounds_activations && blocks.size >= rounded::GROUP).then_some(blocks)
    }

    /// About where `row` lies in the panel that starts at column `col`, for prefetches.
    pub(super) fn address(&self, row: usize, col: usize) -> usize {
        let panel = self.panel(col);
        panel.as_ptr().addr() + size_of_val(panel) / self.k * row
    }

    /// The panel that starts at column `col`.
    #[inline(always)]
    fn panel(&self, col: usize) -> &'a [u32] {
        let len = self.format.panel_len(self.k);
        &self.words[col / PANEL * len..][..len]
    }
}
