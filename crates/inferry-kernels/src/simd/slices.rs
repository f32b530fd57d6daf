//! Loads, and loops over slices, that all vector code shares.

use super::prelude::*;

/// A vector with `value` in every lane.
#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// `x`, computed before whatever is given to a later call. Left to itself, the compiler would finish
/// one of `N` chains of steps before it starts the next, and each step would wait for the last.
#[inline(always)]
pub(crate) fn in_turn<S: Simd, const N: usize>(x: S::f32s) -> S::f32s {
    #[cfg(target_arch = "x86_64")]
    if N > 1 && S::f32s::LEN == 8 {
        use std::mem::transmute_copy;
        // SAFETY: only AVX2 has vectors of this length, and they are just their registers.
        return unsafe { transmute_copy(&super::in_order(transmute_copy(&x))) };
    }
    x
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

/// Writes `f` of `source` to `out`; with no `source`, of `out` itself.
///
/// The tail goes through `f` too, padded with `padding`, so a result never depends on its position.
#[inline(always)]
pub(crate) fn map_vectors<S: Simd>(
    simd: S,
    source: Option<&[f32]>,
    out: &mut [f32],
    padding: f32,
    mut f: impl FnMut(S::f32s) -> S::f32s,
) {
    let lanes = S::f32s::LEN;
    let whole = out.len() - out.len() % lanes;
    let (body, tail) = out.split_at_mut(whole);
    if let Some(source) = source {
        for (from, to) in source.chunks_exact(lanes).zip(body.chunks_exact_mut(lanes)) {
            f(S::f32s::from_slice(simd, from)).store_slice(to);
        }
    } else {
        // Seeing that a ReLU leaves some values as they are, the compiler would store the others
        // through a mask, which takes some CPUs ten times as long.
        let to = body.as_mut_ptr();
        let from = std::hint::black_box(to);
        for at in (0..whole).step_by(lanes) {
            // SAFETY: both point at `body`, which has whole vectors.
            unsafe { f(S::f32s::read(simd, from.add(at))).write(to.add(at)) };
        }
    }
    if !tail.is_empty() {
        let from = source.map_or(&*tail, |source| &source[whole..]);
        f(S::f32s::load_partial(simd, from, padding)).store_partial(tail);
    }
}

/// Like [`map_vectors`] for `N` vectors at a time, as far as those reach. Gives the values done.
#[inline(always)]
pub(crate) fn map_groups<S: Simd, const N: usize>(
    simd: S,
    source: Option<&[f32]>,
    out: &mut [f32],
    f: impl Fn([S::f32s; N]) -> [S::f32s; N],
) -> usize {
    let (lanes, mut done) = (S::f32s::LEN, 0);
    for group in out.chunks_exact_mut(N * lanes) {
        let from = source.map_or(&*group, |source| &source[done..][..N * lanes]);
        let mut vectors = [splat(simd, 0.0); N];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = load(simd, from, index * lanes);
        }
        for (result, to) in f(vectors).iter().zip(group.chunks_exact_mut(lanes)) {
            result.store_slice(to);
        }
        done += N * lanes;
    }
    done
}

/// Folds `values` into four accumulators, which hides the latency of `step`.
///
/// `step` must leave an accumulator unchanged by `padding`.
#[inline(always)]
pub(crate) fn fold_vectors<S: Simd>(
    simd: S,
    values: &[f32],
    start: f32,
    padding: f32,
    step: impl Fn(S::f32s, S::f32s) -> S::f32s,
) -> [S::f32s; 4] {
    let lanes = S::f32s::LEN;
    let mut totals = [splat(simd, start); 4];
    let mut groups = values.chunks_exact(4 * lanes);
    for group in &mut groups {
        for (index, total) in totals.iter_mut().enumerate() {
            *total = step(*total, load(simd, group, index * lanes));
        }
    }
    let mut vectors = groups.remainder().chunks_exact(lanes);
    for vector in &mut vectors {
        totals[0] = step(totals[0], load(simd, vector, 0));
    }
    if !vectors.remainder().is_empty() {
        totals[1] = step(totals[1], S::f32s::load_partial(simd, vectors.remainder(), padding));
    }
    totals
}

/// The first `len` values at `source`, padded with zeros; with no `len`, a whole vector.
///
/// # Safety
/// They must be readable.
#[inline(always)]
pub(crate) unsafe fn read_part<S, V: Float<S, Element = f32>>(
    simd: S,
    source: *const f32,
    len: Option<usize>,
) -> V {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            Some(len) => V::load_partial(simd, std::slice::from_raw_parts(source, len), 0.0),
            None => V::read(simd, source),
        }
    }
}

/// Stores the first `len` lanes at `target`; with no `len`, all.
///
/// # Safety
/// They must be writable.
#[inline(always)]
pub(crate) unsafe fn write_part<S, V: Float<S, Element = f32>>(
    vector: V,
    target: *mut f32,
    len: Option<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            Some(len) => vector.store_partial(std::slice::from_raw_parts_mut(target, len)),
            None => vector.write(target),
        }
    }
}
