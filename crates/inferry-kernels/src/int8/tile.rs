//! The inner loop: a few rows of A times a panel of B, for any way of multiplying bytes.

use std::ops::Range;

use super::pack::{CHUNK_STEPS, PackedRef, Panel, STEP_DEPTH, WeightLines, panel_len};
use super::patches::{Rows, copy_rows};
use super::{QuantizedMatrix, level_of};
use crate::gemm::PANEL;
use crate::prefetch::Ahead;
use crate::simd::{Level, dispatch};

const CHUNK_DEPTH: usize = CHUNK_STEPS * STEP_DEPTH;

/// Words by which prefetches lead where the weights are streamed.
pub(super) const STREAM_LEAD: usize = 32 * PANEL;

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

/// The words of one step, in some rows of a packed strip.
#[derive(Clone, Copy)]
pub(super) struct Words {
    start: *const i32,
    row_stride: usize,
}

impl Words {
    /// Hides that two branches start alike: shared, their first products would be spilled.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn hidden(self) -> Self {
        Self { start: std::hint::black_box(self.start), ..self }
    }

    /// The first row's first word.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(super) fn as_ptr(self) -> *const i32 {
        self.start
    }

    /// The same rows, some steps of this form further on.
    #[inline(always)]
    pub(super) fn after(self, steps: usize, form: Form) -> Self {
        Self { start: self.start.wrapping_add(steps * form.words()), ..self }
    }

    /// # Safety
    /// The strip must have that row, and its form that many words in a step.
    #[inline(always)]
    pub(super) unsafe fn at(self, row: usize, word: usize) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { *self.start.add(row * self.row_stride + word) }
    }
}

/// One instruction set's way to multiply bytes.
pub(super) trait Dot {
    /// The most rows whose sums stay in registers.
    const ROWS: usize;
    const FORM: Form;
    /// Whether there are registers for those rows of two panels.
    const PAIRS: bool = false;
    /// The registers that hold a row's [`PANEL`] sums, in order, and nothing else.
    type Row: Copy;

    /// Adds the products of a step of `N` rows of A and a step of `P` panels of B, which has
    /// at least this [reach](Panel::reaches) in each.
    ///
    /// # Safety
    /// The CPU must have the instructions that the implementation names, `N` must be at most
    /// [`Self::ROWS`], and `a` in the right form. Unless [`Self::PAIRS`], `P` must be 1.
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        reach: i32,
    );

    /// Adds the products of the `steps` of one chunk.
    ///
    /// # Safety
    /// As for [`Self::step`], and the panels must have those steps.
    #[inline(always)]
    unsafe fn chunk<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        mut a: Words,
        panels: &[Panel<'_>; P],
        steps: Range<usize>,
        ahead: &mut Ahead<i32>,
    ) {
        for step in steps {
            // SAFETY: the caller's promise.
            unsafe {
                let (mut b, mut reach) = ([panels[0].steps.get_unchecked(step); P], i32::MAX);
                for (b, panel) in b.iter_mut().zip(panels) {
                    ahead.fetch();
                    *b = panel.steps.get_unchecked(step);
                    reach = reach.min(*panel.reaches.get_unchecked(step));
                }
                Self::step(sums, a, b, reach);
            }
            a = a.after(1, Self::FORM);
        }
    }
}

/// A few packed rows of A, and the panels of a block of B.
pub(super) struct Strip<'a> {
    /// Each row's zero point, each row's sum less its zero points, and then the chunks.
    pub a: &'a [i32],
    pub rows: usize,
    pub panels: &'a [i32],
    pub panel_count: usize,
    /// Its share of the next block, to fetch meanwhile; none if no other strip reads this block.
    pub next: Option<&'a [i32]>,
    pub depth: usize,
    /// Whether the panels have zero points, or the rows differ in theirs.
    pub has_own_terms: bool,
}

/// A [`Dot`] that this CPU can run.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    level: Level,
    rows: usize,
    form: Form,
    /// Whether the weights have zero points, which are multiplied by the sums of A's rows.
    sums_rows: bool,
    run: unsafe fn(&Strip<'_>, &mut [i32]),
}

