//! A tensor's elements as a JSON array.

use std::fmt;

use inferry::tensor::{Memory, Strings};
use inferry::{DType, Tensor};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};

use crate::refusal::{Result, bad_request};
use crate::wire::Header;

/// Reads a flat list, or lists nested as the shape says, into a vector of the widest type of its kind.
pub(super) fn read(data: &RawValue, header: &Header) -> Result<Tensor> {
    Ok(match header.dtype {
        DType::String => elements::<String, Strings>(data, header)?.into(),
        DType::Bool => Tensor::vector(elements::<bool, Vec<_>>(data, header)?),
        dtype if dtype.is_float() => Tensor::vector(elements::<f64, Vec<_>>(data, header)?),
        dtype if dtype.is_unsigned() => Tensor::vector(elements::<u64, Vec<_>>(data, header)?),
        _ => Tensor::vector(elements::<i64, Vec<_>>(data, header)?),
    })
}

fn elements<'a, T: Deserialize<'a>, C: Default + Extend<T>>(
    data: &'a RawValue,
    header: &Header,
) -> Result<C> {
    let opening = data.get().bytes().filter(|byte| !byte.is_ascii_whitespace());
    let depth = opening.take_while(|&byte| byte == b'[').count();
    let flat = [header.count];
    let shape = if depth == 1 { &flat } else { &header.shape[..] };
    let mut all = C::default();
    let level = Level { shape, push: &mut |element| all.extend([element]) };
    level.deserialize(data).map_err(|error| {
        bad_request!("its data does not fit {} {:?}: {error}", header.dtype, header.shape)
    })?;
    Ok(all)
}

/// A list for each dimension of `shape`, with elements in the innermost.
struct Level<'a, T> {
    shape: &'a [usize],
    push: &'a mut dyn FnMut(T),
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Level<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> std::result::Result<(), D::Error> {
        if self.shape.is_empty() {
            T::deserialize(json).map(self.push)
        } else {
            json.deserialize_seq(self)
        }
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Level<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a list of {}", self.shape[0])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<(), A::Error> {
        let mut length = 0;
        while list.next_element_seed(Level { shape: &self.shape[1..], push: self.push })?.is_some()
        {
            length += 1;
            if length > self.shape[0] {
                break;
            }
        }
        if length == self.shape[0] { Ok(()) } else { Err(Error::invalid_length(length, &self)) }
    }
}

/// A flat list. What JSON cannot hold is refused, not replaced.
pub(super) fn write(tensor: &Tensor, memory: &Memory) -> Result<Box<RawValue>> {
    let lacks = |what| bad_request!("JSON cannot hold {what}; ask for it with binary_data");
    let wide = |dtype| tensor.cast(dtype, memory);
    if tensor.dtype().is_float()
        && !wide(DType::F64)?.as_slice::<f64>()?.iter().all(|x| x.is_finite())
    {
        return Err(lacks("NaN or infinity"));
    }
    Ok(match tensor.dtype() {
        DType::String => {
            let texts: std::result::Result<Vec<_>, _> =
                tensor.as_strings()?.iter().map(str::from_utf8).collect();
            to_raw_value(&texts.map_err(|_| lacks("bytes that are not UTF-8"))?)
        }
        DType::Bool => to_raw_value(tensor.as_slice::<bool>()?),
        DType::F64 => to_raw_value(tensor.as_slice::<f64>()?),
        dtype if dtype.is_float() => to_raw_value(wide(DType::F32)?.as_slice::<f32>()?),
        dtype if dtype.is_unsigned() => to_raw_value(wide(DType::U64)?.as_slice::<u64>()?),
        _ => to_raw_value(wide(DType::I64)?.as_slice::<i64>()?),
    }?)
}
