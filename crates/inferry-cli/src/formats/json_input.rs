//! From JSON to a value of the type that a model declares.
//!
//! Elements go from the text into their tensor. A tree of the document would take twenty times as much.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use inferry::ir::{Dim, Map};
use inferry::tensor::{Complex64, Memory};
use inferry::{DType, Tensor, Value, ValueType};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::elements::{Elements, Scalar};

pub(crate) fn parse(text: &str, declared: &ValueType, memory: &Memory) -> Result<Value> {
    value(text.trim_start_matches('\u{feff}'), declared, memory)
}

/// The members of an object in their order, with their values still as text.
pub(crate) fn members(text: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    struct Members;

    impl<'t> Visitor<'t> for Members {
        type Value = Vec<(String, &'t RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'t>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }

    let mut json = serde_json::Deserializer::from_str(text);
    let members = json.deserialize_map(Members)?;
    json.end().map(|()| members)
}

fn value(text: &str, declared: &ValueType, memory: &Memory) -> Result<Value> {
    Ok(match declared {
        ValueType::Optional(_) if text.trim() == "null" => Value::Optional(None),
        ValueType::Optional(inner) => Value::Optional(Some(Arc::new(value(text, inner, memory)?))),
        ValueType::Sequence(item) => {
            let items: Vec<&RawValue> =
                serde_json::from_str(text).context("a sequence must be a JSON list")?;
            let read = |(index, one): (usize, &RawValue)| {
                value(one.get(), item, memory).with_context(|| format!("item {index}"))
            };
            Value::sequence(items.into_iter().enumerate().map(read).collect::<Result<Vec<_>>>()?)
        }
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            tensor(text, *dtype, shape.as_deref().unwrap_or_default(), memory)?.into()
        }
        ValueType::Map { key, value } => map(text, *key, *value, memory)?.into(),
        ValueType::Unknown => tensor(text, None, &[], memory)?.into(),
        other => bail!("JSON has no form for {other}"),
    })
}

fn map(text: &str, key: DType, value: DType, memory: &Memory) -> Result<Map> {
    let (mut keys, mut values) = (Elements::new(key, memory), Nest::new(value, memory));
    for (name, member) in members(text).context("a map must be a JSON object")? {
        keys.push(match (key, name.parse()) {
            (DType::String, _) => Scalar::String(name.as_bytes()),
            (_, Ok(integer)) => Scalar::Integer(integer),
            (_, Err(_)) => bail!("the key {name:?} is not an integer"),
        })?;
        values.read(member.get()).with_context(|| format!("key {name:?}"))?;
    }
    Ok(Map::new(keys.finish()?, values.elements.finish()?)?)
}

fn tensor(text: &str, dtype: Option<DType>, dims: &[Dim], memory: &Memory) -> Result<Tensor> {
    let mut nest = Nest::new(dtype.unwrap_or_else(|| natural_type(text)), memory);
    nest.read(text)?;
    let mut shape: Vec<usize> = nest.shape.into_iter().flatten().collect();
    if shape.contains(&0) {
        // An empty list cannot show the dimensions inside it.
        let hidden = dims.iter().skip(shape.len());
        shape.extend(hidden.map(|dim| dim.size().unwrap_or(0)));
    }
    Ok(nest.elements.finish()?.reshape(shape)?)
}

fn natural_type(text: &str) -> DType {
    match text.bytes().find(|byte| !b"[ \t\r\n".contains(byte)) {
        Some(b't' | b'f') => DType::Bool,
        Some(b'"') => DType::String,
        Some(b'-' | b'0'..=b'9') if !text.contains(['.', 'e', 'E', '"']) => DType::I64,
        _ => DType::F32,
    }
}

/// Reads nested lists, which must all have one length at each depth.
struct Nest<'m> {
    elements: Elements<'m>,
    /// The length of the lists at each depth, once the first of them has ended.
    shape: Vec<Option<usize>>,
    /// The depth of the elements, once it is known.
    rank: Option<usize>,
    depth: usize,
}

/// The elements that are written as objects.
#[derive(Deserialize)]
struct Object {
    re: Option<serde_json::Value>,
    im: Option<serde_json::Value>,
    bytes: Option<Vec<u8>>,
}

impl<'m> Nest<'m> {
    fn new(dtype: DType, memory: &'m Memory) -> Nest<'m> {
        Nest { elements: Elements::new(dtype, memory), shape: Vec::new(), rank: None, depth: 0 }
    }

    fn read(&mut self, text: &str) -> Result<()> {
        let mut json = serde_json::Deserializer::from_str(text);
        match self.deserialize(&mut json).and_then(|()| json.end()) {
            Err(error) if !error.is_data() => Err(error).context("not valid JSON"),
            read => Ok(read?),
        }
    }

    fn element<E: Error>(&mut self, scalar: Scalar) -> Result<(), E> {
        if *self.rank.get_or_insert(self.depth) != self.depth {
            return Err(E::custom("the lists are ragged: expected a list, found an element"));
        }
        self.elements.push(scalar).map_err(E::custom)
    }
}

impl<'t> DeserializeSeed<'t> for &mut Nest<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Nest<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "nested lists of {} values", self.elements.dtype())
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<(), A::Error> {
        let depth = self.depth;
        if self.rank == Some(depth) {
            return Err(Error::custom("the lists are ragged: expected an element, found a list"));
        }
        if self.shape.len() == depth {
            self.shape.push(None);
        }
        self.depth += 1;
        let mut length = 0;
        while list.next_element_seed(&mut *self)?.is_some() {
            length += 1;
        }
        self.depth = depth;
        self.rank.get_or_insert(depth + 1);
        match *self.shape[depth].get_or_insert(length) {
            first if first == length => Ok(()),
            first => Err(Error::custom(format_args!(
                "the lists are ragged: expected a length of {first}, found {length}"
            ))),
        }
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.element(Scalar::Bool(value))
    }

    fn visit_i64<E: Error>(self, integer: i64) -> Result<(), E> {
        self.element(Scalar::Integer(integer.into()))
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<(), E> {
        self.element(Scalar::Integer(integer.into()))
    }

    fn visit_f64<E: Error>(self, x: f64) -> Result<(), E> {
        self.element(Scalar::Float(x))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let float = named_float(text).filter(|_| self.elements.dtype() != DType::String);
        self.element(float.map_or(Scalar::String(text.as_bytes()), Scalar::Float))
    }

    fn visit_map<A: MapAccess<'t>>(self, object: A) -> Result<(), A::Error> {
        let Object { re, im, bytes } = Object::deserialize(MapAccessDeserializer::new(object))?;
        let part = |json: Option<serde_json::Value>| {
            json.and_then(|json| json.as_f64().or_else(|| named_float(json.as_str()?)))
        };
        match (part(re), part(im), bytes) {
            (Some(re), Some(im), None) => self.element(Scalar::Complex(Complex64::new(re, im))),
            (None, None, Some(bytes)) => self.element(Scalar::String(&bytes)),
            _ => Err(Error::invalid_type(serde::de::Unexpected::Other("an object"), &self)),
        }
    }
}

fn named_float(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "Infinity" => Some(f64::INFINITY),
        "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}