impl Tiles {
    /// # Safety
    /// `run` must be safe to call on this CPU.
    pub(super) unsafe fn new<D: Dot>(
        level: Level,
        run: unsafe fn(&Strip<'_>, &mut [i32]),
    ) -> Tiles {
        Tiles { level, rows: D::ROWS, form: D::FORM, sums_rows: true, run }
    }

    /// The fastest tiles that are exact for these weights.
    pub(super) fn choose(level: Level, b: PackedRef<'_>) -> Tiles {
        let tuned = super::native::choose(level, b);
        // SAFETY: the portable tiles need nothing of the CPU.
        let portable =
            unsafe { Tiles::new::<Portable>(level, run::<Portable, { Portable::ROWS }>) };
        Tiles { sums_rows: b.has_zero_points(), ..tuned.unwrap_or(portable) }
    }

    pub(super) fn rows(self) -> usize {
        self.rows
    }

    /// The words in a packed strip of A.
    pub(super) fn strip_len(self, depth: usize) -> usize {
        self.rows * (2 + depth.div_ceil(CHUNK_DEPTH) * CHUNK_STEPS * self.form.words())
    }

    /// Packs up to [`rows`](Self::rows) rows. Missing ones keep arbitrary words, and give sums that
    /// nobody reads.
    pub(super) fn pack_strip(self, a: QuantizedMatrix<'_>, rows: Range<usize>, out: &mut [i32]) {
        dispatch!(self.level, _simd => self.pack_rows(a, rows, out));
    }

    #[inline(always)]
    fn pack_rows(self, a: QuantizedMatrix<'_>, rows: Range<usize>, out: &mut [i32]) {
        let (depth, mut writer) = (a.matrix.cols(), self.writer(a.signed, out));
        for (slot, row) in rows.enumerate() {
            let tail = if depth == 0 { &[] } else { a.matrix.tail(row, 0) };
            let zero = a.zero_point(row);
            let sum = if self.sums_rows { centred_sum(&tail[..depth], zero, a.signed) } else { 0 };
            writer.start_row(slot, zero, sum);
            for at in (0..depth).step_by(CHUNK_DEPTH) {
                // What follows the row meets weights of zero, so any bytes will do.
                let bytes = tail[at..].first_chunk().copied().unwrap_or_else(|| {
                    let mut last = [0; CHUNK_DEPTH];
                    last[..tail.len() - at].copy_from_slice(&tail[at..]);
                    last
                });
                writer.put(slot, at, &bytes);
            }
        }
    }

    /// Whether a strip holds levels as bytes and needs no sums of them, so that its writer is [`Rows`].
    pub(super) fn takes_runs(self) -> bool {
        !self.sums_rows && self.form != Form::Widened
    }

    /// Packs levels that are `signed` or not into the strip `out`.
    #[inline(always)]
    pub(super) fn writer(self, signed: bool, out: &mut [i32]) -> StripWriter<'_> {
        let (head, chunks) = out.split_at_mut(2 * self.rows);
        let flip = if signed == (self.form == Form::Signed) { 0 } else { 0x80 };
        StripWriter { tiles: self, flip, head, chunks }
    }

    /// Writes the strip's sums to `out`, in rows as wide as its panels.
    pub(super) fn run(self, strip: &Strip<'_>, out: &mut [i32]) {
        // SAFETY: whoever made these tiles checked the CPU.
        unsafe { (self.run)(strip, out) }
    }
}

/// Puts rows of A into a strip, piece by piece.
pub(super) struct StripWriter<'a> {
    tiles: Tiles,
    /// Turns a level into the kind of byte that the tiles take.
    flip: u8,
    head: &'a mut [i32],
    chunks: &'a mut [i32],
}

