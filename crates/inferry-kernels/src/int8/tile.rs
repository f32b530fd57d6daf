//! The inner loop: a few rows of A times a panel of B, for any way of multiplying bytes.

use std::ops::Range;

use fearless_simd::Level;

use super::pack::{Panel, STEP_DEPTH, Step, panel_len};
use super::{Levels, level_of};
use crate::gemm::PANEL;

/// How a tile wants the levels of A.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Unsigned,
    Signed,
    /// Unsigned in 16 bits. Each four levels make two words: the even ones, then the odd ones.
    Widened,
}

impl Form {
    /// The words that a row takes in a step.
    const fn words(self) -> usize {
        if matches!(self, Form::Widened) { 4 } else { 2 }
    }
}

/// One instruction set's way to multiply bytes.
pub(super) trait Dot {
    /// The most rows whose sums stay in registers.
    const ROWS: usize;
    const FORM: Form;
    /// The registers that hold a row's [`PANEL`] sums, in order, and nothing else.
    type Row: Copy;

    /// Adds the products of a step of `N` rows of A and a step of B.
    ///
    /// # Safety
    /// The CPU must have the instructions that the implementation names.
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, quads_fit: bool);
}

/// A few packed rows of A, and the panels of a block of B.
pub(super) struct Strip<'a> {
    /// Each row's zero point, each row's sum less its zero points, and then the steps.
    pub a: &'a [i32],
    pub rows: usize,
    pub panels: &'a [i32],
    pub depth: usize,
    /// Which of the block's `strips` this is. Each fetches its share of the next block.
    pub index: usize,
    pub strips: usize,
}

/// A [`Dot`] that this CPU can run.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    rows: usize,
    form: Form,
    run: unsafe fn(&Strip<'_>, &mut [i32]),
}

