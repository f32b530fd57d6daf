//! Case, stripping, length and substrings.

use crate::{Result, Strings, TextError, quoted};

/// A change of letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    /// A to Z become a to z. Every other byte stays.
    AsciiLower,
    /// a to z become A to Z. Every other byte stays.
    AsciiUpper,
    /// Unicode's full lower case of UTF-8 text. Malformed bytes become U+FFFD.
    Lower,
    /// Unicode's full upper case of UTF-8 text, so ß gives SS. Malformed bytes become U+FFFD.
    Upper,
}

impl Case {
    /// Each string in this case.
    pub fn apply(self, strings: &Strings) -> Strings {
        let mut changed = Strings::with_capacity(strings.len(), strings.bytes().len());
        strings.iter().for_each(|text| changed.push_with(|out| self.write(text, out)));
        changed
    }

    fn write(self, text: &[u8], out: &mut Vec<u8>) {
        let lower = matches!(self, Case::AsciiLower | Case::Lower);
        if matches!(self, Case::AsciiLower | Case::AsciiUpper) || text.is_ascii() {
            return match lower {
                true => out.extend(text.iter().map(u8::to_ascii_lowercase)),
                false => out.extend(text.iter().map(u8::to_ascii_uppercase)),
            };
        }
        let mut push = |c: char| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        for chunk in text.utf8_chunks() {
            let valid = chunk.valid();
            if !lower {
                valid.chars().flat_map(char::to_uppercase).for_each(&mut push);
            } else if valid.contains('Σ') {
                // The only letter whose lower case depends on its neighbours.
                valid.to_lowercase().chars().for_each(&mut push);
            } else {
                valid.chars().flat_map(char::to_lowercase).for_each(&mut push);
            }
            if !chunk.invalid().is_empty() {
                push(char::REPLACEMENT_CHARACTER);
            }
        }
    }
}

/// C's `isspace`, which unlike Rust's ASCII whitespace includes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn strip_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

/// The text without ASCII whitespace at either end.
pub fn strip(text: &[u8]) -> &[u8] {
    let text = strip_start(text);
    &text[..text.len() - text.iter().rev().take_while(|&&byte| is_space(byte)).count()]
}

/// What lengths and positions count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Bytes.
    Byte,
    /// UTF-8 characters. Nothing is validated: each byte that does not continue one starts one.
    Char,
}

impl Unit {
    /// The length of `text`.
    pub fn length(self, text: &[u8]) -> usize {
        match self {
            Unit::Byte => text.len(),
            Unit::Char => text.iter().filter(|&&byte| starts_char(byte)).count(),
        }
    }

    /// At most `len` units from `position`, which counts from the end if it is negative.
    /// The position must lie in the text or at its end.
    pub fn substring(self, text: &[u8], position: i64, len: usize) -> Result<&[u8]> {
        let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
        let start =
            if position < 0 { self.back(text, distance) } else { self.forward(text, distance) };
        let rest = &text[start.ok_or_else(|| {
            TextError::Argument(format!("position {position} is out of range for {}", quoted(text)))
        })?..];
        Ok(&rest[..self.forward(rest, len).unwrap_or(rest.len())])
    }

    /// The offset `count` units after the start.
    fn forward(self, text: &[u8], count: usize) -> Option<usize> {
        match self {
            Unit::Byte => (count <= text.len()).then_some(count),
            Unit::Char => boundaries(text).nth(count),
        }
    }

    /// The offset `count` units before the end.
    fn back(self, text: &[u8], count: usize) -> Option<usize> {
        match self {
            Unit::Byte => text.len().checked_sub(count),
            Unit::Char => boundaries(text).nth_back(count),
        }
    }
}

pub(crate) fn starts_char(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn boundaries(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    (0..=text.len()).filter(|&at| at == 0 || text.get(at).is_none_or(|&byte| starts_char(byte)))
}