impl StripWriter<'_> {
    /// `sum` is that of the row's levels, less their zero point.
    #[inline(always)]
    pub(super) fn start_row(&mut self, slot: usize, zero_point: u8, sum: i32) {
        self.head[slot] = level_of(zero_point ^ self.flip, self.tiles.form == Form::Signed);
        self.head[self.tiles.rows + slot] = sum;
    }

    /// Writes the chunk of a row that starts at `at`.
    #[inline(always)]
    fn put(&mut self, slot: usize, at: usize, levels: &[u8; CHUNK_DEPTH]) {
        let Tiles { rows, form, .. } = self.tiles;
        let step = (at / CHUNK_DEPTH * rows + slot) * CHUNK_STEPS;
        let (out, flip) =
            (&mut self.chunks[step * form.words()..], i32::from_le_bytes([self.flip; 4]));
        let quads = levels.as_chunks().0.iter().map(|quad| i32::from_le_bytes(*quad) ^ flip);
        if form == Form::Widened {
            for (pair, quad) in out[..CHUNK_DEPTH / 2].as_chunks_mut().0.iter_mut().zip(quads) {
                *pair = [quad & 0x00ff_00ff, (quad >> 8) & 0x00ff_00ff];
            }
        } else {
            // Through an array, so that the compiler need not fear that the two overlap.
            let mut words = [0; CHUNK_DEPTH / 4];
            words.iter_mut().zip(quads).for_each(|(word, quad)| *word = quad);
            out[..words.len()].copy_from_slice(&words);
        }
    }
}

impl Rows for StripWriter<'_> {
    #[inline(always)]
    fn put_run(&mut self, slots: Range<usize>, at: usize, source: (&[u8], usize), len: usize) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(self.chunks);
        let mut done = 0;
        while done < len {
            let (chunk, within) = ((at + done) / CHUNK_DEPTH, (at + done) % CHUNK_DEPTH);
            let part = (len - done).min(CHUNK_DEPTH - within);
            let target =
                &mut bytes[(chunk * self.tiles.rows + slots.start) * CHUNK_DEPTH + within..];
            let source = (&source.0[done..], source.1);
            copy_rows(slots.len(), part, source, (target, CHUNK_DEPTH), self.flip);
            done += part;
        }
    }
}

/// The sum of levels less their zero point.
#[inline(always)]
fn centred_sum(levels: &[u8], zero: u8, signed: bool) -> i32 {
    let flip = if signed { 0x80 } else { 0 };
    let mut sum: i32 = 0;
    // 256 bytes cannot overflow 16 bits, which vectorise better than 32.
    for part in levels.chunks(256) {
        let mut partial: u16 = 0;
        for byte in part {
            partial = partial.wrapping_add((byte ^ flip).into());
        }
        sum = sum.wrapping_add(partial.into());
    }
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
            5 | 6 if ROWS > 6 => run_rows::<D, 6>(strip, out),
            _ => run_rows::<D, ROWS>(strip, out),
        }
    }
}

/// # Safety
/// As for [`Dot::step`].
#[inline(always)]
unsafe fn run_rows<D: Dot, const N: usize>(strip: &Strip<'_>, out: &mut [i32]) {
    let panels = strip.panel_count;
    let next = strip.next.unwrap_or_default();
    let mut ahead = Ahead {
        address: next.as_ptr(),
        pace: next.len().div_ceil(panels * strip.depth.div_ceil(STEP_DEPTH).max(1)),
    };
    let paired = if D::PAIRS { panels / 2 * 2 } else { 0 };
    // SAFETY: the caller's promise.
    unsafe {
        for first in (0..paired).step_by(2) {
            tile::<D, N, 2>(strip, first, &mut ahead, out);
        }
        for first in paired..panels {
            tile::<D, N, 1>(strip, first, &mut ahead, out);
        }
    }
}

