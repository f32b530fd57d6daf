//! Cutting text at white space, with offsets.

use crate::unicode::utf8_chars;
use crate::{Memory, Result, Strings, Tokens};

/// The runs of characters between Unicode's white space.
///
/// ```
/// use inferry_text::{Memory, Strings, split_at_whitespace};
///
/// let lines: Strings = [" café\u{a0}noir"].into_iter().collect();
/// assert_eq!(split_at_whitespace(&lines, &Memory::default())?.offsets, [1..6, 8..12]);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
pub fn split_at_whitespace(strings: &Strings, memory: &Memory) -> Result<Tokens> {
    split_at_chars(strings, char::is_whitespace, memory)
}

/// The runs of UTF-8 text between the characters that `is_delimiter` picks. Malformed bytes are
/// part of a token.
pub fn split_at_chars(
    strings: &Strings,
    is_delimiter: impl Fn(char) -> bool,
    memory: &Memory,
) -> Result<Tokens> {
    Tokens::of_each(strings, memory, |text, tokens| {
        let mut start = 0;
        for (place, _) in utf8_chars(text).filter(|(_, c)| c.is_some_and(&is_delimiter)) {
            tokens.push_slice(text, start..place.start);
            start = place.end;
        }
        tokens.push_slice(text, start..text.len());
        Ok(())
    })
}
