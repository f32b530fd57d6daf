//! Regular expressions with RE2's syntax and meaning, run by the `regex` crate.

mod splitter;
mod tokenizer;
mod translate;

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

pub use self::splitter::Splitter;
pub use self::tokenizer::Tokenizer;
use crate::{Encoding, Memory, Result, Strings, TextError, quoted};

/// Enough for a Unicode class repeated some hundreds of times.
const LARGEST_PROGRAM: usize = 64 << 20;

/// Tests whether a pattern matches the whole of a string.
///
/// ```
/// let matcher = inferry_text::Matcher::new(r"a|\w+")?;
/// assert!(matcher.matches(b"abc") && !matcher.matches("é".as_bytes()));
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Matcher(Regex);

impl Matcher {
    /// Compiles a pattern in RE2's syntax.
    pub fn new(pattern: impl AsRef<[u8]>) -> Result<Matcher> {
        compile(pattern.as_ref(), r"\A(?:", r")\z").map(Matcher)
    }

    /// Whether the pattern matches all of `text`.
    pub fn matches(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }
}

/// Replaces the matches of a pattern.
///
/// ```
/// use inferry_text::{Memory, Replacer, Strings};
///
/// let texts: Strings = ["3 or 14"].into_iter().collect();
/// let replacer = Replacer::all(r"(\d+)", r"$\1")?;
/// assert_eq!(&replacer.apply(&texts, &Memory::default())?[0], b"$3 or $14");
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Replacer {
    regex: Regex,
    rewrite: Vec<Piece>,
    needs_groups: bool,
    most_matches: usize,
}

#[derive(Clone, Debug)]
enum Piece {
    Byte(u8),
    Group(usize),
}

impl Replacer {
    /// Replaces every match with `rewrite`, where `\0` to `\9` are groups and `\\` is a backslash.
    ///
    /// As in RE2, a rewrite ends at any other escape, and one that names a group that the pattern
    /// lacks replaces nothing.
    pub fn all(pattern: impl AsRef<[u8]>, rewrite: impl AsRef<[u8]>) -> Result<Replacer> {
        Replacer::new(pattern.as_ref(), rewrite.as_ref(), true)
    }

    /// Replaces each string's first match. A rewrite with an unknown escape replaces nothing.
    pub fn first(pattern: impl AsRef<[u8]>, rewrite: impl AsRef<[u8]>) -> Result<Replacer> {
        Replacer::new(pattern.as_ref(), rewrite.as_ref(), false)
    }

    fn new(pattern: &[u8], rewrite: &[u8], all: bool) -> Result<Replacer> {
        let regex = compile(pattern, "", "")?;
        let mut bytes = rewrite.iter().copied();
        let pieces: Vec<Option<Piece>> = std::iter::from_fn(|| {
            Some(match bytes.next()? {
                b'\\' => match bytes.next() {
                    Some(b'\\') => Some(Piece::Byte(b'\\')),
                    Some(digit @ b'0'..=b'9') => Some(Piece::Group(usize::from(digit - b'0'))),
                    _ => None,
                },
                byte => Some(Piece::Byte(byte)),
            })
        })
        .collect();
        let last_group = pieces.iter().flatten().fold(0, |last, piece| match piece {
            Piece::Group(group) => last.max(*group),
            Piece::Byte(_) => last,
        });
        let most_matches = match all {
            _ if last_group >= regex.captures_len() => 0,
            true => usize::MAX,
            false => usize::from(pieces.iter().all(Option::is_some)),
        };
        let rewrite = pieces.into_iter().map_while(|piece| piece).collect();
        Ok(Replacer { regex, rewrite, needs_groups: last_group > 0, most_matches })
    }

    /// Each string with its matches replaced.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<Strings> {
        let mut groups = self.regex.capture_locations();
        let mut replaced = Strings::with_capacity(strings.len(), strings.bytes().len());
        for text in strings.iter() {
            replaced.push_with(|out| self.write(text, &mut groups, out, memory))?;
        }
        Ok(replaced)
    }

    fn write(
        &self,
        text: &[u8],
        groups: &mut CaptureLocations,
        out: &mut Vec<u8>,
        memory: &Memory,
    ) -> Result<()> {
        let (mut copied, mut from, mut matches) = (0, 0, 0);
        while from <= text.len() && matches < self.most_matches {
            let found = match self.needs_groups {
                true => self.regex.captures_read_at(groups, text, from),
                false => self.regex.find_at(text, from),
            };
            let Some(found) = found else { break };
            if matches > 0 && found.end() == copied {
                // An empty match right after another does not count, and the search moves on.
                from += char_len(&text[from..]);
                continue;
            }
            append(out, &text[copied..found.start()], memory)?;
            for piece in &self.rewrite {
                let bytes = match piece {
                    Piece::Byte(byte) => std::slice::from_ref(byte),
                    Piece::Group(0) => found.as_bytes(),
                    Piece::Group(group) => {
                        groups.get(*group).map_or(&[][..], |(start, end)| &text[start..end])
                    }
                };
                append(out, bytes, memory)?;
            }
            (copied, from, matches) = (found.end(), found.end(), matches + 1);
        }
        append(out, &text[copied..], memory)
    }
}

/// A result can be the product of a text's and a rewrite's lengths, so each growth is checked.
fn append(out: &mut Vec<u8>, bytes: &[u8], memory: &Memory) -> Result<()> {
    if out.capacity() - out.len() < bytes.len() {
        memory.check(out.len() + bytes.len(), 2)?;
    }
    out.extend_from_slice(bytes);
    Ok(())
}

/// The length of the first character, or 1 if there is none.
fn char_len(text: &[u8]) -> usize {
    if text.is_empty() { 1 } else { Encoding::Utf8.read(text).0.map_or(1, char::len_utf8) }
}

fn compile(pattern: &[u8], before: &str, after: &str) -> Result<Regex> {
    let refuse =
        |reason: &str| TextError::Pattern { pattern: quoted(pattern), reason: reason.into() };
    let text = str::from_utf8(pattern).map_err(|_| refuse("it is not UTF-8"))?;
    let translated = translate::translate(text).map_err(|reason| refuse(&reason))?;
    RegexBuilder::new(&format!("{before}{translated}{after}"))
        .size_limit(LARGEST_PROGRAM)
        .build()
        // The lines before the last show the translation, which the user never wrote.
        .map_err(|error| {
            refuse(
                error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "),
            )
        })
}
