//! The four types in which arithmetic is done.

use inferry_tensor::Element;

/// `f32`, `f64`, `i64` or `u64`. Integer arithmetic wraps, and NaN spreads.
pub(crate) trait Number: Element + PartialOrd {
    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Integers round towards zero, and panic if `divisor` is zero.
    fn over(self, divisor: Self) -> Self;
    /// Like [`over`](Self::over), but rounds down to a whole number.
    fn floor_over(self, divisor: Self) -> Self;
    /// What [`over`](Self::over) leaves, with the sign of `self`.
    fn remainder(self, divisor: Self) -> Self;
    /// The remainder of a division that rounds down, with the sign of `divisor`.
    fn modulo(self, divisor: Self) -> Self;
    /// Rounds towards zero and saturates, if `Self` is an integer.
    fn from_f64(value: f64) -> Self;

    #[inline]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline]
    fn larger(self, other: Self) -> Self {
        if self > other || self.is_nan() { self } else { other }
    }

    #[inline]
    fn smaller(self, other: Self) -> Self {
        if self < other || self.is_nan() { self } else { other }
    }

    #[inline]
    fn magnitude(self) -> Self {
        if self <= Self::ZERO { Self::ZERO.minus(self) } else { self }
    }
}

macro_rules! number {
    ($type:ty, $zero:literal, $one:literal, |$a:ident, $b:ident| $($method:ident: $value:expr,)*) => {
        impl Number for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            $(#[inline]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $value
            })*

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    };
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        number! { $type, 0.0, 1.0, |a, b|
            plus: a + b,
            minus: a - b,
            times: a * b,
            over: a / b,
            floor_over: (a / b).floor(),
            remainder: a % b,
            modulo: floor_remainder(a % b, b).copysign(b),
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        number! { $type, 0, 1, |a, b|
            plus: a.wrapping_add(b),
            minus: a.wrapping_sub(b),
            times: a.wrapping_mul(b),
            over: a.wrapping_div(b),
            floor_over: a.wrapping_div(b) - Self::from(a.modulo(b) != a.remainder(b)),
            remainder: a.wrapping_rem(b),
            modulo: floor_remainder(a.wrapping_rem(b), b),
        }
    )*};
}

floats!(f32, f64);
integers!(i64, u64);

#[inline]
fn floor_remainder<T: Number>(remainder: T, divisor: T) -> T {
    let signs_differ = remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO);
    if signs_differ { remainder.plus(divisor) } else { remainder }
}

/// Evaluates `$body` with `$T` naming the [`Number`] that `$dtype`, a widened type, stands for.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::numeric::with_number!($dtype, $T => $body; F32: f32, F64: f64, U64: u64; i64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident: $type:ty),*; $other:ty) => {
        match $dtype {
            $(inferry_tensor::DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => {
                type $T = $other;
                $body
            }
        }
    };
}

/// [`with_number!`] for `f32` and `f64` alone.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::numeric::with_number!($dtype, $T => $body; F32: f32; f64)
    };
}

pub(crate) use {with_float, with_number};
