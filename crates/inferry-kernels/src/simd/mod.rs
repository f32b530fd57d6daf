//! The choice of instruction set.
//!
//! A kernel reads [`level`] once, on the calling thread, and enters vector code with `dispatch!`.
//! Everything between there and the vector operations must be `#[inline(always)]`, closures
//! included: a function that stays out of line is compiled for the baseline CPU.

#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod in_order;
mod portable;
mod slices;
mod transpose;
mod vector;

use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
#[cfg(target_arch = "x86_64")]
pub(crate) use in_order::in_order;
use prelude::*;
pub(crate) use slices::{
    fold_vectors, in_turn, load, map_groups, map_vectors, read_part, splat, write_part,
};
pub(crate) use transpose::{QUAD, transpose};

/// The traits of vector code.
pub(crate) mod prelude {
    pub(crate) use super::vector::{Float, Mask as _, Real, Simd, Vector};
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Token);

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Baseline(fearless_simd::x86::Sse2),
    Avx2(fearless_simd::x86::Avx2),
    Avx512(Avx512),
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) type Token = fearless_simd::Level;

/// Evaluates `$body` with `$simd` bound to the token of `$level`.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level.0 {
            $crate::simd::Token::Avx512($simd) => $crate::simd::dispatch!(@enter $simd => $body),
            $crate::simd::Token::Avx2($simd) => $crate::simd::dispatch!(@enter $simd => $body),
            $crate::simd::Token::Baseline($simd) => $crate::simd::dispatch!(@enter $simd => $body),
        }
    };
    (@enter $simd:ident => $body:expr) => {
        $crate::simd::prelude::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
#[cfg(not(target_arch = "x86_64"))]
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {
        fearless_simd::dispatch!($level.0, $simd => $body)
    };
}
pub(crate) use dispatch;

impl Level {
    /// `"avx512"`, `"avx2"`, `"neon"`, `"simd128"` or `"baseline"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Token::WasmSimd128(_) => "simd128",
            _ => "baseline",
        }
    }

    /// The `f32`s in a register.
    pub(crate) fn lanes(self) -> usize {
        fn lanes<S: Simd>(_: S) -> usize {
            S::f32s::LEN
        }
        dispatch!(self, simd => lanes(simd))
    }
}

static DEFAULT: LazyLock<Level> = LazyLock::new(|| {
    let (wanted, levels) = (std::env::var("INFERRY_SIMD").unwrap_or_default(), supported_levels());
    let named = levels.iter().find(|level| level.name().eq_ignore_ascii_case(&wanted));
    *named.or(levels.last()).expect("every CPU has a level")
});

thread_local! {
    static OVERRIDE: Cell<Option<Level>> = const { Cell::new(None) };
}

/// The instruction set for kernels called from this thread.
///
/// It is the best that the CPU has, unless [`with_level`] is in force or the environment variable
/// `INFERRY_SIMD` holds the [name](Level::name) of another of the [`supported_levels`].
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
    let best = fearless_simd::Level::new();
    #[cfg(target_arch = "x86_64")]
    let tokens = [
        best.as_sse2().map(Token::Baseline),
        best.as_avx2().map(Token::Avx2),
        best.as_avx2().and_then(Avx512::detect).map(Token::Avx512),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let tokens = [Some(best)];
    tokens.into_iter().flatten().map(Level).collect()
}

/// Runs multiply-adds on registers as fast as one core can, and returns the operations done.
/// Timing it gives the limit that a kernel's speed is a share of.
pub fn multiply_add_burst() -> u64 {
    dispatch!(level(), simd => burst(simd))
}

#[inline(always)]
fn burst<S: Simd>(simd: S) -> u64 {
    // Enough independent chains for two units with a latency of up to six cycles.
    const CHAINS: usize = 12;
    const ROUNDS: usize = 100_000;
    let factor = black_box(splat(simd, 0.5));
    let mut sums = black_box([factor; CHAINS]);
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = factor.mul_add(factor, *sum);
        }
    }
    black_box(sums);
    (2 * ROUNDS * CHAINS * S::f32s::LEN) as u64
}
