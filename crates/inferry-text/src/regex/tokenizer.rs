//! Tokens found by regular expressions.

use std::ops::Range;

use regex::bytes::Regex;
use regex_automata::{Anchored, Input, MatchKind, meta};

use super::{LARGEST_PROGRAM, char_len, compile};
use crate::edit::starts_char;
use crate::split::split_each;
use crate::{Memory, Result, Rows, Strings, TextError, quoted};

/// Cuts strings into tokens with patterns in RE2's syntax, each taking its longest match.
///
/// ```
/// use inferry_text::{Memory, Strings, Tokenizer};
///
/// let lines: Strings = ["a abc, ab"].into_iter().collect();
/// let rows = Tokenizer::matching("a|ab|abc")?.shortest(2).apply(&lines, &Memory::default())?;
/// assert!(rows.row(0).eq([&b"abc"[..], b"ab"]));
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tokenizer {
    rule: Rule,
    shortest: usize,
    marked: bool,
}

#[derive(Clone, Debug)]
enum Rule {
    Matching(Longest),
    Between(Vec<Longest>),
}

impl Tokenizer {
    /// The tokens are the matches of `pattern`.
    pub fn matching(pattern: impl AsRef<[u8]>) -> Result<Tokenizer> {
        Ok(Tokenizer::new(Rule::Matching(Longest::new(pattern.as_ref())?)))
    }

    /// The tokens are what is left after cutting at each of the patterns in turn.
    pub fn between(separators: &[impl AsRef<[u8]>]) -> Result<Tokenizer> {
        let patterns = separators.iter().map(|pattern| Longest::new(pattern.as_ref()));
        Ok(Tokenizer::new(Rule::Between(patterns.collect::<Result<_>>()?)))
    }

    fn new(rule: Rule) -> Tokenizer {
        Tokenizer { rule, shortest: 1, marked: false }
    }

    /// Drops tokens of fewer characters than this. Empty ones are always dropped.
    pub fn shortest(self, characters: usize) -> Tokenizer {
        Tokenizer { shortest: characters.max(1), ..self }
    }

    /// Whether each row starts with the token U+0002 and ends with U+0003.
    pub fn marked(self, marked: bool) -> Tokenizer {
        Tokenizer { marked, ..self }
    }

    /// The tokens of each string.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<Rows> {
        split_each(strings, memory, |text, out| {
            out.extend(self.marked.then_some("\u{2}"));
            match &self.rule {
                Rule::Matching(pattern) => self.push_matches(pattern, text, out),
                Rule::Between(patterns) => {
                    out.extend(patterns.iter().fold(vec![text], |pieces, pattern| {
                        pieces.into_iter().flat_map(|piece| self.cut(pattern, piece)).collect()
                    }));
                }
            }
            out.extend(self.marked.then_some("\u{3}"));
        })
    }

    fn long_enough(&self, token: &[u8]) -> bool {
        token.iter().filter(|&&byte| starts_char(byte)).nth(self.shortest - 1).is_some()
    }

    fn push_matches(&self, pattern: &Longest, text: &[u8], out: &mut Strings) {
        let mut from = 0;
        while let Some(found) = pattern.find(text, from) {
            if self.long_enough(&text[found.clone()]) {
                from = found.end;
                out.push(&text[found]);
            } else {
                from = found.start + char_len(&text[found.start..]);
            }
        }
    }

    fn cut<'a>(&self, separator: &Longest, text: &'a [u8]) -> Vec<&'a [u8]> {
        let (mut pieces, mut from) = (Vec::new(), 0);
        while let Some(found) = separator.find(text, from) {
            pieces.push(&text[from..found.start]);
            from = found.end + if found.is_empty() { char_len(&text[found.end..]) } else { 0 };
        }
        pieces.extend(text.get(from..));
        pieces.retain(|piece| self.long_enough(piece));
        pieces
    }
}

/// Finds the longest of the leftmost matches, where the `regex` crate prefers the first alternative.
#[derive(Clone, Debug)]
struct Longest {
    start: Regex,
    end: meta::Regex,
}

impl Longest {
    fn new(pattern: &[u8]) -> Result<Longest> {
        let start = compile(pattern, "", "")?;
        let config = meta::Config::new().match_kind(MatchKind::All).utf8_empty(false);
        let end = meta::Builder::new()
            .configure(config.nfa_size_limit(Some(LARGEST_PROGRAM)))
            .syntax(regex_automata::util::syntax::Config::new().utf8(false))
            .build(start.as_str())
            .map_err(|error| TextError::Pattern {
                pattern: quoted(pattern),
                reason: error.to_string(),
            })?;
        Ok(Longest { start, end })
    }

    fn find(&self, text: &[u8], from: usize) -> Option<Range<usize>> {
        let first = (from <= text.len()).then(|| self.start.find_at(text, from))??;
        let rest = Input::new(text).range(first.start()..).anchored(Anchored::Yes);
        Some(first.start()..self.end.search_half(&rest).map_or(first.end(), |end| end.offset()))
    }
}
