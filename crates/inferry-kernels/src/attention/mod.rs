//! Scaled dot-product attention, in tiles of queries.

mod weights;

use std::ops::Range;

use fearless_simd::Level;

use crate::ThreadPool;
use crate::gemm::{
    Epilogue, MatRef, PANEL, PackedRef, Region, Rhs, TILE_ROWS, UNPACKED_ROWS, blocks, fits,
    pack_serial, packed_len, part, task_count,
};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;

/// Scores in a tile, if its rows allow: 16 KiB, half a first-level cache.
const TILE_SCORES: usize = 4096;

/// Fewest queries in a tile, so that keys and values from outer caches serve several strips.
const MIN_TILE_QUERIES: usize = 4 * TILE_ROWS;

/// The time that setting up a head takes, in multiply-adds. It dominates on a short text.
const HEAD_WORK: usize = 20_000;

/// A strided array with axes for batch, head, position and feature.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    /// The values; the first is at index zero on every axis.
    pub data: &'a [f32],
    /// The sizes of the axes.
    pub shape: [usize; 4],
    /// The step along each axis, in values. Zero broadcasts.
    pub strides: [usize; 4],
}

impl<'a> Heads<'a> {
    fn matrix(&self, batch: usize, head: usize) -> MatRef<'a, f32> {
        let ([.., rows, cols], strides) = (self.shape, self.strides);
        let empty = rows == 0 || cols == 0;
        let data = if empty { &[] } else { &self.data[batch * strides[0] + head * strides[1]..] };
        MatRef::strided(data, rows, cols, strides[2], strides[3])
    }
}

/// The operands of `softmax(scale * q * transpose(k) + bias) * v`.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// The queries.
    pub q: Heads<'a>,
    /// The keys. With fewer heads than `q`, each serves a run of consecutive query heads.
    pub k: Heads<'a>,
    /// The values, whose heads are shared in the same way. They set the output's feature size.
    pub v: Heads<'a>,
    /// Added to the scores; its shape is batch, query head, query, key.
    pub bias: Option<Heads<'a>>,
    /// Multiplies the scores before the bias is added.
    pub scale: f32,
    /// Whether a row whose softmax is NaN, as when -inf masks all of it, gets zero weights instead.
    pub zero_nan_rows: bool,
}

/// Writes the attention of each query to `out`, where `out_strides` are the steps for batch, head
/// and position, and features are contiguous.
///
/// # Panics
/// If shapes disagree, an array overruns its data, or outputs overlap.
pub fn attention(pool: &ThreadPool, op: &Attention<'_>, out: &mut [f32], out_strides: [usize; 3]) {
    let [batches, heads, queries, features] = op.q.shape;
    let [.., keys, out_features] = op.v.shape;
    let out_shape = [batches, heads, queries, out_features];
    if out_shape.contains(&0) {
        return;
    }
    op.check();
    let [batch_stride, head_stride, query_stride] = out_strides;
    check_output(out_shape, [batch_stride, head_stride, query_stride, 1], out.len());

    // A unit is one head, or a part of its queries if whole heads would leave threads idle.
    let all_heads = batches * heads;
    let work_per_query = keys.saturating_mul(features.saturating_add(out_features + PANEL));
    let work = queries.max(TILE_ROWS).saturating_mul(work_per_query).saturating_add(HEAD_WORK);
    let tasks = task_count(pool.threads(), work.saturating_mul(all_heads));
    let balanced = all_heads.is_multiple_of(pool.threads()) || all_heads >= 8 * pool.threads();
    let parts = if balanced { 1 } else { tasks.min(pool.threads()) };
    let parts = parts.min(queries.div_ceil(MIN_TILE_QUERIES));
    let units = all_heads * parts;
    let tasks = tasks.min(units);

    let level = crate::simd::level();
    let layout = Layout::new(op);
    let out = SharedMut::new(out);
    pool.run(tasks, |task| {
        with_scratch(layout.len(), |scratch| {
            let mut packed = None;
            for unit in part(units, 1, tasks, task) {
                let (batch, head) = (unit / parts / heads, unit / parts % heads);
                let head = Head {
                    op,
                    batch,
                    head,
                    out: out.ptr().wrapping_add(batch * batch_stride + head * head_stride),
                    out_stride: if queries > 1 { query_stride } else { out_features },
                };
                // Grouped heads, and parts of one head, find their keys and values already packed.
                let sources = Some([op.k, op.v].map(|heads| head.matrix(heads).as_ptr()));
                if std::mem::replace(&mut packed, sources) != sources {
                    head.pack(level, &layout, scratch);
                }
                let rows = part(queries, TILE_ROWS, parts, unit % parts);
                // SAFETY: the outputs are in bounds and distinct, and each belongs to one unit.
                unsafe { head.attend(level, rows, &layout, scratch) };
            }
        });
    });
}

