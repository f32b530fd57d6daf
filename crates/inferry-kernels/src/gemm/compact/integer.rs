//! Blocks of codes times rounded activations, summed as integers within each group.

use super::rounded::{GROUP, Group, RoundedRows};
use super::{Blocks, CompactRef};
use crate::gemm::PANEL;
use crate::gemm::block::{Region, blocks};
use crate::simd::{Level, dispatch};

/// Columns that get their epilogue together, while they are in cache.
const BAND_COLS: usize = 16 * PANEL;

/// What a panel holds for one group of activations.
#[derive(Clone, Copy)]
pub(super) struct GroupWeights<'a> {
    pub zero_points: Option<&'a [f32; PANEL]>,
    pub lines: &'a [[u32; PANEL]],
    format: Blocks,
    packed_scales: &'a [u32; PANEL],
    scale_shift: u32,
}

impl GroupWeights<'_> {
    /// Tiles call this after their sums, which need the registers until then.
    #[inline(always)]
    pub(super) fn scales(&self) -> [f32; PANEL] {
        self.format.scales(self.packed_scales, self.scale_shift)
    }
}

/// Goes through a panel, a group at a time.
pub(super) struct GroupWalk<'a> {
    format: Blocks,
    header: &'a [[u32; PANEL]],
    rest: &'a [[u32; PANEL]],
    left_in_block: usize,
    scale_shift: u32,
}

impl<'a> GroupWalk<'a> {
    #[inline(always)]
    pub(super) fn new(format: Blocks, panel: &'a [u32]) -> Self {
        Self { format, header: &[], rest: panel.as_chunks().0, left_in_block: 0, scale_shift: 0 }
    }

    /// The next group's weights. Panics if there are none.
    #[inline(always)]
    pub(super) fn step(&mut self) -> GroupWeights<'a> {
        let format = self.format;
        if self.left_in_block == 0 {
            // Half scales take turns in a line, so only every other block has a header.
            self.scale_shift ^= format.scale_shift(0);
            if self.scale_shift == format.scale_shift(0) {
                (self.header, self.rest) = self.rest.split_at(format.header_len() / PANEL);
            }
            self.left_in_block = format.size / GROUP;
        }
        let (lines, rest) = self.rest.split_at(format.codes_len(GROUP) / PANEL);
        (self.rest, self.left_in_block) = (rest, self.left_in_block - 1);
        let zero_points = self.header.get(1).filter(|_| format.has_zero_points);
        let zero_points = zero_points.map(bytemuck::cast_ref);
        GroupWeights {
            zero_points,
            lines,
            format,
            packed_scales: &self.header[0],
            scale_shift: self.scale_shift,
        }
    }
}

/// Computes a region whose `b` is these `weights`, and whose `a` was rounded to these rows.
///
/// # Safety
/// As for [`Region::compute`].
pub(in crate::gemm) unsafe fn multiply_rounded(
    level: Level,
    region: &Region<'_>,
    a: RoundedRows<'_>,
    weights: (CompactRef<'_>, Blocks),
) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if let Some(tile) = DotProducts::detect(level) {
            // A few rows wait for memory, which serves one long stream much faster than two short ones.
            return match region.a.rows() {
                ..=4 => multiply_in_tiles::<1, _>(level, tile, region, a, weights),
                _ => multiply_in_tiles::<2, _>(level, tile, region, a, weights),
            };
        }
        multiply_in_tiles(level, OnePanel(level), region, a, weights);
    }
}

/// A way to multiply a few rows by `P` panels.
trait Tile<const P: usize>: Copy {
    /// The most rows whose sums stay in registers.
    const ROWS: usize;

    /// `panels` come with whether this is their first reading.
    fn run<const R: usize>(
        self,
        format: Blocks,
        a: [&[Group]; R],
        panels: ([&[u32]; P], bool),
    ) -> [[[f32; PANEL]; P]; R];
}

