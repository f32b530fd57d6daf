//! Conversions between numeric element types.
//!
//! Each type converts to and from three wide types, a few elements at a time, so the amount of
//! code grows with the number of types and not with the number of pairs.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;

use crate::minifloat::{Minifloat, decode_exponent, encode_exponent};
use crate::{Complex32, Complex64, DType, Memory, Result, Tensor, TensorError, bf16, f16};

/// How values are fitted into the 8-bit float types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CastOptions {
    /// Values out of range become the largest finite value, not infinity or NaN.
    pub saturate: bool,
    /// How [`DType::F8E8M0`] rounds.
    pub exponent_rounding: ExponentRounding,
}

/// How a value is rounded to a power of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExponentRounding {
    /// Away from zero.
    #[default]
    Up,
    /// Towards zero.
    Down,
    /// To the nearer one; ties go up.
    Nearest,
}

impl Tensor {
    /// Converts the elements to another numeric or boolean type.
    ///
    /// Floats round to nearest, or towards zero if the target is an integer; integers wrap; a
    /// complex number loses its imaginary part. Strings convert only to strings.
    /// A float that does not fit an integer of under 8 bits becomes 0, as in NumPy's `ml_dtypes`.
    pub fn cast(&self, to: DType, memory: &Memory) -> Result<Tensor> {
        self.cast_with(to, CastOptions::default(), memory)
    }

    /// [`cast`](Self::cast), with a choice of how the 8-bit floats round and overflow.
    pub fn cast_with(&self, to: DType, options: CastOptions, memory: &Memory) -> Result<Tensor> {
        let from = self.dtype();
        if from == to {
            return Ok(self.clone());
        }
        if from == DType::String || to == DType::String {
            return Err(TensorError::Cast { from, to });
        }
        let mut result = memory.uninit(to, self.shape())?;
        let (source, out) = (self.as_bytes()?, result.as_bytes_mut());
        match (from, to) {
            (DType::F16, DType::F32) => {
                cast_slice::<_, f16>(source).convert_to_f32_slice(cast_slice_mut(out))
            }
            (DType::F32, DType::F16) => {
                cast_slice_mut::<_, f16>(out).convert_from_f32_slice(cast_slice(source))
            }
            (DType::Complex64, DType::Complex128) => {
                map(cast_slice(source), cast_slice_mut(out), |x: f32| f64::from(x))
            }
            (DType::Complex128, DType::Complex64) => {
                map(cast_slice(source), cast_slice_mut(out), |x: f64| x as f32)
            }
            (DType::I32, DType::I64) => {
                map(cast_slice::<_, i32>(source), cast_slice_mut(out), i64::from)
            }
            (DType::U64, _) => narrow::<u64>(cast_slice(source), to, options, out),
            (DType::I64, _) => narrow::<i64>(cast_slice(source), to, options, out),
            _ if from.is_float() || from.is_complex() => {
                convert(source, from, widen_float, to, options, out)
            }
            _ => convert(source, from, widen_integer, to, options, out),
        }
        Ok(result.finish())
    }
}

fn convert<W: Wide>(
    source: &[u8],
    from: DType,
    widen: fn(&[u8], DType, &mut [W]),
    to: DType,
    options: CastOptions,
    out: &mut [u8],
) {
    const CHUNK: usize = 128;
    let mut wide = [W::zeroed(); CHUNK];
    for (source, out) in source.chunks(CHUNK * from.size()).zip(out.chunks_mut(CHUNK * to.size())) {
        let wide = &mut wide[..source.len() / from.size()];
        widen(source, from, wide);
        narrow(wide, to, options, out);
    }
}

fn map<A: Copy, B>(source: &[A], out: &mut [B], f: impl Fn(A) -> B) {
    out.iter_mut().zip(source).for_each(|(out, &x)| *out = f(x));
}