impl Attention<'_> {
    fn check(&self) {
        let [batches, heads, queries, features] = self.q.shape;
        let (k, v) = (self.k.shape, self.v.shape);
        assert!(
            [k[0], v[0], k[2], k[3]] == [batches, batches, v[2], features]
                && heads.is_multiple_of(k[1])
                && heads.is_multiple_of(v[1]),
            "queries {:?}, keys {k:?} and values {v:?} disagree",
            self.q.shape
        );
        if let Some(bias) = self.bias {
            assert_eq!(bias.shape, [batches, heads, queries, k[2]], "wrong shape for the bias");
        }
        for Heads { data, shape, strides } in [self.q, self.k, self.v].iter().chain(&self.bias) {
            let len = data.len();
            assert!(fits(shape, strides, len), "{shape:?} by {strides:?} overruns {len} values");
        }
    }
}

fn check_output(shape: [usize; 4], strides: [usize; 4], len: usize) {
    assert!(fits(&shape, &strides, len), "output {shape:?} by {strides:?} overruns {len} values");
    let mut axes: [_; 4] = std::array::from_fn(|axis| (strides[axis], shape[axis]));
    axes.sort_unstable();
    let mut span = 1;
    for (stride, size) in axes.into_iter().filter(|&(_, size)| size > 1) {
        assert!(stride >= span, "output {shape:?} by {strides:?} overlaps itself");
        span += stride * (size - 1);
    }
}

/// The lengths of the parts of a thread's scratch. A row of scores is padded to whole panels.
struct Layout {
    packed_keys: usize,
    /// Zero if there are too few queries to repay packing.
    packed_values: usize,
    score_row: usize,
    tile_queries: usize,
}

impl Layout {
    fn new(op: &Attention<'_>) -> Self {
        let ([.., queries, features], [.., keys, out_features]) = (op.q.shape, op.v.shape);
        let score_row = packed_len(1, keys);
        let tile_queries = TILE_SCORES / score_row.max(1) / TILE_ROWS * TILE_ROWS;
        Self {
            packed_keys: packed_len(features, keys),
            packed_values: if queries > UNPACKED_ROWS { packed_len(keys, out_features) } else { 0 },
            score_row,
            tile_queries: tile_queries.max(MIN_TILE_QUERIES).min(queries),
        }
    }

    fn len(&self) -> usize {
        let bias_and_scores = self.score_row.saturating_mul(1 + self.tile_queries);
        self.packed_keys.saturating_add(self.packed_values).saturating_add(bias_and_scores)
    }
}

/// One query head of one batch item, with its place in the output.
struct Head<'a> {
    op: &'a Attention<'a>,
    batch: usize,
    head: usize,
    out: *mut f32,
    out_stride: usize,
}

impl<'a> Head<'a> {
    fn matrix(&self, heads: Heads<'a>) -> MatRef<'a, f32> {
        heads.matrix(self.batch, self.head / (self.op.q.shape[1] / heads.shape[1]))
    }

    fn pack(&self, level: Level, layout: &Layout, scratch: &mut [f32]) {
        let (keys, values) = scratch.split_at_mut(layout.packed_keys);
        pack_serial(level, self.matrix(self.op.k).transposed(), keys);
        if layout.packed_values > 0 {
            pack_serial(level, self.matrix(self.op.v), values);
        }
    }

    /// Computes the outputs of `queries`, given a `scratch` that [`Self::pack`] has filled.
    ///
    /// # Safety
    /// The outputs of `queries` must be writable, distinct, and used by nobody else.
    unsafe fn attend(
        &self,
        level: Level,
        queries: Range<usize>,
        layout: &Layout,
        scratch: &mut [f32],
    ) {
        let Attention { q, k, v, bias, scale, zero_nan_rows } = *self.op;
        let (q, k, v) = (self.matrix(q), self.matrix(k), self.matrix(v));
        let bias = bias.map(|bias| self.matrix(bias));
        let (keys, score_row) = (k.rows(), layout.score_row);
        let (packed_keys, scratch) = scratch.split_at_mut(layout.packed_keys);
        let (packed_values, scratch) = scratch.split_at_mut(layout.packed_values);
        let (bias_row, scores) = scratch.split_at_mut(score_row);

        // Taking the padding for keys too spares the product its slower partial panel.
        let packed_keys = PackedRef::new(packed_keys, k.cols(), score_row);
        let values = if packed_values.is_empty() {
            Rhs::Plain(v)
        } else {
            Rhs::Packed(PackedRef::new(packed_values, keys, v.cols()))
        };

        for tile in blocks(queries, layout.tile_queries) {
            let scores = &mut scores[..tile.len() * score_row];
            let score = Region {
                a: q.slice(tile.clone(), 0..q.cols()),
                b: Rhs::Packed(packed_keys),
                cols: 0..score_row,
                epilogue: Epilogue::default(),
                out: scores.as_mut_ptr(),
                out_stride: score_row,
            };
            // SAFETY: `scores` holds a row of `score_row` values for each query of the tile.
            unsafe { score.compute(level) };

            let bias = bias.map(|bias| bias.slice(tile.clone(), 0..keys));
            weights::Softmax { keys, scale, bias, zero_nan_rows }.apply(level, scores, bias_row);

            let mix = Region {
                a: MatRef::strided(scores, tile.len(), keys, score_row, 1),
                b: values,
                cols: 0..v.cols(),
                epilogue: Epilogue::default(),
                out: self.out.wrapping_add(tile.start * self.out_stride),
                out_stride: self.out_stride,
            };
            // SAFETY: the caller's promise.
            unsafe { mix.compute(level) };
        }
    }
}
