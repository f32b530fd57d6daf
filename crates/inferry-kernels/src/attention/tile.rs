//! The attention of a tile of queries, one in each lane.
//!
//! Keys then need no transposing, and a softmax no sums across lanes. Keys come in blocks, with a
//! running maximum, so that scores stay in the first-level cache.

use std::ops::Range;

use super::Head;
use super::lanes::{self, Lines};
use super::mask::Survey;
use super::weights::{exponentiate, weights};
use crate::gemm::{MatRef, blocks};
use crate::simd::prelude::*;
use crate::simd::{Level, QUAD, dispatch, load, splat};

/// Most vectors of queries in a tile, and the vectors of features in a panel of values.
pub(super) const VECTORS: usize = 2;

/// Keys in a block: with AVX2 their scores take 14 KiB, under half a first-level cache.
pub(super) const BLOCK_KEYS: usize = 216;

/// Values in whole panels: a key's part of one starts at `panel * panel_stride + key * key_stride`.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    pub data: &'a [f32],
    pub panel_stride: usize,
    pub key_stride: usize,
}

/// The operands of one tile.
pub(super) struct QueryTile<'a> {
    pub head: &'a Head<'a>,
    /// The keys, with contiguous rows.
    pub k: MatRef<'a, f32>,
    pub v: Panels<'a>,
    pub queries: Range<usize>,
    pub survey: Survey,
}

/// A tile's working memory.
pub(super) struct Tile<'s> {
    /// A line of queries for each feature.
    pub queries: &'s mut [f32],
    /// A line of queries for each key of a block.
    pub scores: &'s mut [f32],
    /// Laid out like the scores.
    pub bias: &'s mut [f32],
    /// For each panel of values, a line of features for each query.
    pub outputs: &'s mut [f32],
}

impl Tile<'_> {
    /// Writes the outputs of `N` vectors of queries, and tells whether they are surely finite.
    /// Those that are not finite may be wrong.
    ///
    /// # Safety
    /// The outputs must be writable, distinct, and used by nobody else.
    #[inline(never)]
    pub(super) unsafe fn attend<const N: usize>(
        &mut self,
        level: Level,
        job: &QueryTile<'_>,
    ) -> bool {
        dispatch!(level, simd => {
            let sums = self.accumulate::<_, N>(simd, job);
            // SAFETY: the caller's promise.
            unsafe { self.normalise(simd, job, sums) }
        })
    }

    /// Sums the weighted values into the outputs, and returns the sums of the weights.
    #[inline(always)]
    fn accumulate<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        job: &QueryTile<'_>,
    ) -> [S::f32s; N] {
        let QueryTile { head, v, queries, survey, .. } = job;
        let lanes = S::f32s::LEN;
        let (width, panel) = (N * lanes, VECTORS * lanes);
        let panel_len = queries.len().next_multiple_of(QUAD) * panel;
        let outputs_len = head.v.cols().div_ceil(panel) * panel_len;
        let q = head.q.slice(queries.clone(), 0..head.q.cols());
        lanes::from_rows(simd, q, width, self.queries);

        // A finite start gives a block of -inf zero weights, not NaN.
        let (mut max, mut sums) = ([splat(simd, f32::MIN); N], [splat(simd, 0.0); N]);
        for keys in blocks(survey.live.clone(), BLOCK_KEYS) {
            let mut decay = max;
            max = self.score(simd, job, &keys, max);
            let scores = &mut self.scores[..keys.len() * width];
            let outputs = &mut self.outputs[..outputs_len];
            let earlier_sums = std::mem::replace(&mut sums, exponentiate(simd, scores, max));
            let continues = keys.start > survey.live.start;
            if continues {
                for n in 0..N {
                    [decay[n]] = weights(simd, [decay[n] - max[n]]);
                    sums[n] = earlier_sums[n].mul_add(decay[n], sums[n]);
                }
                for lines in outputs.chunks_exact_mut(panel_len) {
                    for (query, line) in lines.chunks_exact_mut(panel).enumerate() {
                        let decay = decay[query / lanes].as_slice()[query % lanes];
                        for out in line.chunks_exact_mut(lanes) {
                            (load(simd, out, 0) * decay).store_slice(out);
                        }
                    }
                }
            }
            let data = &v.data[keys.start * v.key_stride..];
            mix::<S, N>(simd, scores, Panels { data, ..*v }, continues, outputs, panel_len);
        }
        sums
    }

    /// # Safety
    /// As for [`Self::attend`].
    #[inline(always)]
    unsafe fn normalise<S: Simd, const N: usize>(
        &self,
        simd: S,
        job: &QueryTile<'_>,
        sums: [S::f32s; N],
    ) -> bool {
        let lanes = S::f32s::LEN;
        let panel = VECTORS * lanes;
        let panel_len = job.queries.len().next_multiple_of(QUAD) * panel;
        let mut probes = [splat(simd, 0.0); VECTORS];
        for (index, query) in job.queries.clone().enumerate() {
            let factor = sums[index / lanes].as_slice()[index % lanes].recip();
            // SAFETY: the caller's promise.
            let mut parts = unsafe { job.head.output(query) }.chunks_exact_mut(panel);
            let mut at = index * panel;
            for part in &mut parts {
                let line = &self.outputs[at..at + panel];
                for (n, probe) in probes.iter_mut().enumerate() {
                    let out = load(simd, line, n * lanes) * factor;
                    out.store_slice(&mut part[n * lanes..][..lanes]);
                    *probe += out;
                }
                at += panel_len;
            }
            for (col, out) in parts.into_remainder().iter_mut().enumerate() {
                *out = self.outputs[at + col] * factor;
                probes[0] += splat(simd, *out);
            }
        }
        (probes[0] + probes[1]).reduce_sum().is_finite()
    }

    /// Writes the scaled and biased scores of `keys`, and returns `max` raised to cover them.
    #[inline(always)]
    fn score<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        job: &QueryTile<'_>,
        keys: &Range<usize>,
        mut max: [S::f32s; N],
    ) -> [S::f32s; N] {
        let lanes = S::f32s::LEN;
        let (width, scale) = (N * lanes, job.head.scale);
        let unbiased = job.survey.unbiased_end.clamp(keys.start, keys.end) - keys.start;
        let scores = &mut self.scores[..keys.len().next_multiple_of(QUAD) * width];
        dots::<S, N>(simd, job.k.slice(keys.clone(), 0..job.k.cols()), self.queries, scores);
        hide_outside_band(job, keys, width, scores);

        let (plain, biased) = scores[..keys.len() * width].split_at_mut(unbiased * width);
        for line in plain.chunks_exact_mut(width) {
            for (n, max) in max.iter_mut().enumerate() {
                let score = load(simd, line, n * lanes) * scale;
                score.store_slice(&mut line[n * lanes..][..lanes]);
                *max = max.max(score);
            }
        }
        if let Some(bias) = job.head.bias.filter(|_| !biased.is_empty()) {
            let bias = bias.slice(job.queries.clone(), keys.start + unbiased..keys.end);
            lanes::from_rows(simd, bias, width, self.bias);
            for (line, bias) in biased.chunks_exact_mut(width).zip(self.bias.chunks_exact(width)) {
                for (n, max) in max.iter_mut().enumerate() {
                    // Not fused, to round as a single row does.
                    let score = load(simd, line, n * lanes) * scale + load(simd, bias, n * lanes);
                    score.store_slice(&mut line[n * lanes..][..lanes]);
                    *max = max.max(score);
                }
            }
        }
        max
    }
}

