//! From a value to JSON, written as it goes.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use inferry::ir::Map;
use inferry::tensor::{Complex64, Element, Memory};
use inferry::{DType, Tensor, Value};

/// Common parsers give up at about this depth.
const DEEPEST: usize = 128;

type Out<'a> = &'a mut dyn Write;

pub(crate) fn write(out: Out<'_>, value: &Value, memory: &Memory) -> Result<()> {
    match value {
        Value::Tensor(found) => tensor(out, found, memory),
        Value::Sparse(sparse) => tensor(out, &sparse.densified(memory)?, memory),
        Value::Sequence(items) => list(out, items.iter(), |out, item| write(out, item, memory)),
        Value::Optional(Some(held)) => write(out, held, memory),
        Value::Map(found) => map(out, found, memory),
        Value::Optional(None) => Ok(out.write_all(b"null")?),
        other => anyhow::bail!("{} cannot be written as JSON", other.kind()),
    }
}

/// An object. JSON's keys are strings, so integers are quoted.
fn map(out: Out<'_>, map: &Map, memory: &Memory) -> Result<()> {
    out.write_all(b"{")?;
    for at in 0..map.keys().len() {
        out.write_all(if at > 0 { b"," } else { b"" })?;
        match map.keys().as_strings() {
            Ok(keys) => {
                let key = str::from_utf8(&keys[at]);
                let key = key.map_err(|_| anyhow::anyhow!("a map's key is not UTF-8; use pb"))?;
                serde_json::to_writer(&mut *out, key)?;
            }
            Err(_) => {
                out.write_all(b"\"")?;
                tensor(out, &map.keys().part(at, [0; 0])?, memory)?;
                out.write_all(b"\"")?;
            }
        }
        out.write_all(b":")?;
        tensor(out, &map.values().part(at, [0; 0])?, memory)?;
    }
    Ok(out.write_all(b"}")?)
}

/// A list of `items`, each written by `write`.
pub(crate) fn list<T, E: From<io::Error>>(
    out: Out<'_>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(Out<'_>, T) -> Result<(), E>,
) -> Result<(), E> {
    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    Ok(out.write_all(b"]")?)
}

/// The fewest digits that read back as the same number of this width.
pub(crate) fn float<T: Into<f64> + std::fmt::Debug + Copy>(out: Out<'_>, x: &T) -> io::Result<()> {
    match (*x).into() {
        f64::INFINITY => out.write_all(br#""Infinity""#),
        f64::NEG_INFINITY => out.write_all(br#""-Infinity""#),
        wide if wide.is_nan() => out.write_all(br#""NaN""#),
        _ => write!(out, "{x:?}"),
    }
}

fn tensor(out: Out<'_>, tensor: &Tensor, memory: &Memory) -> Result<()> {
    ensure!(tensor.rank() <= DEEPEST, "rank {} is too deep for JSON; use pb", tensor.rank());
    // An empty tensor takes no memory, whatever the number of its empty lists.
    memory.check(tensor.shape().iter().take_while(|size| **size > 0).product(), 1)?;
    match tensor.dtype() {
        DType::String => Ok(nest(out, tensor.shape(), &mut tensor.as_strings()?.iter(), string)?),
        DType::Bool => elements::<bool>(out, tensor, memory, plain),
        DType::U64 => elements::<u64>(out, tensor, memory, plain),
        DType::F64 => elements::<f64>(out, tensor, memory, float),
        dtype if dtype.is_complex() => elements(out, tensor, memory, complex),
        dtype if dtype.is_float() => elements::<f32>(out, tensor, memory, float),
        _ => elements::<i64>(out, tensor, memory, plain),
    }
}

fn elements<T: Element>(
    out: Out<'_>,
    tensor: &Tensor,
    memory: &Memory,
    write: fn(Out<'_>, &T) -> io::Result<()>,
) -> Result<()> {
    let wide = tensor.cast(T::DTYPE, memory)?;
    Ok(nest(out, wide.shape(), &mut wide.as_slice::<T>()?.iter(), write)?)
}

fn nest<T: ?Sized>(
    out: Out<'_>,
    shape: &[usize],
    elements: &mut dyn Iterator<Item = &T>,
    write: fn(Out<'_>, &T) -> io::Result<()>,
) -> io::Result<()> {
    match shape {
        [] => elements.next().map_or(Ok(()), |element| write(out, element)),
        [length, inner @ ..] => list(out, 0..*length, |out, _| nest(out, inner, elements, write)),
    }
}

fn plain<T: std::fmt::Display>(out: Out<'_>, element: &T) -> io::Result<()> {
    write!(out, "{element}")
}

fn complex(out: Out<'_>, number: &Complex64) -> io::Result<()> {
    out.write_all(br#"{"re":"#)?;
    float(out, &number.re)?;
    out.write_all(br#","im":"#)?;
    float(out, &number.im)?;
    out.write_all(b"}")
}

fn string(out: Out<'_>, bytes: &[u8]) -> io::Result<()> {
    Ok(match str::from_utf8(bytes) {
        Ok(text) => serde_json::to_writer(out, text),
        Err(_) => serde_json::to_writer(out, &serde_json::json!({ "bytes": bytes })),
    }?)
}
