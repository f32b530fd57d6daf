//! Writes a signature as the text that it is parsed from.

use std::fmt::{self, Display, Formatter};

use super::{Arity, AttrDefault, AttrSpec, Param, Signature};
use crate::Attr;

impl Display for Signature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}) -> ({})", self.name, joined(&self.inputs), joined(&self.outputs))?;
        if self.attrs.is_empty() { Ok(()) } else { write!(f, " {{{}}}", joined(&self.attrs)) }
    }
}

impl Display for Param {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.arity {
            Arity::One => write!(f, "{name}"),
            Arity::Optional => write!(f, "{name}?"),
            Arity::Variadic => write!(f, "{name}..."),
            Arity::Counted(counter) => write!(f, "{name}...{counter}"),
        }
    }
}

impl Display for AttrSpec {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let implied = if self.implied { " implied" } else { "" };
        write!(f, "{}: {}{implied}", self.name, self.kind)?;
        match &self.default {
            AttrDefault::Value(value) => write!(f, " = {value}"),
            AttrDefault::Absent if !self.implied => f.write_str("?"),
            _ => Ok(()),
        }
    }
}

impl Display for Attr {
    /// As a default is written in a [`Signature`]. Tensors and graphs have no such form.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Attr::Int(number) => number.fmt(f),
            Attr::Float(number) => write!(f, "{number:?}"),
            Attr::String(bytes) => f.write_str(&quoted(bytes)),
            Attr::Type(dtype) => dtype.fmt(f),
            Attr::Ints(numbers) => write!(f, "{numbers:?}"),
            Attr::Floats(numbers) => write!(f, "{numbers:?}"),
            Attr::Strings(strings) => write!(f, "[{}]", joined(strings.iter().map(|s| quoted(s)))),
            Attr::Types(dtypes) => write!(f, "[{}]", joined(dtypes)),
            other => write!(f, "a value of type {}", other.kind()),
        }
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn quoted(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}
