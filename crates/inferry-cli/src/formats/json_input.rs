//! From JSON to a value of the type that a model declares.

use std::iter;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use inferry::ir::{Dim, Map};
use inferry::tensor::{Complex64, Memory};
use inferry::{DType, Tensor, Value, ValueType};
use serde_json::Value as Json;

/// From here on, a number written with a fraction or an exponent may have lost its last digits.
const EXACT_IN_F64: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(crate) fn parse(text: &str, declared: &ValueType, memory: &Memory) -> Result<Value> {
    let json =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("not valid JSON")?;
    value(&json, declared, memory)
}

fn value(json: &Json, declared: &ValueType, memory: &Memory) -> Result<Value> {
    Ok(match declared {
        ValueType::Optional(_) if json.is_null() => Value::Optional(None),
        ValueType::Optional(inner) => Value::Optional(Some(Arc::new(value(json, inner, memory)?))),
        ValueType::Sequence(item) => {
            let items = json.as_array().context("a sequence must be a list")?.iter();
            Value::sequence(items.map(|one| value(one, item, memory)).collect::<Result<Vec<_>>>()?)
        }
        ValueType::Tensor { dtype, shape } | ValueType::Sparse { dtype, shape } => {
            tensor(json, *dtype, shape.as_deref().unwrap_or_default(), memory)?.into()
        }
        ValueType::Map { key, value } => map(json, *key, *value, memory)?.into(),
        ValueType::Unknown => tensor(json, None, &[], memory)?.into(),
    })
}

fn map(json: &Json, key: DType, value: DType, memory: &Memory) -> Result<Map> {
    let object = json.as_object().context("a map must be an object")?;
    let read_key = |text: &String| match key {
        DType::String => Ok(Json::from(text.as_str())),
        _ => text.parse().with_context(|| format!("the key {text:?} is not an integer")),
    };
    let keys = Json::Array(object.keys().map(read_key).collect::<Result<_>>()?);
    let values = object.values().cloned().collect();
    Ok(Map::new(
        tensor(&keys, Some(key), &[], memory)?,
        tensor(&values, Some(value), &[], memory)?,
    )?)
}

fn tensor(json: &Json, dtype: Option<DType>, dims: &[Dim], memory: &Memory) -> Result<Tensor> {
    let lists = iter::successors(json.as_array(), |list| list.first()?.as_array());
    let mut shape: Vec<usize> = lists.map(Vec::len).collect();
    let mut leaves = Vec::new();
    flatten(json, &shape, &mut Vec::new(), &mut leaves)?;
    if leaves.is_empty() {
        // An empty list cannot show the dimensions inside it.
        let hidden = dims.iter().skip(shape.len());
        shape.extend(hidden.map(|dim| dim.size().unwrap_or(0)));
    }
    let dtype = dtype.unwrap_or_else(|| natural_type(&leaves));
    Ok(convert(&leaves, dtype, memory)?.reshape(shape)?)
}

fn flatten<'a>(
    json: &'a Json,
    shape: &[usize],
    at: &mut Vec<usize>,
    leaves: &mut Vec<&'a Json>,
) -> Result<()> {
    match (json.as_array(), shape.get(at.len())) {
        (None, None) => leaves.push(json),
        (Some(list), Some(&length)) if list.len() == length => {
            for (index, item) in list.iter().enumerate() {
                at.push(index);
                flatten(item, shape, at, leaves)?;
                at.pop();
            }
        }
        _ => bail!("the lists are ragged: the first give shape {shape:?}, but item {at:?} differs"),
    }
    Ok(())
}

fn natural_type(leaves: &[&Json]) -> DType {
    match leaves.first() {
        Some(Json::Bool(_)) => DType::Bool,
        Some(Json::String(_)) => DType::String,
        Some(_) if leaves.iter().all(|leaf| leaf.is_i64()) => DType::I64,
        _ => DType::F32,
    }
}

/// Floats may round, but nothing may wrap, overflow or lose a fraction.
fn convert(leaves: &[&Json], dtype: DType, memory: &Memory) -> Result<Tensor> {
    let wide = match dtype {
        DType::String => return Ok(Tensor::from_strings(each(leaves, dtype, string)?)),
        DType::Bool => Tensor::vector(each(leaves, dtype, boolean)?),
        _ if dtype.is_unsigned() => Tensor::vector(each(leaves, dtype, integer::<u64>)?),
        _ if dtype.is_integer() => Tensor::vector(each(leaves, dtype, integer::<i64>)?),
        _ if dtype.is_complex() => Tensor::vector(each(leaves, dtype, complex)?),
        _ => Tensor::vector(each(leaves, dtype, float)?),
    };
    let narrow = wide.cast(dtype, memory)?;
    let (before, after) = (wide.cast(DType::F64, memory)?, narrow.cast(DType::F64, memory)?);
    let pairs = before.as_slice::<f64>()?.iter().zip(after.as_slice::<f64>()?);
    for ((before, after), leaf) in pairs.zip(leaves) {
        let kept = if dtype.is_integer() {
            before == after
        } else {
            before.is_finite() == after.is_finite()
        };
        ensure!(kept, "{leaf} is outside the range of {dtype}");
    }
    Ok(narrow)
}

fn each<T>(leaves: &[&Json], dtype: DType, read: fn(&Json) -> Option<T>) -> Result<Vec<T>> {
    let read = |leaf: &&Json| {
        read(leaf).with_context(|| {
            format!("expected nested lists of {dtype} values, found {:.60}", leaf.to_string())
        })
    };
    leaves.iter().map(read).collect()
}

fn boolean(json: &Json) -> Option<bool> {
    json.as_bool().or_else(|| integer::<u8>(json).filter(|bit| *bit <= 1).map(|bit| bit == 1))
}

fn integer<T: TryFrom<i128>>(json: &Json) -> Option<T> {
    let whole = || json.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < EXACT_IN_F64);
    json.as_number()?.as_i128().or_else(|| whole().map(|x| x as i128))?.try_into().ok()
}

fn float(json: &Json) -> Option<f64> {
    match json.as_str() {
        Some("NaN") => Some(f64::NAN),
        Some("Infinity") => Some(f64::INFINITY),
        Some("-Infinity") => Some(f64::NEG_INFINITY),
        _ => json.as_f64(),
    }
}

fn complex(json: &Json) -> Option<Complex64> {
    let parts = || Some(Complex64::new(float(json.get("re")?)?, float(json.get("im")?)?));
    float(json).map(Complex64::from).or_else(parts)
}

fn string(json: &Json) -> Option<Vec<u8>> {
    match json {
        Json::String(text) => Some(text.clone().into_bytes()),
        _ => json.get("bytes")?.as_array()?.iter().map(integer).collect(),
    }
}
