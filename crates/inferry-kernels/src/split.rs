//! Decides whether a pass over memory is worth sharing among threads.

use crate::ThreadPool;

/// The least work for one task, in units of one streamed `f32` addition. It takes a few
/// microseconds, several times the cost of handing a task to a spinning worker.
const MIN_TASK_WORK: usize = 1 << 15;

/// Calls `body(offset, piece)` on pieces of `out` that are multiples of `unit` long.
///
/// `cost` is the work for one element of `out`. Nothing is called for an empty `out`.
#[inline]
pub(crate) fn split_work<T: Send>(
    pool: &ThreadPool,
    out: &mut [T],
    unit: usize,
    cost: usize,
    body: impl Fn(usize, &mut [T]) + Sync,
) {
    // One piece a thread: consecutive ops then tend to find their rows in the same core's cache.
    let tasks = (out.len().saturating_mul(cost) / MIN_TASK_WORK).min(pool.threads());
    if tasks > 1 {
        let piece = out.len().div_ceil(tasks).next_multiple_of(unit);
        pool.for_each_chunk(out, piece, body);
    } else if !out.is_empty() {
        body(0, out);
    }
}

/// The part of `source`, if there is one, that lies under a piece of the output.
#[inline]
pub(crate) fn part(source: Option<&[f32]>, offset: usize, len: usize) -> Option<&[f32]> {
    source.map(|source| &source[offset..offset + len])
}

/// The `f32`s in a cache line: pieces of this unit keep threads from writing to the same lines.
pub(crate) const LINE: usize = 16;
