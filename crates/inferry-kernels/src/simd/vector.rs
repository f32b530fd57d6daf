//! What vector code may ask of an instruction set.

use std::ops::{Add, AddAssign, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// Proof that the CPU has an instruction set, and the vectors that fill its registers.
#[expect(non_camel_case_types, reason = "they read as plurals of the element types")]
pub(crate) trait Simd: Copy {
    type f32s: Float<Self, Element = f32, Mask = Self::mask32s>;
    type f64s: Real<Self, Element = f64>;
    type u32s: Integer<Self, Element = u32, Mask = Self::mask32s>;
    type mask32s: Mask<Self>;
    /// Sixteen values, a cache line, in however many registers that takes.
    type Line: Float<Self, Element = f32>;
    /// The instruction set for vectors shorter than a line.
    type Portable: fearless_simd::Simd;

    /// Whether [`Float::load_partial`] and [`Float::store_partial`] are as fast as whole vectors.
    const HAS_MASKS: bool;

    /// Calls `f` from a function that is compiled for this instruction set.
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R;
    fn portable(self) -> Self::Portable;

    fn to_bits(self, x: Self::f32s) -> Self::u32s;
    fn with_bits(self, bits: Self::u32s) -> Self::f32s;
    /// The lower and the upper lanes.
    fn widen(self, x: Self::f32s) -> (Self::f64s, Self::f64s);
    fn narrow(self, lower: Self::f64s, upper: Self::f64s) -> Self::f32s;
    /// The power of two whose exponent field is in the low bits of `x`.
    fn shift_to_exponent(self, x: Self::f64s) -> Self::f64s;
}

/// Lets an operand be a vector or one value for all lanes.
pub(crate) trait Accepts<T> {
    fn operand(self, value: T) -> Self;
}

/// A vector of numbers.
pub(crate) trait Vector<S>:
    Copy
    + Accepts<Self>
    + Accepts<Self::Element>
    + Add<Output = Self>
    + Add<Self::Element, Output = Self>
    + AddAssign
{
    type Element: Copy;
    type Mask: Mask<S>;
    const LEN: usize;

    fn splat(simd: S, value: Self::Element) -> Self;
    fn as_slice(&self) -> &[Self::Element];
    fn as_mut_slice(&mut self) -> &mut [Self::Element];
    /// Panics unless there are [`Self::LEN`] values.
    fn from_slice(simd: S, values: &[Self::Element]) -> Self;
    /// Panics unless `out` has [`Self::LEN`] values.
    fn store_slice(self, out: &mut [Self::Element]);

    /// # Safety
    /// [`Self::LEN`] values must be readable at `source`.
    unsafe fn read(simd: S, source: *const Self::Element) -> Self;
    /// # Safety
    /// [`Self::LEN`] values must be writable at `target`.
    unsafe fn write(self, target: *mut Self::Element);

    /// With NaN, x86 gives `other`; elsewhere the result is unspecified.
    fn max<T>(self, other: T) -> Self
    where
        Self: Accepts<T>;
    /// NaN is treated as in [`Self::max`].
    fn min<T>(self, other: T) -> Self
    where
        Self: Accepts<T>;
    fn reduce_max(self) -> Self::Element;
    fn simd_eq<T>(self, other: T) -> Self::Mask
    where
        Self: Accepts<T>;
    fn blend(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
}

/// Unsigned integers, whose sums wrap.
pub(crate) trait Integer<S>:
    Vector<S>
    + BitAnd<u32, Output = Self>
    + BitOr<u32, Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
}

/// Arithmetic on either size of float.
pub(crate) trait Real<S>:
    Vector<S>
    + Sub<Output = Self>
    + Sub<Self::Element, Output = Self>
    + Mul<Output = Self>
    + Mul<Self::Element, Output = Self>
    + Div<Output = Self>
    + Div<Self::Element, Output = Self>
{
    /// `self * factor + term`, rounded once where the CPU can.
    fn mul_add<A, B>(self, factor: A, term: B) -> Self
    where
        Self: Accepts<A> + Accepts<B>;
}

/// The rest of what kernels do with `f32`s. Comparisons with NaN are false.
pub(crate) trait Float<S>: Real<S> + Neg<Output = Self> {
    /// Up to one vector of `values`; the remaining lanes hold `padding`.
    #[inline(always)]
    fn load_partial(simd: S, values: &[Self::Element], padding: Self::Element) -> Self {
        let mut vector = Self::splat(simd, padding);
        vector.as_mut_slice()[..values.len()].copy_from_slice(values);
        vector
    }

    /// Stores the first `out.len()` lanes.
    #[inline(always)]
    fn store_partial(self, out: &mut [Self::Element]) {
        out.copy_from_slice(&self.as_slice()[..out.len()]);
    }

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn reduce_sum(self) -> Self::Element;
    fn is_less(self, other: Self) -> Self::Mask;
    fn is_at_most(self, other: Self) -> Self::Mask;

    #[inline(always)]
    fn simd_lt<T>(self, other: T) -> Self::Mask
    where
        Self: Accepts<T>,
    {
        self.is_less(self.operand(other))
    }

    #[inline(always)]
    fn simd_gt<T>(self, other: T) -> Self::Mask
    where
        Self: Accepts<T>,
    {
        self.operand(other).is_less(self)
    }

    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        !self.simd_eq(self)
    }
}

/// A truth value for each lane.
pub(crate) trait Mask<S>:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// A bit for each lane, the first lowest.
    fn to_bitmask(self) -> u64;

    #[inline(always)]
    fn select<V: Vector<S, Mask = Self>>(self, if_true: V, if_false: V) -> V {
        V::blend(self, if_true, if_false)
    }
}