fn widen_float(source: &[u8], from: DType, out: &mut [f64]) {
    match from {
        DType::F64 => out.copy_from_slice(cast_slice(source)),
        DType::F32 => map(cast_slice::<_, f32>(source), out, f64::from),
        DType::F16 => map(cast_slice(source), out, f16::to_f64),
        DType::BF16 => map(cast_slice(source), out, |x: bf16| f64::from(x.to_f32())),
        DType::Complex64 => map(cast_slice(source), out, |x: Complex32| f64::from(x.re)),
        DType::Complex128 => map(cast_slice(source), out, |x: Complex64| x.re),
        _ => match Minifloat::of(from) {
            Some(format) => map(source, out, |bits| format.decode(bits)),
            None => map(source, out, decode_exponent),
        },
    }
}

fn widen_integer(source: &[u8], from: DType, out: &mut [i64]) {
    match from {
        DType::I32 => map(cast_slice::<_, i32>(source), out, i64::from),
        DType::U32 => map(cast_slice::<_, u32>(source), out, i64::from),
        DType::I16 => map(cast_slice::<_, i16>(source), out, i64::from),
        DType::U16 => map(cast_slice::<_, u16>(source), out, i64::from),
        DType::I8 | DType::I4 | DType::I2 => {
            let unused = 8 - from.bits();
            map(cast_slice(source), out, |x: i8| i64::from((x << unused) >> unused));
        }
        _ => map(source, out, |x| i64::from(x & low_bits(from))),
    }
}

fn narrow<W: Wide>(wide: &[W], to: DType, options: CastOptions, out: &mut [u8]) {
    match to {
        DType::F32 => map(wide, cast_slice_mut(out), W::to_f32),
        DType::F64 => map(wide, cast_slice_mut(out), W::to_f64),
        DType::F16 => map(wide, cast_slice_mut(out), |x| f16::from_f32(x.to_f32())),
        DType::BF16 => map(wide, cast_slice_mut(out), |x| bf16::from_f32(x.to_f32())),
        DType::Complex64 => map(wide, cast_slice_mut(out), |x| Complex32::from(x.to_f32())),
        DType::Complex128 => map(wide, cast_slice_mut(out), |x| Complex64::from(x.to_f64())),
        DType::Bool => map(wide, out, |x| u8::from(x != W::zeroed())),
        DType::I64 => map(wide, cast_slice_mut(out), W::to_i64),
        DType::U64 => map(wide, cast_slice_mut(out), W::to_u64),
        DType::I32 | DType::U32 => map(wide, cast_slice_mut(out), |x| x.to_i64() as u32),
        DType::I16 | DType::U16 => map(wide, cast_slice_mut(out), |x| x.to_i64() as u16),
        DType::I4 | DType::U4 | DType::I2 | DType::U2 if W::IS_FLOAT => {
            let count = 1i64 << to.bits();
            let range = if to.is_unsigned() { 0..count } else { -count / 2..count / 2 };
            map(wide, out, |x| {
                if range.contains(&x.to_i64()) { x.to_i64() as u8 & low_bits(to) } else { 0 }
            });
        }
        _ if to.is_integer() => map(wide, out, |x| x.to_i64() as u8 & low_bits(to)),
        _ => match Minifloat::of(to) {
            Some(format) => map(wide, out, |x| format.encode(x.to_f64(), options.saturate)),
            None => map(wide, out, |x| {
                encode_exponent(x.to_f64(), options.saturate, options.exponent_rounding)
            }),
        },
    }
}

fn low_bits(dtype: DType) -> u8 {
    u8::MAX >> (8 - dtype.bits())
}

/// A type that holds every value of its class.
trait Wide: Pod + PartialEq {
    const IS_FLOAT: bool;

    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;
    fn to_u64(self) -> u64;
}

macro_rules! wide {
    ($($type:ty: $is_float:literal),*) => {$(
        impl Wide for $type {
            const IS_FLOAT: bool = $is_float;

            fn to_f32(self) -> f32 {
                self as f32
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
            fn to_i64(self) -> i64 {
                self as i64
            }
            fn to_u64(self) -> u64 {
                self as u64
            }
        }
    )*};
}

wide!(f64: true, i64: false, u64: false);
