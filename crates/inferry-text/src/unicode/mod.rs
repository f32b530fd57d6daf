//! Between encoded text and characters.

mod encoding;
mod normalize;

use std::ops::Range;

pub use encoding::Encoding;
use icu_properties::CodePointMapData;
use icu_properties::props::Script;
pub use normalize::Normalization;

use crate::rows::ranges;
use crate::{Memory, Result, RowSplit, Rows, Strings, TextError, checked_splits, quoted};

/// What becomes of malformed text, or of a number that is no character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// It is an error.
    Fail,
    /// The replacement character takes its place.
    Replace,
    /// It is dropped.
    Skip,
}

/// Decodes, encodes and transcodes text. The default replaces what is malformed with U+FFFD.
///
/// ```
/// use inferry_text::{Codec, Encoding, Memory, Strings};
///
/// let texts: Strings = [b"\xc3\xa9\xff"].into_iter().collect();
/// let rows = Codec::default().decode(&texts, Encoding::Utf8, &Memory::default())?;
/// assert_eq!(rows.row(0), [(0, 'é'), (2, '\u{fffd}')]);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    /// What becomes of malformed input.
    pub on_error: OnError,
    /// The replacement character.
    pub replacement: char,
    /// Whether U+0000 to U+001F count as malformed in text. [`decode`](Self::decode) replaces
    /// them where it would otherwise fail.
    pub reject_controls: bool,
}

impl Default for Codec {
    fn default() -> Codec {
        Codec {
            on_error: OnError::Replace,
            replacement: char::REPLACEMENT_CHARACTER,
            reject_controls: false,
        }
    }
}

impl Codec {
    /// Each string's characters, with the offset at which each starts.
    pub fn decode(
        &self,
        strings: &Strings,
        from: Encoding,
        memory: &Memory,
    ) -> Result<Rows<Vec<(usize, char)>>> {
        memory.check(strings.bytes().len(), size_of::<(usize, char)>())?;
        let mut rows = Rows { values: Vec::new(), splits: vec![0] };
        for text in strings.iter() {
            for (start, read) in chars(text, from) {
                let kept = match read {
                    Some(c) if self.accepts(c) => Some(c),
                    Some(_) if self.on_error == OnError::Fail => Some(self.replacement),
                    _ => self.repair(|| malformed(text, from, start))?,
                };
                rows.values.extend(kept.map(|c| (start, c)));
            }
            rows.splits.push(rows.values.len());
        }
        Ok(rows)
    }

    /// One string for each row of code points.
    pub fn encode(
        &self,
        code_points: &[i32],
        splits: &[impl RowSplit],
        to: Encoding,
    ) -> Result<Strings> {
        let (write, mut encoded) = (writer(to)?, Strings::new());
        for row in ranges(&checked_splits(splits, code_points.len())?) {
            encoded.push_with(|out| {
                code_points[row].iter().try_for_each(|&code| {
                    let kept = match char::from_u32(code as u32) {
                        None => self.repair(|| {
                            format!("the code point {code} is outside Unicode or is a surrogate")
                        })?,
                        valid => valid,
                    };
                    kept.into_iter().for_each(|c| write(c, out));
                    Ok::<_, TextError>(())
                })
            })?;
        }
        Ok(encoded)
    }

    /// Each string in another encoding, or repaired in the same one.
    pub fn transcode(
        &self,
        strings: &Strings,
        from: Encoding,
        to: Encoding,
        memory: &Memory,
    ) -> Result<Strings> {
        memory.check(strings.bytes().len(), size_of::<char>())?;
        let (write, mut encoded) = (writer(to)?, Strings::new());
        for text in strings.iter() {
            encoded.push_with(|out| {
                chars(text, from).try_for_each(|(start, read)| {
                    let kept = match read.filter(|c| self.accepts(*c)) {
                        None => self.repair(|| malformed(text, from, start))?,
                        valid => valid,
                    };
                    kept.into_iter().for_each(|c| write(c, out));
                    Ok::<_, TextError>(())
                })
            })?;
        }
        Ok(encoded)
    }

    fn accepts(&self, c: char) -> bool {
        c >= ' ' || !self.reject_controls
    }

    fn repair(&self, fault: impl FnOnce() -> String) -> Result<Option<char>> {
        match self.on_error {
            OnError::Fail => Err(TextError::Encoding(fault())),
            OnError::Replace => Ok(Some(self.replacement)),
            OnError::Skip => Ok(None),
        }
    }
}

/// Each character, or `None` for a malformed one, with its offset. The first includes any mark.
fn chars(text: &[u8], encoding: Encoding) -> impl Iterator<Item = (usize, Option<char>)> {
    let (encoding, mut next) = encoding.after_mark(text);
    let mut start = 0;
    std::iter::from_fn(move || {
        let (read, len) = (next < text.len()).then(|| encoding.read(&text[next..]))?;
        next += len;
        Some((std::mem::replace(&mut start, next), read))
    })
}

/// Where each UTF-8 character lies, and which it is; `None` for a malformed sequence.
pub(crate) fn utf8_chars(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<char>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (read, len) = match *text.get(end)? {
            ascii @ ..0x80 => (Some(ascii.into()), 1),
            _ => Encoding::Utf8.read(&text[end..]),
        };
        end += len;
        Some((end - len..end, read))
    })
}

/// ICU's number for the script of a code point, such as 25 for Latin; `None` outside Unicode.
#[expect(deprecated, reason = "models hold these numbers, and nothing else gives them")]
pub fn script_code(code_point: u32) -> Option<u16> {
    let script = || CodePointMapData::<Script>::new().get32(code_point).to_icu4c_value();
    (code_point <= char::MAX.into()).then(script)
}

fn writer(encoding: Encoding) -> Result<fn(char, &mut Vec<u8>)> {
    encoding.writer().ok_or_else(|| {
        TextError::Argument(format!(
            "text is written as UTF-8, UTF-16 or UTF-32, not as {encoding}"
        ))
    })
}

fn malformed(text: &[u8], encoding: Encoding, offset: usize) -> String {
    format!("invalid {encoding} at byte {offset} of the string {}", quoted(text))
}
