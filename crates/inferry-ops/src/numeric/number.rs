//! The four types in which arithmetic is done.

use inferry_tensor::Element;

/// `f32`, `f64`, `i64` or `u64`. Integer arithmetic wraps, and NaN spreads.
pub(crate) trait Number: Element + PartialOrd {
    const ZERO: Self;
    const ONE: Self;

    fn add(self, other: Self) -> Self;
    fn subtract(self, other: Self) -> Self;
    fn multiply(self, other: Self) -> Self;
    /// Integers round towards zero, and panic if `divisor` is zero.
    fn divide(self, divisor: Self) -> Self;
    /// Like [`divide`](Self::divide), but rounds down to a whole number.
    fn floor_divide(self, divisor: Self) -> Self;
    /// What [`divide`](Self::divide) leaves, with the sign of `self`.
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
    fn max_of(self, other: Self) -> Self {
        if self > other || self.is_nan() { self } else { other }
    }

    #[inline]
    fn min_of(self, other: Self) -> Self {
        if self < other || self.is_nan() { self } else { other }
    }

    #[inline]
    fn magnitude(self) -> Self {
        if self <= Self::ZERO { Self::ZERO.subtract(self) } else { self }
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
            add: a + b,
            subtract: a - b,
            multiply: a * b,
            divide: a / b,
            floor_divide: (a / b).floor(),
            remainder: a % b,
            modulo: floor_remainder(a % b, b).copysign(b),
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        number! { $type, 0, 1, |a, b|
            add: a.wrapping_add(b),
            subtract: a.wrapping_sub(b),
            multiply: a.wrapping_mul(b),
            divide: a.wrapping_div(b),
            floor_divide: a.wrapping_div(b) - Self::from(a.modulo(b) != a.remainder(b)),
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
    if signs_differ { remainder.add(divisor) } else { remainder }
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
