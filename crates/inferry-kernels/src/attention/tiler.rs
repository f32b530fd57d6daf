//! Cuts heads into tiles, and prepares what the tiles share.

use std::ops::Range;

use super::lanes;
use super::mask::{MAX_SCORE, Survey, magnitude};
use super::tile::{BLOCK_KEYS, Panels, QueryTile, Tile, VECTORS};
use super::{Attention, Head, copy_row, rows};
use crate::gemm::{MatRef, blocks};
use crate::scratch::with_scratch;
use crate::simd::prelude::*;
use crate::simd::{Level, QUAD, dispatch, load};

/// From this many tiles on, contiguous copies of the keys and values repay their cost.
const MIN_TILES_TO_COPY: usize = 4;

/// Keys must be left out for this many queries on average, to repay proving that harmless.
const MIN_SPARED_QUERIES: usize = 4;

/// The queries in a whole tile, and the features in a panel.
fn width(level: Level) -> usize {
    VECTORS * level.lanes()
}

/// The number of tiles for `queries`.
pub(super) fn count(level: Level, queries: usize) -> usize {
    queries.div_ceil(width(level))
}

/// A thread's working memory, and what it knows of operands that consecutive heads may share.
pub(super) struct Tiler<'s> {
    level: Level,
    width: usize,
    tile: Tile<'s>,
    /// Empty if the keys are read in place.
    keys: &'s mut [f32],
    /// One panel after another; empty if the values are read in place.
    values: &'s mut [f32],
    copied: Option<[*const f32; 2]>,
    /// One for each tile of the bias that starts at `surveyed`.
    surveys: Vec<Survey>,
    surveyed: Option<*const f32>,
}

impl<'s> Tiler<'s> {
    fn part_lens(level: Level, op: &Attention<'_>) -> [usize; 6] {
        let ([.., queries, features], [.., keys, out_features]) = (op.q.shape, op.v.shape);
        let width = width(level);
        let padded = out_features.next_multiple_of(width);
        let many_tiles = queries.div_ceil(width) >= MIN_TILES_TO_COPY;
        let copies_keys = many_tiles || op.k.strides[3] != 1;
        let copies_values = many_tiles || op.v.strides[3] != 1 || padded != out_features;
        [
            features.saturating_mul(width),
            BLOCK_KEYS * width,
            BLOCK_KEYS * width,
            padded.saturating_mul(width),
            if copies_values { keys.saturating_mul(padded) } else { 0 },
            if copies_keys { keys.saturating_mul(features) } else { 0 },
        ]
    }

    pub(super) fn scratch_len(level: Level, op: &Attention<'_>) -> usize {
        Self::part_lens(level, op).into_iter().fold(0, usize::saturating_add)
    }

    /// Serves the heads of `op`, which must have keys and features.
    pub(super) fn new(level: Level, op: &Attention<'_>, mut scratch: &'s mut [f32]) -> Self {
        let [queries, scores, bias, outputs, values, keys] = Self::part_lens(level, op)
            .map(|len| scratch.split_off_mut(..len).expect("the scratch holds every part"));
        let (width, tile) = (width(level), Tile { queries, scores, bias, outputs });
        Self { level, width, tile, keys, values, copied: None, surveys: Vec::new(), surveyed: None }
    }

    /// Computes some of the [`count`] tiles of `head`.
    ///
    /// # Safety
    /// Their outputs must be writable, distinct, and used by nobody else.
    pub(super) unsafe fn attend(&mut self, head: &Head<'_>, tiles: Range<usize>) {
        let (level, width, keys, features) = (self.level, self.width, head.k.rows(), head.k.cols());
        let sources = [head.k.as_ptr(), head.v.as_ptr()];
        if self.copied.replace(sources) != Some(sources) {
            dispatch!(level, simd => {
                copy_keys(simd, head.k, self.keys);
                copy_values(simd, head.v, self.values);
            });
        }
        let is_banded = head.band.seen_by(&(0..head.q.rows()), keys)[1] != (0..keys);
        if is_banded && !is_within(level, head, f32::MAX / 2.0) {
            // SAFETY: the caller's promise.
            return unsafe {
                by_rows(
                    level,
                    head,
                    tiles.start * width..head.q.rows().min(tiles.end * width),
                    |_| true,
                )
            };
        }
        // A key that seems masked beside a row's largest bias may count if the band hides that one.
        let skips = self.survey(head) && !is_banded && is_within(level, head, MAX_SCORE);
        let k = match &*self.keys {
            [] => head.k,
            copy => MatRef::row_major(copy, keys, features),
        };
        let (data, panel_stride, key_stride) = match &*self.values {
            [] => (head.v.tail(0, 0), width, head.v.row_stride()),
            copy => (copy, keys * width, width),
        };
        let v = Panels { data, panel_stride, key_stride };

        for tile in tiles {
            let queries = tile * width..head.q.rows().min((tile + 1) * width);
            let survey = self.surveys.get(tile).cloned().unwrap_or(Survey::unbiased(keys));
            let mut survey = if skips { survey } else { survey.with_all(keys) };
            if is_banded {
                [survey.live, _] = head.band.seen_by(&queries, keys);
            }
            let job = QueryTile { head, k, v, queries, survey };
            // SAFETY: the caller's promise.
            unsafe {
                if job.survey.live.is_empty() {
                    by_rows(level, head, job.queries, |_| true);
                    continue;
                }
                let finite = if job.queries.len() <= width / VECTORS {
                    self.tile.attend::<1>(level, &job)
                } else {
                    self.tile.attend::<VECTORS>(level, &job)
                };
                if !finite {
                    by_rows(level, head, job.queries, |out| {
                        !out.iter().all(|value| value.is_finite())
                    });
                }
            }
        }
    }

