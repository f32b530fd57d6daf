//! Broadcasting arithmetic on `f32`.
//!
//! The loops are scalar code that the compiler vectorises for the dispatched instruction set.

use crate::ThreadPool;
use crate::broadcast::{Walk, zip_from};
use crate::simd::{self, dispatch};
use crate::split::{LINE, split_work};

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
}

impl Binary {
    /// The function with its operands exchanged, for writing over the second one.
    pub fn swapped(self) -> Self {
        match self {
            Self::Sub => Self::SubFrom,
            Self::SubFrom => Self::Sub,
            Self::Div => Self::DivInto,
            Self::DivInto => Self::Div,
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
            Max: maximum,
            Min: minimum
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
