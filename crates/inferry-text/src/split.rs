//! Cutting strings into tokens.

use memchr::memmem::Finder;

use crate::buffer::reserve;
use crate::edit::{is_space, strip_start};
use crate::unicode::utf8_chars;
use crate::{Memory, Result, Rows, Strings};

/// Where to cut strings. Each string gives a row of tokens.
///
/// ```
/// use inferry_text::{Memory, Split, Strings};
///
/// let lines: Strings = ["a, b,, c"].into_iter().collect();
/// let split = Split::AnyOf { delimiters: b", ", keep_empty: false };
/// assert!(split.apply(&lines, &Memory::default())?.row(0).eq([b"a", b"b", b"c"]));
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub enum Split<'a> {
    /// After every byte.
    Bytes,
    /// After every UTF-8 character. A malformed sequence is a token as it is.
    Characters,
    /// At each of a set of bytes. An empty string gives no token.
    AnyOf {
        /// The bytes, which are dropped.
        delimiters: &'a [u8],
        /// Whether neighbouring delimiters, and those at either end, give empty tokens.
        keep_empty: bool,
    },
    /// At each occurrence of a string. Empty tokens are kept, so an empty string gives one.
    Separator {
        /// The string, which is dropped. An empty one occurs nowhere.
        separator: &'a [u8],
        /// After this many cuts, the rest is one token.
        most_cuts: Option<usize>,
    },
    /// At each run of ASCII whitespace, ignoring any at either end.
    Whitespace {
        /// After this many tokens, the rest is one more, even if it is empty.
        most_cuts: Option<usize>,
    },
    /// At each run of Unicode whitespace, as Python splits. No token is empty.
    Words {
        /// After this many tokens, any rest is one more.
        most_cuts: Option<usize>,
    },
}

impl Split<'_> {
    /// The tokens of each string.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<Rows> {
        let bytes = strings.bytes().len();
        match *self {
            Split::Bytes => {
                let mut values = reserve(memory, bytes, bytes)?;
                for &byte in strings.bytes() {
                    values.push_with(|bytes| bytes.push(byte));
                }
                Ok(Rows { values, splits: strings.offsets().to_vec() })
            }
            Split::Characters => {
                memory.check(bytes, size_of::<usize>())?;
                split_each(strings, memory, |text, out| {
                    out.extend(utf8_chars(text).map(|(place, _)| &text[place]));
                })
            }
            Split::AnyOf { delimiters, keep_empty } => {
                let mut cuts = [false; 256];
                delimiters.iter().for_each(|&byte| cuts[usize::from(byte)] = true);
                split_each(strings, memory, |text, out| {
                    if !text.is_empty() {
                        let tokens = text.split(|&byte| cuts[usize::from(byte)]);
                        out.extend(tokens.filter(|token| keep_empty || !token.is_empty()));
                    }
                })
            }
            Split::Separator { separator, most_cuts } => {
                let finder = Finder::new(separator);
                let cuts = if separator.is_empty() { 0 } else { most_cuts.unwrap_or(usize::MAX) };
                split_each(strings, memory, |text, out| {
                    let mut start = 0;
                    for end in finder.find_iter(text).take(cuts) {
                        out.push(&text[start..end]);
                        start = end + separator.len();
                    }
                    out.push(&text[start..]);
                })
            }
            Split::Words { most_cuts } => split_each(strings, memory, |text, out| {
                words(&String::from_utf8_lossy(text), most_cuts.unwrap_or(usize::MAX), out);
            }),
            Split::Whitespace { most_cuts } => split_each(strings, memory, |text, out| {
                at_whitespace(text, most_cuts.unwrap_or(usize::MAX), out);
            }),
        }
    }
}

pub(crate) fn split_each(
    strings: &Strings,
    memory: &Memory,
    split: impl Fn(&[u8], &mut Strings),
) -> Result<Rows> {
    let mut values = reserve(memory, strings.len(), strings.bytes().len())?;
    let ends = strings.iter().map(|text| {
        split(text, &mut values);
        values.len()
    });
    let splits = [0].into_iter().chain(ends).collect();
    memory.check(values.size_in_bytes(), 1)?;
    Ok(Rows { values, splits })
}

fn words(text: &str, most_cuts: usize, out: &mut Strings) {
    let is_space = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
    let mut rest = text.trim_start_matches(is_space);
    for _ in 0..most_cuts {
        let Some((word, after)) = rest.split_once(is_space) else { break };
        out.push(word);
        rest = after.trim_start_matches(is_space);
    }
    out.extend(Some(rest).filter(|rest| !rest.is_empty()));
}

fn at_whitespace(mut rest: &[u8], most_cuts: usize, out: &mut Strings) {
    if most_cuts > 0 {
        rest = strip_start(rest);
    }
    for _ in 0..most_cuts {
        if rest.is_empty() {
            return;
        }
        let end = rest.iter().position(|&byte| is_space(byte)).unwrap_or(rest.len());
        out.push(&rest[..end]);
        rest = strip_start(&rest[end..]);
    }
    out.push(rest);
}