    /// Surveys the head's bias, and tells whether it masks enough to be worth leaving out.
    fn survey(&mut self, head: &Head<'_>) -> bool {
        let Some(bias) = head.bias else { return false };
        let (queries, keys) = (bias.rows(), bias.cols());
        let tiles = blocks(0..queries, self.width);
        if self.surveyed.replace(bias.as_ptr()) != Some(bias.as_ptr()) {
            let survey = |rows| Survey::new(self.level, bias.slice(rows, 0..keys));
            self.surveys.clear();
            self.surveys.extend(tiles.map(survey));
        }
        let masked: usize = self.surveys.iter().map(|survey| keys - survey.live.len()).sum();
        masked * self.width >= MIN_SPARED_QUERIES * keys
    }
}

/// Whether no score exceeds `limit` and the values are finite, so that hidden keys leave no trace.
fn is_within(level: Level, head: &Head<'_>, limit: f32) -> bool {
    let largest_dot = magnitude(level, head.q) * magnitude(level, head.k) * head.q.cols() as f32;
    largest_dot * head.scale.abs() <= limit && magnitude(level, head.v).is_finite()
}

/// Computes those `queries` one by one whose present output `is_wanted` picks.
///
/// # Safety
/// Their outputs must be writable and used by nobody else.
#[cold]
unsafe fn by_rows(
    level: Level,
    head: &Head<'_>,
    queries: Range<usize>,
    is_wanted: fn(&[f32]) -> bool,
) {
    with_scratch(rows::scratch_len(head.k.rows(), head.k.cols()), |scratch| {
        for query in queries {
            // SAFETY: the caller's promise.
            unsafe {
                if is_wanted(head.output(query)) {
                    rows::attend(level, head, query, scratch);
                }
            }
        }
    });
}

#[inline(always)]
fn copy_keys<S: Simd>(simd: S, k: MatRef<'_, f32>, out: &mut [f32]) {
    if !out.is_empty() && k.col_stride() != 1 && k.cols().is_multiple_of(QUAD) {
        return lanes::from_rows(simd, k.transposed(), k.cols(), out);
    }
    for (key, row) in out.chunks_exact_mut(k.cols()).enumerate() {
        copy_row(k, key, row);
    }
}

#[inline(always)]
fn copy_values<S: Simd>(simd: S, v: MatRef<'_, f32>, out: &mut [f32]) {
    let (lanes, width) = (S::f32s::LEN, VECTORS * S::f32s::LEN);
    if out.is_empty() {
        return;
    }
    let whole = if v.col_stride() == 1 { v.cols() / width } else { 0 };
    let panel_len = v.rows() * width;
    for key in 0..v.rows() {
        for (panel, part) in v.tail(key, 0)[..whole * width].chunks_exact(width).enumerate() {
            let line = &mut out[panel * panel_len + key * width..][..width];
            for (n, to) in line.chunks_exact_mut(lanes).enumerate() {
                load(simd, part, n * lanes).store_slice(to);
            }
        }
    }
    for (panel, lines) in out.chunks_exact_mut(panel_len).enumerate().skip(whole) {
        let part = v.slice(0..v.rows(), panel * width..v.cols().min((panel + 1) * width));
        lanes::from_rows(simd, part.transposed(), width, lines);
    }
}
