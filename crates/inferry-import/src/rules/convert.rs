//! Conversions between literal text, attributes and tensors.

use inferry_ir::{Attr, AttrKind};
use inferry_tensor::{DType, Memory, Tensor};

use crate::Result;
use crate::error::{invalid, unsupported};

/// Splits at the commas that are outside brackets and quotes.
pub(super) fn split_list(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    let is_separator = |c| {
        match c {
            '"' if !escaped => quoted = !quoted,
            '[' if !quoted => depth += 1,
            ']' if !quoted => depth -= 1,
            _ => {}
        }
        escaped = c == '\\' && !escaped;
        c == ',' && depth == 0 && !quoted
    };
    if text.trim().is_empty() {
        Vec::new()
    } else {
        text.split(is_separator).map(str::trim).collect()
    }
}

/// Reads a literal as an attribute of type `kind`. Strings need no quotes.
pub(super) fn parse_attr(kind: AttrKind, text: &str) -> Result<Attr> {
    Ok(match (kind, bracketed(text)) {
        (AttrKind::String, _) => parse_string(text)?.into(),
        (AttrKind::Strings, Some(items)) => parse_strings(&items)?.into(),
        (AttrKind::Tensor, _) => parse_tensor(text, DType::F32)?.into(),
        _ => Attr::parse(kind, text)?,
    })
}

/// Reads a literal as a scalar or a vector of int64, `float`, bool or string: the first that fits.
pub(super) fn parse_tensor(text: &str, float: DType) -> Result<Tensor> {
    fn all<T: std::str::FromStr>(items: &[&str]) -> Option<Vec<T>> {
        items.iter().map(|item| item.parse().ok()).collect()
    }

    let list = bracketed(text);
    let items = list.as_deref().unwrap_or(std::slice::from_ref(&text));
    let floats = || match float {
        DType::F32 => all::<f32>(items).map(Tensor::vector),
        _ => all::<f64>(items).map(Tensor::vector),
    };
    let numbers = all::<i64>(items).map(Tensor::vector).or_else(floats);
    let vector = match numbers.or_else(|| all::<bool>(items).map(Tensor::vector)) {
        Some(vector) => vector,
        None => Tensor::from_strings(parse_strings(items)?),
    };
    Ok(if list.is_some() { vector } else { vector.reshape([])? })
}

fn bracketed(text: &str) -> Option<Vec<&str>> {
    Some(split_list(text.strip_prefix('[')?.strip_suffix(']')?))
}

fn parse_strings(items: &[&str]) -> Result<Vec<Vec<u8>>> {
    items.iter().map(|item| parse_string(item)).collect()
}

pub(super) fn parse_string(text: &str) -> Result<Vec<u8>> {
    if !text.starts_with(['"', '[']) {
        return Ok(text.into());
    }
    match Attr::parse(AttrKind::String, text)? {
        Attr::String(bytes) => Ok(bytes),
        _ => Err(invalid!("expected a string, found {text}")),
    }
}

/// Whether `attr` has the value that `literal` spells.
pub(super) fn equals(attr: &Attr, literal: &str) -> bool {
    parse_attr(attr.kind(), literal).is_ok_and(|value| value == *attr)
}

/// An attribute's value, for messages.
pub(super) fn show(attr: &Attr) -> String {
    match attr {
        Attr::String(bytes) => format!("{:?}", String::from_utf8_lossy(bytes)),
        other => other.to_string(),
    }
}

/// An attribute as a scalar or a vector.
pub(super) fn to_tensor(attr: Attr) -> Result<Tensor> {
    Ok(match attr {
        Attr::Int(number) => Tensor::scalar(number),
        Attr::Float(number) => Tensor::scalar(number),
        Attr::String(bytes) => Tensor::scalar_string(bytes),
        Attr::Tensor(tensor) => tensor,
        Attr::Ints(numbers) => Tensor::vector(numbers),
        Attr::Floats(numbers) => Tensor::vector(numbers),
        Attr::Strings(strings) => Tensor::from_strings(strings),
        other => return Err(unsupported!("a value of type {} is no tensor", other.kind())),
    })
}

/// Whether [`coerce`] accepts some values of type `from`.
pub(super) fn can_coerce(from: AttrKind, to: AttrKind) -> bool {
    use AttrKind::{Float, Floats, Int, Ints, String, Strings, Tensor, Type};
    from == to
        || matches!(
            (from, to),
            (Int, Type)
                | (Type, Int)
                | (Int | Ints | Tensor, Int | Ints)
                | (Int | Ints | Float | Floats | Tensor, Float | Floats | Tensor)
                | (String | Strings | Tensor, String | Strings | Tensor)
        )
}

/// An attribute as one of type `kind`. Floats never become integers.
pub(super) fn coerce(attr: Attr, kind: AttrKind, memory: &Memory) -> Result<Attr> {
    match (attr, kind) {
        (attr, _) if attr.kind() == kind => Ok(attr),
        (Attr::Int(code), AttrKind::Type) => DType::from_code(code)
            .map(Attr::Type)
            .ok_or_else(|| invalid!("{code} is not the code of an element type")),
        (Attr::Type(dtype), AttrKind::Int) => Ok(Attr::Int(dtype.code().into())),
        (attr, _) => from_tensor(to_tensor(attr)?, kind, memory),
    }
}

fn from_tensor(tensor: Tensor, kind: AttrKind, memory: &Memory) -> Result<Attr> {
    let dtype = tensor.dtype();
    let is_whole = dtype.is_integer() || dtype == DType::Bool;
    let is_real = is_whole || dtype.is_float();
    let is_single = tensor.len() == 1;
    let ints = || tensor.cast(DType::I64, memory);
    let floats = || tensor.cast(DType::F32, memory);
    Ok(match kind {
        AttrKind::Tensor => tensor.into(),
        AttrKind::Int if is_whole && is_single => ints()?.item::<i64>()?.into(),
        AttrKind::Ints if is_whole => ints()?.as_slice::<i64>()?.to_vec().into(),
        AttrKind::Float if is_real && is_single => floats()?.item::<f32>()?.into(),
        AttrKind::Floats if is_real => floats()?.as_slice::<f32>()?.to_vec().into(),
        AttrKind::String if is_single => tensor.as_strings()?.bytes().to_vec().into(),
        AttrKind::Strings => Attr::Strings(tensor.as_strings()?.iter().map(Vec::from).collect()),
        _ => return Err(invalid!("expected type {kind}, found {dtype}{:?}", tensor.shape())),
    })
}