/// Makes the dot products of hidden keys such that their scores become -inf. Spare lanes repeat the
/// last query.
#[inline(always)]
fn hide_outside_band(job: &QueryTile<'_>, keys: &Range<usize>, width: usize, dots: &mut [f32]) {
    let (band, all_keys) = (job.head.band, job.k.rows());
    let [_, seen_by_all] = band.seen_by(&job.queries, all_keys);
    if seen_by_all.start <= keys.start && keys.end <= seen_by_all.end {
        return;
    }
    let hidden = f32::NEG_INFINITY * job.head.scale.signum();
    for lane in 0..width {
        let visible = band.visible((job.queries.start + lane).min(job.queries.end - 1), all_keys);
        for key in
            (keys.start..visible.start.min(keys.end)).chain(visible.end.max(keys.start)..keys.end)
        {
            dots[(key - keys.start) * width + lane] = hidden;
        }
    }
}

/// Writes a line of dot products for each key, and repeats the last to fill whole quads.
///
/// This and [`mix`] need every register, so they stay out of line, with constant strides.
#[inline(never)]
fn dots<S: Simd, const N: usize>(simd: S, k: MatRef<'_, f32>, queries: &[f32], out: &mut [f32]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let rows = |key: usize| k.tail(key.min(k.rows() - 1), 0);
            let queries = Lines { data: queries, count: k.cols(), stride: N * S::f32s::LEN };
            lanes::multiply::<S, N>(simd, (rows, 1), queries, false, out);
        },
    );
}

/// Multiplies lines of `weights` by each panel of `v`, into `panel_len` values of `out`.
#[inline(never)]
fn mix<S: Simd, const N: usize>(
    simd: S,
    weights: &[f32],
    v: Panels<'_>,
    add: bool,
    out: &mut [f32],
    panel_len: usize,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let width = N * S::f32s::LEN;
            for (index, out) in out.chunks_exact_mut(panel_len).enumerate() {
                let data = &v.data[index * v.panel_stride..];
                let values = Lines { data, count: weights.len() / width, stride: v.key_stride };
                let rows = |query: usize| &weights[query..];
                lanes::multiply::<S, VECTORS>(simd, (rows, width), values, add, out);
            }
        },
    );
}