/// # Safety
/// As for [`Region::compute`].
unsafe fn multiply_in_tiles<const P: usize, T: Tile<P>>(
    level: Level,
    tile: T,
    region: &Region<'_>,
    a: RoundedRows<'_>,
    (weights, format): (CompactRef<'_>, Blocks),
) {
    let m = region.a.rows();
    // SAFETY: the caller owns these columns of each row, and one slice is used at a time.
    let outputs = |row: usize, col: usize, len: usize| unsafe {
        std::slice::from_raw_parts_mut(region.out.add(row * region.out_stride + col), len)
    };
    for band in blocks(region.cols.clone(), BAND_COLS) {
        for cols in blocks(band.clone(), P * PANEL) {
            // A tile that reaches past the last panel repeats it.
            let panels =
                std::array::from_fn(|p| weights.panel((cols.start + p * PANEL).min(cols.end - 1)));
            for rows in blocks(0..m, T::ROWS) {
                macro_rules! run {
                    ($count:literal) => {{
                        let a = std::array::from_fn(|r| a.row(rows.start + r));
                        let sums = tile.run::<$count>(format, a, (panels, rows.start == 0));
                        for (row, sums) in rows.zip(&sums) {
                            let sums = sums.as_flattened();
                            match cols.len() {
                                // A constant length saves the call that copies.
                                len if len == P * PANEL => {
                                    outputs(row, cols.start, P * PANEL).copy_from_slice(sums);
                                }
                                len => outputs(row, cols.start, len).copy_from_slice(&sums[..len]),
                            }
                        }
                    }};
                }
                match rows.len() {
                    1 => run!(1),
                    2 => run!(2),
                    3 => run!(3),
                    5 if T::ROWS >= 5 => run!(5),
                    6 if T::ROWS >= 6 => run!(6),
                    _ => run!(4),
                }
            }
        }
        for row in 0..m {
            let sums = outputs(row, band.start, band.len());
            region.epilogue.apply(level, weights.n, row * weights.n + band.start, sums);
        }
    }
}

/// Proof that the CPU has AVX-512 with dot products of bytes.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct DotProducts(());

#[cfg(target_arch = "x86_64")]
impl DotProducts {
    fn detect(level: Level) -> Option<Self> {
        let is_wide = matches!(level.0, crate::simd::Token::Avx512(_));
        (is_wide && is_x86_feature_detected!("avx512vnni")).then_some(Self(()))
    }
}

#[cfg(target_arch = "x86_64")]
impl<const P: usize> Tile<P> for DotProducts {
    const ROWS: usize = if P == 1 { 4 } else { 6 };

    fn run<const R: usize>(
        self,
        format: Blocks,
        a: [&[Group]; R],
        panels: ([&[u32]; P], bool),
    ) -> [[[f32; PANEL]; P]; R] {
        use super::avx512::tile;
        // SAFETY: `self` proves the features.
        unsafe {
            match (format.bits, format.has_zero_points) {
                (2, true) => tile::<2, R, P, true>(format, a, panels),
                (2, false) => tile::<2, R, P, false>(format, a, panels),
                (4, true) => tile::<4, R, P, true>(format, a, panels),
                (4, false) => tile::<4, R, P, false>(format, a, panels),
                (_, true) => tile::<8, R, P, true>(format, a, panels),
                (_, false) => tile::<8, R, P, false>(format, a, panels),
            }
        }
    }
}

/// The tile of AVX2 or NEON where the level has it, and otherwise a portable one.
#[derive(Clone, Copy)]
struct OnePanel(Level);

impl Tile<1> for OnePanel {
    const ROWS: usize = 4;

    fn run<const R: usize>(
        self,
        format: Blocks,
        a: [&[Group]; R],
        ([panel], _is_cold): ([&[u32]; 1], bool),
    ) -> [[[f32; PANEL]; 1]; R] {
        #[cfg(target_arch = "x86_64")]
        if !matches!(self.0.0, crate::simd::Token::Baseline(_)) {
            use super::avx2::tile;
            let panel = (panel, _is_cold);
            // SAFETY: every level above the baseline has AVX2 and FMA.
            let sums = unsafe {
                match (format.bits, format.has_zero_points) {
                    (2, _) => tile::<2, R, true>(format, a, panel),
                    (4, _) => tile::<4, R, true>(format, a, panel),
                    (_, true) => tile::<8, R, true>(format, a, panel),
                    (_, false) => tile::<8, R, false>(format, a, panel),
                }
            };
            return sums.map(|row| [row]);
        }
        #[cfg(target_arch = "aarch64")]
        if self.0.0.as_neon().is_some() {
            return super::neon::tile(format, a, panel).map(|row| [row]);
        }
        a.map(|row| [dispatch!(self.0, _simd => portable_row(format, row, panel))])
    }
}

#[inline(always)]
fn portable_row(format: Blocks, a: &[Group], panel: &[u32]) -> [f32; PANEL] {
    let (mut totals, mut walk) = ([0.0; PANEL], GroupWalk::new(format, panel));
    for group in a {
        let (weights, mut sums) = (walk.step(), [0i32; PANEL]);
        for (row, &factor) in group.codes.as_flattened().iter().enumerate() {
            let (shift, mask) = (Blocks::shift(format.bits, row), (1 << format.bits) - 1);
            for (sum, word) in sums.iter_mut().zip(weights.lines[row * format.bits / 32]) {
                *sum += ((word >> shift) & mask) as i32 * i32::from(factor);
            }
        }
        for (col, (total, scale)) in totals.iter_mut().zip(weights.scales()).enumerate() {
            let zero_point = weights.zero_points.map_or(format.middle(), |line| line[col]);
            let centred = sums[col] as f32 - zero_point * group.sum;
            *total += centred * (scale * group.scale);
        }
    }
    totals
}
