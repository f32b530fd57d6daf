//! AVX-512 as Skylake servers have it.
//!
//! `fearless_simd` asks for Ice Lake's extensions, which float kernels do not need, and would leave
//! the many older servers at half their speed.
//!
//! A vector here can only come from an [`Avx512`], so having one proves the instructions too.

use std::arch::x86_64::*;
use std::ops::{Add, AddAssign, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use fearless_simd::x86::Avx2;

use super::vector::{Accepts, Float, Integer, Mask, Real, Simd, Vector};

/// Proof that the CPU has x86-64-v4.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    pub(super) fn detect(avx2: Avx2) -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        has_all.then_some(Self(avx2))
    }
}

/// Defines methods that are each a few instructions.
macro_rules! methods {
    ($(fn $name:ident $(<$($generic:ident),*>)? ($($parameters:tt)*) -> $result:ty { $body:expr })*) => {$(
        #[inline(always)]
        fn $name $(<$($generic),*>)? ($($parameters)*) -> $result
        $(where $(Self: Accepts<$generic>),*)?
        {
            // SAFETY: the arguments prove the instruction set, and these only touch registers.
            unsafe { $body }
        }
    )*};
}

impl Simd for Avx512 {
    type f32s = F32s;
    type f64s = F64s;
    type u32s = U32s;
    type mask32s = __mmask16;
    type Line = F32s;
    type Portable = Avx2;

    const HAS_MASKS: bool = true;

    #[inline(always)]
    fn vectorize<R>(self, f: impl FnOnce() -> R) -> R {
        // The features of `Avx2` are repeated so that its functions can be inlined.
        #[inline]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        #[target_feature(enable = "bmi1,bmi2,cmpxchg16b,fxsr,lzcnt,movbe,popcnt,xsave")]
        fn enter<R>(f: impl FnOnce() -> R) -> R {
            f()
        }
        // SAFETY: `self` proves all these features.
        unsafe { enter(f) }
    }

    #[inline(always)]
    fn portable(self) -> Avx2 {
        self.0
    }

    methods! {
        fn to_bits(self, x: F32s) -> U32s { U32s(_mm512_castps_si512(x.0)) }
        fn with_bits(self, bits: U32s) -> F32s { F32s(_mm512_castsi512_ps(bits.0)) }
        fn widen(self, x: F32s) -> (F64s, F64s) {
            (
                F64s(_mm512_cvtps_pd(_mm512_castps512_ps256(x.0))),
                F64s(_mm512_cvtps_pd(_mm512_extractf32x8_ps::<1>(x.0))),
            )
        }
        fn narrow(self, lower: F64s, upper: F64s) -> F32s {
            F32s(_mm512_insertf32x8::<1>(
                _mm512_castps256_ps512(_mm512_cvtpd_ps(lower.0)),
                _mm512_cvtpd_ps(upper.0),
            ))
        }
        fn shift_to_exponent(self, x: F64s) -> F64s {
            F64s(_mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(x.0))))
        }
    }
}