impl Tiles {
    /// # Safety
    /// `run` must be safe to call on this CPU.
    pub(super) unsafe fn new<D: Dot>(run: unsafe fn(&Strip<'_>, &mut [i32])) -> Tiles {
        Tiles { rows: D::ROWS, form: D::FORM, run }
    }

    /// The fastest tiles that are exact for weights whose pairs do or do not fit in 16 bits.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "less to choose"))]
    pub(super) fn choose(level: Level, pairs_fit: bool) -> Tiles {
        let tuned = cfg_select! {
            target_arch = "x86_64" => super::x86::choose(level, pairs_fit),
            target_arch = "aarch64" => super::arm::choose(level),
            _ => None,
        };
        // SAFETY: the portable tiles need nothing of the CPU.
        tuned.unwrap_or(unsafe { Tiles::new::<Portable>(run::<Portable, { Portable::ROWS }>) })
    }

    pub(super) fn rows(self) -> usize {
        self.rows
    }

    /// The words in a packed strip of A.
    pub(super) fn strip_len(self, depth: usize) -> usize {
        self.rows * (2 + depth.div_ceil(STEP_DEPTH) * self.form.words())
    }

    /// Packs up to [`rows`](Self::rows) rows. Missing ones keep arbitrary words, and give sums that
    /// nobody reads.
    pub(super) fn pack_strip(self, a: Levels<'_>, rows: Range<usize>, out: &mut [i32]) {
        let (depth, signed, words) =
            (a.matrix.cols(), self.form == Form::Signed, self.form.words());
        let flip: u8 = if a.signed == signed { 0 } else { 0x80 };
        let (head, steps) = out.split_at_mut(2 * self.rows);
        for (slot, row) in rows.enumerate() {
            let levels = if depth == 0 { &[] } else { &a.matrix.tail(row, 0)[..depth] };
            let zero = a.zero_point(row);
            head[slot] = level_of(zero ^ flip, signed);
            head[self.rows + slot] = centred_sum(levels, zero, a.signed);

            let (whole, rest) = levels.as_chunks::<STEP_DEPTH>();
            let mut last = [0; STEP_DEPTH];
            last[..rest.len()].copy_from_slice(rest);
            let store = |bytes: [u8; STEP_DEPTH], step: &mut [i32]| {
                let bits = u64::from_le_bytes(bytes) ^ u64::from_le_bytes([flip; STEP_DEPTH]);
                let [low, high] = [bits as i32, (bits >> 32) as i32];
                if self.form == Form::Widened {
                    let halves = [low, low >> 8, high, high >> 8].map(|word| word & 0x00ff_00ff);
                    step[4 * slot..][..4].copy_from_slice(&halves);
                } else {
                    step[2 * slot..][..2].copy_from_slice(&[low, high]);
                }
            };
            let mut steps = steps.chunks_exact_mut(self.rows * words);
            whole.iter().zip(&mut steps).for_each(|(bytes, step)| store(*bytes, step));
            steps.for_each(|step| store(last, step));
        }
    }

    /// Writes the strip's sums to `out`, in rows as wide as its panels.
    pub(super) fn run(self, strip: &Strip<'_>, out: &mut [i32]) {
        // SAFETY: whoever made these tiles checked the CPU.
        unsafe { (self.run)(strip, out) }
    }
}

/// The sum of levels less their zero point.
fn centred_sum(levels: &[u8], zero: u8, signed: bool) -> i32 {
    let flip = if signed { 0x80 } else { 0 };
    // 256 bytes cannot overflow 16 bits, which vectorise better than 32.
    let add = |sum: u16, byte: &u8| sum.wrapping_add((byte ^ flip).into());
    let sums = levels.chunks(256).map(|part| part.iter().fold(0, add));
    let sum = sums.fold(0, |all: i32, sum| all.wrapping_add(sum.into()));
    sum.wrapping_sub((levels.len() as i32).wrapping_mul((zero ^ flip).into()))
}

/// What [`Tiles::run`] does. `ROWS` repeats `D::ROWS`.
///
/// # Safety
/// As for [`Dot::step`].
#[inline(always)]
pub(super) unsafe fn run<D: Dot, const ROWS: usize>(strip: &Strip<'_>, out: &mut [i32]) {
    // SAFETY: the caller's promise.
    unsafe {
        match strip.rows {
            1 => run_rows::<D, 1>(strip, out),
            2 => run_rows::<D, 2>(strip, out),
            3 | 4 if ROWS > 4 => run_rows::<D, 4>(strip, out),
            _ => run_rows::<D, ROWS>(strip, out),
        }
    }
    subtract_zero_points(strip, ROWS, out);
}

/// # Safety
/// As for [`Dot::step`].
#[inline(always)]
unsafe fn run_rows<D: Dot, const N: usize>(strip: &Strip<'_>, out: &mut [i32]) {
    const { assert!(size_of::<D::Row>() == size_of::<[i32; PANEL]>()) };
    let a = &strip.a[2 * D::ROWS..];
    let (steps, len) = (strip.depth.div_ceil(STEP_DEPTH), panel_len(strip.depth));
    let (panels, out) = (strip.panels.len() / len, out.as_chunks_mut::<PANEL>().0);
    let share = strip.panels.len() / strip.strips;
    let mut ahead = strip.panels.as_ptr_range().end.wrapping_add(strip.index * share);
    let pace = share.div_ceil(panels * steps.max(1));
    for (index, panel) in strip.panels.chunks_exact(len).enumerate() {
        let panel = Panel::new(panel, steps);
        // SAFETY: a row is sixteen `i32`s in registers.
        let mut sums: [D::Row; N] = unsafe { std::mem::zeroed() };
        let a = a.chunks_exact(D::ROWS * D::FORM.words());
        for ((a, b), &quads_fit) in a.zip(panel.steps).zip(panel.quads_fit) {
            #[cfg(target_arch = "x86_64")]
            super::x86::prefetch(ahead);
            ahead = ahead.wrapping_add(pace);
            // SAFETY: the caller's promise.
            unsafe { D::step(&mut sums, a, b, quads_fit != 0) };
        }
        // SAFETY: as above, and the sizes are equal.
        let sums: [[i32; PANEL]; N] = unsafe { std::mem::transmute_copy(&sums) };
        for (row, sums) in sums.into_iter().enumerate() {
            out[row * panels + index] = sums;
        }
    }
}

/// Takes the zero points' part off sums of raw levels.
#[inline(always)]
fn subtract_zero_points(strip: &Strip<'_>, height: usize, out: &mut [i32]) {
    let len = panel_len(strip.depth);
    let rows = out.as_chunks_mut::<PANEL>().0.chunks_exact_mut(strip.panels.len() / len);
    for (row, sums) in rows.take(strip.rows).enumerate() {
        let (zero, row_sum) = (strip.a[row], strip.a[height + row]);
        for (sums, panel) in sums.iter_mut().zip(strip.panels.chunks_exact(len)) {
            let Panel { sums: &column_sums, zero_points: &zero_points, .. } = Panel::new(panel, 0);
            for lane in 0..PANEL {
                sums[lane] = sums[lane]
                    .wrapping_sub(zero.wrapping_mul(column_sums[lane]))
                    .wrapping_sub(row_sum.wrapping_mul(zero_points[lane]));
            }
        }
    }
}

/// Plain arithmetic, which the compiler vectorises as far as the baseline CPU allows.
struct Portable;

impl Dot for Portable {
    const ROWS: usize = 4;
    const FORM: Form = Form::Unsigned;
    type Row = [i32; PANEL];

    #[inline(always)]
    unsafe fn step<const N: usize>(sums: &mut [Self::Row; N], a: &[i32], b: &Step, _: bool) {
        for (half, line) in b.iter().enumerate() {
            for byte in 0..4 {
                let weights = line.map(|word| i16::from((word >> (8 * byte)) as i8));
                for (row, sums) in sums.iter_mut().enumerate() {
                    let x = i16::from((a[2 * row + half] >> (8 * byte)) as u8);
                    for (sum, weight) in sums.iter_mut().zip(weights) {
                        *sum = sum.wrapping_add((x * weight).into());
                    }
                }
            }
        }
    }
}
