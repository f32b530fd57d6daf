//! Every instruction set of `fearless_simd`, as a [`Simd`].

use fearless_simd::{
    self as portable, ExtractToken, Select, SimdBase, SimdFloat, SimdFrom, SimdInt, SimdMask,
    SimdNarrow, SimdWiden, f32x16,
};

use super::vector::{Accepts, Float, Integer, Mask, Real, Simd, Vector};

impl<S: portable::Simd> Simd for S {
    type f32s = <S as portable::Simd>::f32s;
    type f64s = <S as portable::Simd>::f64s;
    type u32s = <S as portable::Simd>::u32s;
    type mask32s = <S as portable::Simd>::mask32s;
    type Line = f32x16<S>;
    type Portable = S;

    const HAS_MASKS: bool = false;

    #[inline(always)]
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R {
        portable::Simd::vectorize(self, f)
    }

    #[inline(always)]
    fn portable(self) -> S {
        self
    }

    #[inline(always)]
    fn to_bits(self, x: Self::f32s) -> Self::u32s {
        x.to_bits()
    }

    #[inline(always)]
    fn with_bits(self, bits: Self::u32s) -> Self::f32s {
        SimdFloat::from_bits(bits)
    }

    #[inline(always)]
    fn widen(self, x: Self::f32s) -> (Self::f64s, Self::f64s) {
        x.widen()
    }

    #[inline(always)]
    fn narrow(self, lower: Self::f64s, upper: Self::f64s) -> Self::f32s {
        lower.narrow(upper)
    }

    #[inline(always)]
    fn shift_to_exponent(self, x: Self::f64s) -> Self::f64s {
        SimdFloat::from_bits(x.to_bits() << (f64::MANTISSA_DIGITS - 1))
    }
}

impl<T, V: ExtractToken + SimdFrom<T, V::S>> Accepts<T> for V {
    #[inline(always)]
    fn operand(self, value: T) -> V {
        V::simd_from(self.token(), value)
    }
}

impl<S: portable::Simd, V: SimdBase<S>> Vector<S> for V {
    type Element = <V as SimdBase<S>>::Element;
    type Mask = <V as SimdBase<S>>::Mask;
    const LEN: usize = <V as SimdBase<S>>::LEN;

    #[inline(always)]
    fn splat(simd: S, value: Self::Element) -> V {
        SimdBase::splat(simd, value)
    }

    #[inline(always)]
    fn as_slice(&self) -> &[Self::Element] {
        SimdBase::as_slice(self)
    }

    #[inline(always)]
    fn as_mut_slice(&mut self) -> &mut [Self::Element] {
        SimdBase::as_mut_slice(self)
    }

    #[inline(always)]
    fn from_slice(simd: S, values: &[Self::Element]) -> V {
        SimdBase::from_slice(simd, values)
    }

    #[inline(always)]
    fn store_slice(self, out: &mut [Self::Element]) {
        SimdBase::store_slice(&self, out);
    }

    #[inline(always)]
    unsafe fn read(simd: S, source: *const Self::Element) -> V {
        // SAFETY: the caller's promise; an array needs no more alignment than its items.
        V::load_array_ref(simd, unsafe { &*source.cast() })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut Self::Element) {
        // SAFETY: as for `read`.
        self.store_array(unsafe { &mut *target.cast() });
    }

    #[inline(always)]
    fn max<T>(self, other: T) -> V
    where
        V: Accepts<T>,
    {
        SimdBase::max(self, self.operand(other))
    }

    #[inline(always)]
    fn min<T>(self, other: T) -> V
    where
        V: Accepts<T>,
    {
        SimdBase::min(self, self.operand(other))
    }

    #[inline(always)]
    fn reduce_max(self) -> Self::Element {
        SimdBase::reduce_max(self)
    }

    #[inline(always)]
    fn simd_eq<T>(self, other: T) -> Self::Mask
    where
        V: Accepts<T>,
    {
        SimdBase::simd_eq(self, self.operand(other))
    }

    #[inline(always)]
    fn blend(mask: Self::Mask, if_true: V, if_false: V) -> V {
        Select::select(mask, if_true, if_false)
    }
}

impl<S: portable::Simd, V: SimdInt<S, Element = u32>> Integer<S> for V {}

impl<S: portable::Simd, V: SimdFloat<S>> Real<S> for V {
    #[inline(always)]
    fn mul_add<A, B>(self, factor: A, term: B) -> V
    where
        V: Accepts<A> + Accepts<B>,
    {
        SimdFloat::mul_add(self, self.operand(factor), self.operand(term))
    }
}

macro_rules! forward {
    ($($name:ident),*) => {$(
        #[inline(always)]
        fn $name(self) -> V {
            <V as SimdFloat<S>>::$name(self)
        }
    )*};
}

impl<S: portable::Simd, V: SimdFloat<S>> Float<S> for V {
    forward!(sqrt, floor, ceil, round_ties_even);

    #[inline(always)]
    fn abs(self) -> V {
        SimdBase::abs(self)
    }

    #[inline(always)]
    fn copysign(self, sign: V) -> V {
        SimdFloat::copysign(self, sign)
    }

    #[inline(always)]
    fn reduce_sum(self) -> <V as Vector<S>>::Element {
        SimdBase::reduce_sum(self)
    }

    #[inline(always)]
    fn is_less(self, other: V) -> <V as Vector<S>>::Mask {
        SimdBase::simd_lt(self, other)
    }

    #[inline(always)]
    fn is_at_most(self, other: V) -> <V as Vector<S>>::Mask {
        SimdBase::simd_le(self, other)
    }
}

impl<S: portable::Simd, M: SimdMask<S>> Mask<S> for M {
    #[inline(always)]
    fn to_bitmask(self) -> u64 {
        SimdMask::to_bitmask(self)
    }
}