/// Defines a vector type and its [`Vector`] methods.
macro_rules! vector {
    (
        $name:ident($register:ty): [$element:ty; $len:literal], $mask:ty,
        $splat:expr, $max:ident, $min:ident, $reduce_max:ident, $equal:ident, $blend:ident
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($register);

        impl Accepts<$name> for $name {
            #[inline(always)]
            fn operand(self, value: Self) -> Self {
                value
            }
        }

        impl Accepts<$element> for $name {
            methods! { fn operand(self, value: $element) -> Self { Self($splat(value as _)) } }
        }

        impl AddAssign for $name {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Vector<Avx512> for $name {
            type Element = $element;
            type Mask = $mask;
            const LEN: usize = $len;

            #[inline(always)]
            fn as_slice(&self) -> &[$element] {
                // SAFETY: a register is an array of its lanes, for which any bits are valid.
                unsafe { &*std::ptr::from_ref(self).cast::<[$element; $len]>() }
            }

            #[inline(always)]
            fn as_mut_slice(&mut self) -> &mut [$element] {
                // SAFETY: as for `as_slice`.
                unsafe { &mut *std::ptr::from_mut(self).cast::<[$element; $len]>() }
            }

            #[inline(always)]
            fn from_slice(simd: Avx512, values: &[$element]) -> Self {
                assert!(values.len() == $len);
                // SAFETY: the length has been checked.
                unsafe { Self::read(simd, values.as_ptr()) }
            }

            #[inline(always)]
            fn store_slice(self, out: &mut [$element]) {
                assert!(out.len() == $len);
                // SAFETY: the length has been checked.
                unsafe { self.write(out.as_mut_ptr()) }
            }

            #[inline(always)]
            unsafe fn read(_: Avx512, source: *const $element) -> Self {
                // SAFETY: the caller's promise.
                unsafe { source.cast::<Self>().read_unaligned() }
            }

            #[inline(always)]
            unsafe fn write(self, target: *mut $element) {
                // SAFETY: the caller's promise.
                unsafe { target.cast::<Self>().write_unaligned(self) }
            }

            methods! {
                fn splat(_: Avx512, value: $element) -> Self { Self($splat(value as _)) }
                fn max<T>(self, other: T) -> Self { Self($max(self.0, self.operand(other).0)) }
                fn min<T>(self, other: T) -> Self { Self($min(self.0, self.operand(other).0)) }
                fn reduce_max(self) -> $element { $reduce_max(self.0) }
                fn simd_eq<T>(self, other: T) -> $mask { $equal(self.0, self.operand(other).0) }
                fn blend(mask: $mask, if_true: Self, if_false: Self) -> Self {
                    Self($blend(mask, if_false.0, if_true.0))
                }
            }
        }
    };
}

/// Defines operators whose right side is a vector or one value.
macro_rules! operators {
    ($name:ident: $($operator:ident::$method:ident = $instruction:ident),*) => {$(
        impl<T> $operator<T> for $name
        where
            Self: Accepts<T>,
        {
            type Output = Self;
            methods! {
                fn $method(self, other: T) -> Self { Self($instruction(self.0, self.operand(other).0)) }
            }
        }
    )*};
}

vector!(F32s(__m512): [f32; 16], __mmask16, _mm512_set1_ps, _mm512_max_ps, _mm512_min_ps,
    _mm512_reduce_max_ps, _mm512_cmpeq_ps_mask, _mm512_mask_blend_ps);
vector!(F64s(__m512d): [f64; 8], __mmask8, _mm512_set1_pd, _mm512_max_pd, _mm512_min_pd,
    _mm512_reduce_max_pd, _mm512_cmpeq_pd_mask, _mm512_mask_blend_pd);
vector!(U32s(__m512i): [u32; 16], __mmask16, _mm512_set1_epi32, _mm512_max_epu32, _mm512_min_epu32,
    _mm512_reduce_max_epu32, _mm512_cmpeq_epu32_mask, _mm512_mask_blend_epi32);

operators!(F32s: Add::add = _mm512_add_ps, Sub::sub = _mm512_sub_ps, Mul::mul = _mm512_mul_ps,
    Div::div = _mm512_div_ps);
operators!(F64s: Add::add = _mm512_add_pd, Sub::sub = _mm512_sub_pd, Mul::mul = _mm512_mul_pd,
    Div::div = _mm512_div_pd);
operators!(U32s: Add::add = _mm512_add_epi32, BitAnd::bitand = _mm512_and_si512,
    BitOr::bitor = _mm512_or_si512, BitXor::bitxor = _mm512_xor_si512,
    Shl::shl = _mm512_sllv_epi32, Shr::shr = _mm512_srlv_epi32);

impl Integer<Avx512> for U32s {}

impl Real<Avx512> for F32s {
    methods! {
        fn mul_add<A, B>(self, factor: A, term: B) -> Self {
            Self(_mm512_fmadd_ps(self.0, self.operand(factor).0, self.operand(term).0))
        }
    }
}

impl Real<Avx512> for F64s {
    methods! {
        fn mul_add<A, B>(self, factor: A, term: B) -> Self {
            Self(_mm512_fmadd_pd(self.0, self.operand(factor).0, self.operand(term).0))
        }
    }
}

impl Neg for F32s {
    type Output = Self;
    methods! { fn neg(self) -> Self { Self(_mm512_xor_ps(self.0, _mm512_set1_ps(-0.0))) } }
}

/// The first `len` of 16 lanes.
#[inline(always)]
fn first_lanes(len: usize) -> __mmask16 {
    assert!(len <= F32s::LEN);
    ((1u32 << len) - 1) as __mmask16
}

const fn quietly(rounding: i32) -> i32 {
    rounding | _MM_FROUND_NO_EXC
}

impl Float<Avx512> for F32s {
    #[inline(always)]
    fn load_partial(simd: Avx512, values: &[f32], padding: f32) -> Self {
        let (padding, lanes) = (Self::splat(simd, padding).0, first_lanes(values.len()));
        // SAFETY: the other lanes' memory is not touched.
        Self(unsafe { _mm512_mask_loadu_ps(padding, lanes, values.as_ptr()) })
    }

    #[inline(always)]
    fn store_partial(self, out: &mut [f32]) {
        // SAFETY: as for `load_partial`.
        unsafe { _mm512_mask_storeu_ps(out.as_mut_ptr(), first_lanes(out.len()), self.0) }
    }

    methods! {
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_ps::<{ quietly(_MM_FROUND_TO_NEG_INF) }>(self.0)) }
        fn ceil(self) -> Self { Self(_mm512_roundscale_ps::<{ quietly(_MM_FROUND_TO_POS_INF) }>(self.0)) }
        fn round_ties_even(self) -> Self {
            Self(_mm512_roundscale_ps::<{ quietly(_MM_FROUND_TO_NEAREST_INT) }>(self.0))
        }
        fn copysign(self, sign: Self) -> Self {
            Self(_mm512_or_ps(self.abs().0, _mm512_and_ps(sign.0, _mm512_set1_ps(-0.0))))
        }
        fn reduce_sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn is_less(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn is_at_most(self, other: Self) -> __mmask16 {
            _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0)
        }
    }
}

impl Mask<Avx512> for __mmask16 {
    #[inline(always)]
    fn to_bitmask(self) -> u64 {
        self.into()
    }
}

impl Mask<Avx512> for __mmask8 {
    #[inline(always)]
    fn to_bitmask(self) -> u64 {
        self.into()
    }
}