/// Sums `P` panels from `first` on.
///
/// # Safety
/// As for [`Dot::step`].
#[inline(always)]
unsafe fn tile<D: Dot, const N: usize, const P: usize>(
    strip: &Strip<'_>,
    first: usize,
    ahead: &mut Ahead<i32>,
    out: &mut [i32],
) {
    const { assert!(size_of::<D::Row>() == size_of::<[i32; PANEL]>()) };
    let (steps, len) = (strip.depth.div_ceil(STEP_DEPTH), panel_len(strip.depth));
    let row_stride = CHUNK_STEPS * D::FORM.words();
    let mut panels = [Panel::new(&strip.panels[first * len..][..len], steps); P];
    for (index, panel) in panels.iter_mut().enumerate().skip(1) {
        *panel = Panel::new(&strip.panels[(first + index) * len..][..len], steps);
    }
    if strip.next.is_none() {
        // A lone strip reads each weight once, so fetching a block ahead would only evict others.
        let address = panels[P - 1].steps.as_ptr().cast::<i32>().wrapping_add(STREAM_LEAD);
        *ahead = Ahead { address, pace: 2 * PANEL };
    }
    // The products are of raw levels, so the part of A's zero point comes off. Most rows share theirs.
    let (zeros, row_sums) = (&strip.a[..strip.rows], &strip.a[D::ROWS..][..strip.rows]);
    // SAFETY: a row is sixteen `i32`s in registers.
    let mut sums: [[D::Row; N]; P] = unsafe { std::mem::zeroed() };
    for index in 0..P {
        let start = less_multiples([0; PANEL], zeros[0], *panels[index].sums);
        // SAFETY: as above, and the sizes are equal.
        sums[index] = [unsafe { std::mem::transmute_copy(&start) }; N];
    }
    let chunks = strip.a[2 * D::ROWS..].chunks_exact(D::ROWS * row_stride);
    for (chunk, start) in chunks.zip((0..steps).step_by(CHUNK_STEPS)) {
        let a = Words { start: chunk.as_ptr(), row_stride };
        // SAFETY: the caller's promise; each panel has `steps` steps, and a chunk has
        // `CHUNK_STEPS` for each of `D::ROWS` rows.
        unsafe { D::chunk(&mut sums, a, &panels, start..steps.min(start + CHUNK_STEPS), ahead) };
    }
    let out = &mut out.as_chunks_mut::<PANEL>().0[first..][..(N - 1) * strip.panel_count + P];
    #[expect(
        clippy::needless_range_loop,
        reason = "with iterators the sums would leave their registers"
    )]
    for index in 0..P {
        for row in 0..N {
            // SAFETY: `out` was cut to these rows and panels, and a row is as large as a line of it.
            unsafe {
                let line = out.as_mut_ptr().add(row * strip.panel_count + index);
                line.cast::<D::Row>().write_unaligned(sums[index][row]);
            }
        }
    }
    if strip.has_own_terms {
        for (row, (&zero, &sum)) in zeros.iter().zip(row_sums).enumerate() {
            for (line, panel) in out[row * strip.panel_count..].iter_mut().zip(&panels) {
                let centred = less_multiples(*line, zero - zeros[0], *panel.sums);
                *line = less_multiples(centred, sum, *panel.zero_points);
            }
        }
    }
}

#[inline(always)]
fn less_multiples(mut sums: [i32; PANEL], factor: i32, terms: [i32; PANEL]) -> [i32; PANEL] {
    for lane in 0..PANEL {
        sums[lane] = sums[lane].wrapping_sub(factor.wrapping_mul(terms[lane]));
    }
    sums
}

/// Plain arithmetic, which the compiler vectorises as far as the baseline CPU allows.
struct Portable;

impl Dot for Portable {
    const ROWS: usize = 4;
    const FORM: Form = Form::Unsigned;
    type Row = [i32; PANEL];

    #[inline(always)]
    unsafe fn step<const N: usize, const P: usize>(
        sums: &mut [[Self::Row; N]; P],
        a: Words,
        b: [&WeightLines; P],
        _: i32,
    ) {
        let (sums, b) = (&mut sums[0], b[0]);
        for (half, line) in b.iter().enumerate() {
            for byte in 0..4 {
                let weights = line.map(|word| i16::from((word >> (8 * byte)) as i8));
                for (row, sums) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller's promise.
                    let x = i16::from((unsafe { a.at(row, half) } >> (8 * byte)) as u8);
                    for (sum, weight) in sums.iter_mut().zip(weights) {
                        *sum = sum.wrapping_add((x * weight).into());
                    }
                }
            }
        }
    }
}
