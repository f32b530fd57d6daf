//! Scaled dot-product attention, with no full matrix of scores in memory.

mod band;
mod lanes;
mod mask;
mod page;
mod paged;
mod rows;
mod tile;
mod tiler;
mod weights;

use crate::ThreadPool;
use crate::gemm::{MatRef, fits, part, task_count};
use crate::pool::SharedMut;
use crate::scratch::with_scratch;
pub use band::Band;
pub use page::{PAGE, PageLayout};
pub use paged::{PagedAttention, PagedSequence};
use tiler::Tiler;

/// Up to this many queries go one by one, as they would leave most lanes of a tile empty.
const FEW_QUERIES: usize = 2;

/// The time that a score's softmax takes, in multiply-adds.
const SOFTMAX_WORK: usize = 16;

/// Reading a head's keys and values takes as long as the arithmetic of this many queries.
const READING_QUERIES: usize = 6;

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
    /// The keys that each query sees at all.
    pub band: Band,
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

    let level = crate::simd::level();
    let tiled = queries > FEW_QUERIES && keys > 0 && features > 0;
    let tiles = if tiled { tiler::count(level, queries) } else { 1 };

    // A unit is one head, or a part of its tiles if whole heads would leave threads idle.
    let all_heads = batches * heads;
    let work_per_query = keys.saturating_mul(features.saturating_add(out_features + SOFTMAX_WORK));
    let work = queries.max(READING_QUERIES).saturating_mul(work_per_query);
    let work = work.saturating_add(HEAD_WORK).saturating_mul(all_heads);
    let tasks = task_count(pool.threads(), work);
    let balanced = all_heads.is_multiple_of(pool.threads()) || all_heads >= 8 * pool.threads();
    let parts = if balanced { 1 } else { tasks.min(pool.threads()).min(tiles) };
    let units = all_heads * parts;
    let tasks = tasks.min(units);

    let out = SharedMut::new(out);
    let head_of = |unit: usize| {
        let (batch, head) = (unit / parts / heads, unit / parts % heads);
        let shared = |x: &Heads<'_>| head / (heads / x.shape[1]);
        Head {
            q: op.q.matrix(batch, head),
            k: op.k.matrix(batch, shared(&op.k)),
            v: op.v.matrix(batch, shared(&op.v)),
            bias: op.bias.map(|bias| bias.matrix(batch, head)),
            band: op.band,
            scale: op.scale,
            zero_nan_rows: op.zero_nan_rows,
            out: out.ptr().wrapping_add(batch * batch_stride + head * head_stride),
            out_stride: query_stride,
        }
    };
    pool.run(tasks, |task| {
        let units = part(units, 1, tasks, task);
        if tiled {
            with_scratch(Tiler::scratch_len(level, op), |scratch| {
                let mut tiler = Tiler::new(level, op, scratch);
                for unit in units {
                    // SAFETY: the outputs are in bounds and distinct, and each belongs to one unit.
                    unsafe { tiler.attend(&head_of(unit), part(tiles, 1, parts, unit % parts)) };
                }
            });
        } else {
            with_scratch(rows::scratch_len(keys, features), |scratch| {
                for head in units.map(head_of) {
                    for query in 0..queries {
                        // SAFETY: as above; here a unit is a whole head.
                        unsafe { rows::attend(level, &head, query, scratch) };
                    }
                }
            });
        }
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

/// One query head of one batch item, with its place in the output.
struct Head<'a> {
    q: MatRef<'a, f32>,
    k: MatRef<'a, f32>,
    v: MatRef<'a, f32>,
    bias: Option<MatRef<'a, f32>>,
    band: Band,
    scale: f32,
    zero_nan_rows: bool,
    out: *mut f32,
    out_stride: usize,
}

impl Head<'_> {
    /// # Safety
    /// The output of `query` must be writable, and used by nobody else while the result lives.
    #[inline(always)]
    unsafe fn output<'o>(&self, query: usize) -> &'o mut [f32] {
        // SAFETY: the caller's promise.
        unsafe {
            std::slice::from_raw_parts_mut(self.out.add(query * self.out_stride), self.v.cols())
        }
    }
}

/// Copies a row of `matrix` to the front of `out`.
#[inline(always)]
fn copy_row(matrix: MatRef<'_, f32>, row: usize, out: &mut [f32]) {
    if matrix.cols() == 0 {
        return;
    }
    let (source, out) = (matrix.tail(row, 0), &mut out[..matrix.cols()]);
    match matrix.col_stride() {
        1 => out.copy_from_slice(&source[..out.len()]),
        stride => out.iter_mut().enumerate().for_each(|(col, to)| *to = source[col * stride]),
    }
}

/// Whether a key with this `bias` is sure to get a weight of 0 beside one whose bias is `largest`,
/// when no score exceeds `score_bound` in magnitude.
#[inline]
pub fn is_masked(bias: f32, largest: f32, score_bound: f32) -> bool {
    /// The exponential of anything below minus this rounds to 0.
    const UNDERFLOW: f32 = 104.0;
    // Beside a large bias, the sum with a score is rounded coarsely.
    largest - bias > 2.0 * score_bound + UNDERFLOW + 4.0 * f32::EPSILON * largest.abs()
}
