//! The start of a `.npy` file: a magic string, a version, a length and a Python dictionary.

use std::io::{self, Write};

use super::{NpyError, Result};
use crate::Shape;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own bound on the text of a header.
const LONGEST: usize = 10_000;
/// NumPy pads a header to a multiple of this, so that a mapped array is aligned.
const ALIGNMENT: usize = 64;

pub(super) struct Header<'a> {
    /// NumPy's name for the elements: their byte order, kind and width, as in `<f4`.
    pub(super) element: &'a str,
    pub(super) fortran_order: bool,
    pub(super) shape: Shape,
}

impl<'a> Header<'a> {
    /// The header of `file`, and the bytes after it.
    pub(super) fn split(file: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let truncated = || invalid("it is truncated inside the header");
        let (length, rest) = match file.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
            Some(&[2 | 3, _, a, b, c, d, ref rest @ ..]) => {
                (u32::from_le_bytes([a, b, c, d]), rest)
            }
            Some([] | [1..=3, ..]) => return Err(truncated()),
            Some([version, ..]) => {
                return Err(invalid(&format!("it has version {version}; 1 to 3 would work")));
            }
            None => return Err(invalid("it does not start as numpy.save starts a file")),
        };
        let (text, data) = rest.split_at_checked(length as usize).ok_or_else(truncated)?;
        if text.windows(2).any(|pair| pair == b"[(") {
            let advice = "an array of records is not a tensor; save each field on its own";
            return Err(NpyError::Unsupported(advice.into()));
        }
        let header = str::from_utf8(text).ok().filter(|_| text.len() <= LONGEST).and_then(parse);
        Ok((header.ok_or_else(|| invalid("the header is not a type, an order and a shape"))?, data))
    }

    pub(super) fn write(&self, mut writer: impl Write) -> io::Result<()> {
        let order = if self.fortran_order { "True" } else { "False" };
        let shape: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let element = self.element;
        let text =
            format!("{{'descr': '{element}', 'fortran_order': {order}, 'shape': ({shape}), }}");
        // The version and the length take two bytes each, and a line feed ends the text.
        let before = MAGIC.len() + 4;
        let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        let stated =
            u16::try_from(length).map_err(|_| io::Error::other("too many axes for NumPy"))?;
        writer.write_all(&[MAGIC, &[1, 0], &stated.to_le_bytes()].concat())?;
        writeln!(writer, "{text:width$}", width = length - 1)
    }
}

fn invalid(why: &str) -> NpyError {
    NpyError::Invalid(why.into())
}

/// Writers other than NumPy order the keys, and choose quotes and spaces, in their own ways.
fn parse(text: &str) -> Option<Header<'_>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut element, mut fortran_order, mut shape) = (None, None, None);
    while !rest.is_empty() {
        let (key, after) = rest.split_once(':')?;
        let after = after.trim_start();
        let end = if after.starts_with(['(', '[']) {
            after.find([')', ']'])? + 1
        } else {
            after.find(',').unwrap_or(after.len())
        };
        match (unquoted(key)?, after[..end].trim_end()) {
            ("descr", value) => element = Some(unquoted(value)?),
            ("fortran_order", value @ ("True" | "False")) => fortran_order = Some(value == "True"),
            ("shape", value) => shape = Some(sizes(value)?),
            _ => return None,
        }
        rest = match after[end..].trim_start() {
            "" => "",
            more => more.strip_prefix(',')?.trim_start(),
        };
    }
    Some(Header { element: element?, fortran_order: fortran_order?, shape: shape? })
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote))
}

/// Python 2 wrote an `L` after long integers.
fn sizes(tuple: &str) -> Option<Shape> {
    let inside = tuple.strip_prefix(['(', '['])?.strip_suffix([')', ']'])?.trim();
    inside
        .split_terminator(',')
        .map(|size| size.trim().trim_end_matches('L').parse().ok())
        .collect()
}
