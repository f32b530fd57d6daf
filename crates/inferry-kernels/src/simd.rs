//! The choice of instruction set, and the helpers that all vector code shares.
//!
//! A kernel reads [`level`] once, on the calling thread, and enters vector code with `dispatch!`.
//! Everything between there and the vector operations must be `#[inline(always)]`, closures
//! included: a function that stays out of line is compiled for the baseline CPU.

use std::cell::Cell;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
pub use fearless_simd::{Level, Simd};

/// Evaluates `$body` with `$simd` bound to the token of `$level`.
///
/// Unlike `fearless_simd::dispatch!` it has no SSE4.2 arm, which saves a quarter of the code.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {{
        let level: fearless_simd::Level = $level;
        if let Some($simd) = level.as_avx512() {
            $crate::simd::dispatch!(@enter $simd => $body)
        } else if let Some($simd) = level.as_avx2() {
            $crate::simd::dispatch!(@enter $simd => $body)
        } else {
            let $simd = level.as_sse2().expect("x86-64 includes SSE2");
            $crate::simd::dispatch!(@enter $simd => $body)
        }
    }};
    (@enter $simd:ident => $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use dispatch;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use fearless_simd::dispatch;

static DEFAULT: LazyLock<Level> = LazyLock::new(|| {
    let wanted = std::env::var("INFERRY_SIMD").unwrap_or_default();
    let mut levels = supported_levels().into_iter();
    levels.find(|&level| level_name(level).eq_ignore_ascii_case(&wanted)).unwrap_or_else(Level::new)
});

thread_local! {
    static OVERRIDE: Cell<Option<Level>> = const { Cell::new(None) };
}

/// The instruction set for kernels called from this thread.
///
/// It is the best that the CPU has, unless [`with_level`] is in force or the environment variable
/// `INFERRY_SIMD` holds the [name](level_name) of another of the [`supported_levels`].
#[inline]
pub fn level() -> Level {
    OVERRIDE.get().unwrap_or_else(|| *DEFAULT)
}

/// Runs `body` with [`level`] replaced on this thread. A `Level` proves that the CPU has it.
pub fn with_level<R>(level: Level, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Level>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OVERRIDE.set(self.0);
        }
    }
    let _restore = Restore(OVERRIDE.replace(Some(level)));
    body()
}

/// The levels that have their own code and that this CPU can run, lowest first.
pub fn supported_levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_sse2().map(Level::Sse2),
        best.as_avx2().map(Level::Avx2),
        best.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    levels.into_iter().flatten().collect()
}

/// `"avx512"`, `"avx2"`, `"neon"` or `"baseline"`.
pub fn level_name(level: Level) -> &'static str {
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "baseline",
    }
}

/// A vector with `value` in every lane.
#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> S::f32s {
    S::f32s::splat(simd, value)
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

/// Up to one vector of `values`; the remaining lanes hold `padding`.
#[inline(always)]
pub(crate) fn load_partial<S: Simd>(simd: S, values: &[f32], padding: f32) -> S::f32s {
    let mut vector = splat(simd, padding);
    vector.as_mut_slice()[..values.len()].copy_from_slice(values);
    vector
}

/// Stores the first `out.len()` lanes.
#[inline(always)]
pub(crate) fn store_partial<S: Simd>(vector: S::f32s, out: &mut [f32]) {
    out.copy_from_slice(&vector.as_slice()[..out.len()]);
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
        for to in body.chunks_exact_mut(lanes) {
            f(S::f32s::from_slice(simd, to)).store_slice(to);
        }
    }
    if !tail.is_empty() {
        let from = source.map_or(&*tail, |source| &source[whole..]);
        store_partial::<S>(f(load_partial(simd, from, padding)), tail);
    }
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
        totals[1] = step(totals[1], load_partial(simd, vectors.remainder(), padding));
    }
    totals
}
