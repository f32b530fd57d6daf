//! Elements of any type as integers in the same order, so that sorting is written once.

use foldhash::HashMap;
use inferry_tensor::{DType, Element, Tensor};

use crate::{Call, Result, numeric};

/// The key of every NaN, which comes after all numbers.
pub(super) const NAN: u64 = u64::MAX;

const SIGN: u64 = 1 << 63;

/// A vector of `u64` with a key for each element of `x`, or two for a complex one.
pub(super) fn sort_keys(call: &Call, x: &Tensor) -> Result<Tensor> {
    let wide = match x.dtype() {
        DType::String => return string_keys(call, x, true),
        dtype if dtype.is_complex() => DType::Complex128,
        dtype => numeric::widened(dtype),
    };
    let x = x.cast(wide, call.memory())?;
    match wide {
        DType::F32 => map(call, x.as_slice()?, |value: f32| float_key(value.into())),
        DType::I64 => map(call, x.as_slice()?, |value: i64| value as u64 ^ SIGN),
        DType::U64 => Ok(x.reshape([x.len()])?),
        _ => map(call, bytemuck::cast_slice(x.as_bytes()?), float_key),
    }
}

/// Keys that are equal where the strings are. Only `ordered` ones cost a sort.
pub(super) fn string_keys(call: &Call, x: &Tensor, ordered: bool) -> Result<Tensor> {
    let strings = x.as_strings()?;
    call.memory().check(strings.len(), 3 * size_of::<(&[u8], u64)>())?;
    let mut keys: HashMap<&[u8], u64> = HashMap::default();
    if ordered {
        keys.extend(strings.iter().map(|text| (text, 0)));
        let mut distinct: Vec<_> = keys.iter_mut().collect();
        distinct.sort_unstable();
        distinct.into_iter().zip(0..).for_each(|((_, key), rank)| *key = rank);
    }
    Ok(call.memory().build([strings.len()], |out: &mut [u64]| {
        for ((out, text), position) in out.iter_mut().zip(strings.iter()).zip(0..) {
            *out = *keys.entry(text).or_insert(position);
        }
    })?)
}

fn map<T: Element>(call: &Call, values: &[T], key: impl Fn(T) -> u64) -> Result<Tensor> {
    Ok(call.memory().build([values.len()], |out| {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = key(value));
    })?)
}

#[inline]
fn float_key(value: f64) -> u64 {
    // Adding zero turns -0 into 0.
    let bits = (value + 0.0).to_bits();
    match bits & SIGN {
        _ if value.is_nan() => NAN,
        0 => bits | SIGN,
        _ => !bits,
    }
}
