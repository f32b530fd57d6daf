//! Reading and writing one character.

use std::fmt;

/// A way to store characters as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// UTF-8.
    Utf8,
    /// UTF-16 in the order that a leading byte order mark gives, or else big-endian.
    Utf16,
    /// Big-endian UTF-16.
    Utf16Be,
    /// Little-endian UTF-16.
    Utf16Le,
    /// UTF-32 in the order that a leading byte order mark gives, or else big-endian.
    Utf32,
    /// Big-endian UTF-32.
    Utf32Be,
    /// Little-endian UTF-32.
    Utf32Le,
    /// ISO 8859-1, for reading only.
    Latin1,
    /// ASCII, for reading only.
    Ascii,
}

const NAMES: &[(&str, Encoding)] = &[
    ("UTF-8", Encoding::Utf8),
    ("UTF-16", Encoding::Utf16),
    ("UTF-16-BE", Encoding::Utf16Be),
    ("UTF-16-LE", Encoding::Utf16Le),
    ("UTF-32", Encoding::Utf32),
    ("UTF-32-BE", Encoding::Utf32Be),
    ("UTF-32-LE", Encoding::Utf32Le),
    ("ISO-8859-1", Encoding::Latin1),
    ("Latin-1", Encoding::Latin1),
    ("US-ASCII", Encoding::Ascii),
    ("ASCII", Encoding::Ascii),
];

impl Encoding {
    /// The encoding of this name, whatever its case and punctuation.
    pub fn from_name(name: &str) -> Option<Encoding> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
        }
        NAMES.iter().find(|(known, _)| letters(known).eq(letters(name))).map(|entry| entry.1)
    }

    /// The names that [`from_name`](Self::from_name) knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|entry| entry.0)
    }

    /// The encoding that a byte order mark selects, and the mark's length.
    pub(super) fn after_mark(self, text: &[u8]) -> (Encoding, usize) {
        match (self, text) {
            (Encoding::Utf16, [0xfe, 0xff, ..]) => (Encoding::Utf16Be, 2),
            (Encoding::Utf16, [0xff, 0xfe, ..]) => (Encoding::Utf16Le, 2),
            (Encoding::Utf32, [0, 0, 0xfe, 0xff, ..]) => (Encoding::Utf32Be, 4),
            (Encoding::Utf32, [0xff, 0xfe, 0, 0, ..]) => (Encoding::Utf32Le, 4),
            _ => (self, 0),
        }
    }

    /// The first character of a text that is not empty, or `None` if it is malformed, and its length.
    pub(crate) fn read(self, text: &[u8]) -> (Option<char>, usize) {
        let first = text[0];
        match self {
            Encoding::Utf8 if !first.is_ascii() => read_utf8(text),
            Encoding::Utf8 | Encoding::Latin1 => (Some(first.into()), 1),
            Encoding::Ascii => (first.is_ascii().then_some(first.into()), 1),
            Encoding::Utf16 | Encoding::Utf16Be => read_utf16(text, u16::from_be_bytes),
            Encoding::Utf16Le => read_utf16(text, u16::from_le_bytes),
            Encoding::Utf32 | Encoding::Utf32Be => read_utf32(text, u32::from_be_bytes),
            Encoding::Utf32Le => read_utf32(text, u32::from_le_bytes),
        }
    }

    /// The function that appends a character, for the encodings that can hold them all.
    pub(super) fn writer(self) -> Option<fn(char, &mut Vec<u8>)> {
        Some(match self {
            Encoding::Utf8 => |c, out| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            Encoding::Utf16 | Encoding::Utf16Be => |c, out| {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()));
            },
            Encoding::Utf16Le => |c, out| {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_le_bytes()));
            },
            Encoding::Utf32 | Encoding::Utf32Be => |c, out| out.extend(u32::from(c).to_be_bytes()),
            Encoding::Utf32Le => |c, out| out.extend(u32::from(c).to_le_bytes()),
            Encoding::Latin1 | Encoding::Ascii => return None,
        })
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|entry| entry.1 == *self).map_or("", |entry| entry.0))
    }
}

fn read_utf8(text: &[u8]) -> (Option<char>, usize) {
    let Some(chunk) = text[..text.len().min(4)].utf8_chunks().next() else { return (None, 1) };
    let first = chunk.valid().chars().next();
    (first, first.map_or(chunk.invalid().len(), char::len_utf8))
}

fn read_utf16(text: &[u8], unit: fn([u8; 2]) -> u16) -> (Option<char>, usize) {
    match char::decode_utf16(text.as_chunks().0.iter().copied().map(unit)).next() {
        Some(Ok(c)) => (Some(c), 2 * c.len_utf16()),
        // A pair that the end of the text cuts short is one fault, not two.
        Some(Err(lone)) if lone.unpaired_surrogate() >= 0xdc00 || text.len() >= 4 => (None, 2),
        _ => (None, text.len()),
    }
}

fn read_utf32(text: &[u8], unit: fn([u8; 4]) -> u32) -> (Option<char>, usize) {
    text.first_chunk().map_or((None, text.len()), |bytes| (char::from_u32(unit(*bytes)), 4))
}
