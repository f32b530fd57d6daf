//! Cutting text at the matches of a pattern, with offsets.

use regex::bytes::Regex;

use super::{Matcher, compile};
use crate::error::ensure;
use crate::{Memory, Result, Strings, Tokens, quoted};

/// Cuts strings at delimiters, and keeps some of those as tokens. No token is empty.
///
/// ```
/// use inferry_text::{Memory, Splitter, Strings};
///
/// let lines: Strings = ["well, yes"].into_iter().collect();
/// let tokens = Splitter::new(r"\s|\pP")?.keep(r"\pP")?.apply(&lines, &Memory::default())?;
/// assert_eq!(tokens.offsets, [0..4, 4..5, 6..9]);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Splitter {
    delimiter: Regex,
    kept: Option<Matcher>,
}

impl Splitter {
    /// Compiles the delimiters' pattern, in RE2's syntax.
    pub fn new(pattern: impl AsRef<[u8]>) -> Result<Splitter> {
        Ok(Splitter { delimiter: compile(pattern.as_ref(), "", "")?, kept: None })
    }

    /// Keeps the delimiters that this pattern matches whole.
    pub fn keep(self, pattern: impl AsRef<[u8]>) -> Result<Splitter> {
        Ok(Splitter { kept: Some(Matcher::new(pattern)?), ..self })
    }

    /// The tokens of each string. Each search sees only what follows the last delimiter, so `^`
    /// matches there too.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<Tokens> {
        Tokens::of_each(strings, memory, |text, tokens| {
            let mut start = 0;
            while let Some(found) = self.delimiter.find(&text[start..]) {
                ensure!(
                    found.end() > 0,
                    "a delimiter cannot be empty, but the pattern matches the empty string at byte {start} of {}",
                    quoted(text)
                );
                let place = start + found.start()..start + found.end();
                tokens.push_slice(text, start..place.start);
                start = place.end;
                if self.kept.as_ref().is_some_and(|kept| kept.matches(found.as_bytes())) {
                    tokens.push_slice(text, place);
                }
            }
            tokens.push_slice(text, start..text.len());
            Ok(())
        })
    }
}
