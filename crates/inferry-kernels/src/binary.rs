//! Broadcasting arithmetic on `f32`.
//!
//! The loops are scalar code that the compiler vectorises for the dispatched instruction set.

use crate::broadcast::{Walk, zip_from};
use crate::simd::prelude::*;
use crate::simd::{self, Level, dispatch, load, splat};
use crate::split::{LINE, split_work};
use crate::{ThreadPool, math};

/// A function of two values, `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// a + b.
    Add,
    /// a - b.
    Sub,
    /// b - a.
    SubFrom,
    /// a b.
    Mul,
    /// a / b.
    Div,
    /// b / a.
    DivInto,
    /// The larger, or NaN if either is.
    Max,
    /// The smaller, or NaN if either is.
    Min,
    /// a b if a is negative, and a otherwise.
    Leak,
    /// a b if b is negative, and b otherwise.
    LeakInto,
}

impl Binary {
    /// The function with its operands exchanged, for writing over the second one.
    pub fn swapped(self) -> Self {
        match self {
            Self::Sub => Self::SubFrom,
            Self::SubFrom => Self::Sub,
            Self::Div => Self::DivInto,
            Self::DivInto => Self::Div,
            Self::Leak => Self::LeakInto,
            Self::LeakInto => Self::Leak,
            Self::Add | Self::Mul | Self::Max | Self::Min => self,
        }
    }
}

#[inline(always)]
pub(crate) fn maximum(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}

#[inline(always)]
pub(crate) fn minimum(a: f32, b: f32) -> f32 {
    if a < b || a.is_nan() { a } else { b }
}

/// Evaluates `$body` with `$f` bound to the scalar form of `$function`.
macro_rules! with_scalar {
    ($function:expr, $f:ident => $body:expr) => {
        with_scalar!($function, $f => $body;
            Add: |a: f32, b: f32| a + b,
            Sub: |a: f32, b: f32| a - b,
            SubFrom: |a: f32, b: f32| b - a,
            Mul: |a: f32, b: f32| a * b,
            Div: |a: f32, b: f32| a / b,
            DivInto: |a: f32, b: f32| b / a,
            // Zeros of both signs give one result in either order, as `swapped` promises.
            Max: |a: f32, b: f32| if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else { maximum(a, b) },
            Min: |a: f32, b: f32| if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else { minimum(a, b) },
            Leak: |a: f32, b: f32| if a < 0.0 { a * b } else { a },
            LeakInto: |a: f32, b: f32| if b < 0.0 { a * b } else { b }
        )
    };
    ($function:expr, $f:ident => $body:expr; $($name:ident: $scalar:expr),*) => {
        match $function {
            $(Binary::$name => {
                let $f = $scalar;
                $body
            })*
        }
    };
}

/// Fills `out` with `function` of `a` and `b`, the two operands of a [`Walk::broadcast`].
///
/// # Panics
/// If a slice does not fit the walk.
pub fn binary(
    pool: &ThreadPool,
    function: Binary,
    walk: &Walk,
    a: &[f32],
    b: &[f32],
    out: &mut [f32],
) {
    assert_eq!(walk.size(), out.len(), "the output does not fit the walk");
    let level = simd::level();
    split_work(pool, out, LINE, 1, |first, out| {
        with_scalar!(function, f => {
            dispatch!(level, _simd => zip_from(walk, first, a, b, out, |&a, &b| f(a, b)));
        });
    });
}

/// Replaces `a` by `function` of it and `b`, the only operand of a [`Walk::broadcast`] over `a`'s shape.
///
/// # Panics
/// If a slice does not fit the walk.
pub fn binary_in_place(pool: &ThreadPool, function: Binary, walk: &Walk, a: &mut [f32], b: &[f32]) {
    assert_eq!(walk.size(), a.len(), "the output does not fit the walk");
    let level = simd::level();
    split_work(pool, a, LINE, 1, |first, a| {
        with_scalar!(function, f => dispatch!(level, _simd => update(walk, first, a, b, f)));
    });
}

#[inline(always)]
fn update(walk: &Walk, first: usize, a: &mut [f32], b: &[f32], f: impl Fn(f32, f32) -> f32) {
    let repeats = walk.steps()[0] == 0;
    for run in walk.runs(first, a.len()) {
        let (a, b) = (run.of(a), &b[run.offsets[0] as usize..]);
        if repeats {
            let b = b[0];
            for a in a {
                *a = f(*a, b);
            }
        } else {
            for (a, &b) in a.iter_mut().zip(&b[..run.len]) {
                *a = f(*a, b);
            }
        }
    }
}

/// An operand's values under a piece of the output.
#[derive(Clone, Copy)]
pub(crate) enum Block<'a> {
    Each(&'a [f32]),
    Same(f32),
}

/// Fills `out` with `function` of `a` and `b`, on this thread.
pub(crate) fn zip_block(level: Level, function: Binary, a: Block, b: Block, out: &mut [f32]) {
    match (a, b) {
        (Block::Each(a), _) => {
            with_scalar!(function, f => dispatch!(level, _simd => zip_slice(a, b, out, f)));
        }
        (_, Block::Each(_)) => zip_block(level, function.swapped(), b, a, out),
        (Block::Same(a), Block::Same(b)) => out.fill(with_scalar!(function, f => f(a, b))),
    }
}

#[inline(always)]
fn zip_slice(a: &[f32], b: Block, out: &mut [f32], f: impl Fn(f32, f32) -> f32) {
    match b {
        Block::Each(b) => {
            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                *out = f(a, b);
            }
        }
        Block::Same(b) => {
            for (out, &a) in out.iter_mut().zip(a) {
                *out = f(a, b);
            }
        }
    }
}

/// Fills `out` with `base` to the power of `exponent`, on this thread.
pub(crate) fn power_block(level: Level, base: Block, exponent: Block, out: &mut [f32]) {
    dispatch!(level, simd => power_with(simd, base, exponent, out));
}

#[inline(always)]
fn power_with<S: Simd>(simd: S, base: Block, exponent: Block, out: &mut [f32]) {
    let lanes = S::f32s::LEN;
    for (index, out) in out.chunks_mut(lanes).enumerate() {
        let at = index * lanes;
        let power = math::pow(simd, base.vector(simd, at), exponent.vector(simd, at));
        if out.len() == lanes { power.store_slice(out) } else { power.store_partial(out) }
    }
}

impl Block<'_> {
    /// The vector that starts at `at`, padded with ones.
    #[inline(always)]
    fn vector<S: Simd>(self, simd: S, at: usize) -> S::f32s {
        match self {
            Self::Each(values) if at + S::f32s::LEN <= values.len() => load(simd, values, at),
            Self::Each(values) => S::f32s::load_partial(simd, &values[at..], 1.0),
            Self::Same(value) => splat(simd, value),
        }
    }
}
