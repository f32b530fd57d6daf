//! From token ids back to text.

use std::collections::HashMap;

use tokenizers::DecodeOptions;

use super::Tokenizer;
use crate::{Result, error};

/// Turns tokens into text as they come. The pieces join to what all the tokens decode to at once,
/// without the special ones.
#[derive(Clone, Debug, Default)]
pub struct Detokenizer {
    /// Those of the last piece, which decide whether a space comes next, and those since.
    ids: Vec<u32>,
    /// How many of them are the last piece's.
    given: usize,
}

impl Detokenizer {
    /// The text that this token completes. It is empty in the middle of a character.
    pub fn push(&mut self, tokenizer: &Tokenizer, id: u32) -> Result<String> {
        let token = tokenizer.id_to_token(id).filter(|_| !tokenizer.is_special(id));
        let Some(token) = token else { return Ok(String::new()) };
        self.ids.push(id);
        // One byte that is not UTF-8 spoils the whole run that it is in.
        if tokenizer.fallback_byte(&token).is_some() {
            return Ok(String::new());
        }
        let piece = self.rest(tokenizer)?;
        if piece.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.ids.drain(..self.given);
        self.given = self.ids.len();
        Ok(piece)
    }

    /// The text that has been held back, for when no token follows.
    pub fn rest(&self, tokenizer: &Tokenizer) -> Result<String> {
        let (before, all) =
            (tokenizer.decode(&self.ids[..self.given])?, tokenizer.decode(&self.ids)?);
        let rest = all.strip_prefix(&before).map(String::from);
        rest.ok_or_else(|| {
            error::unsupported("the tokenizer's decoder changes earlier text".into())
        })
    }
}

impl Tokenizer {
    /// The text of some tokens, without the special ones.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let text = self.inner.decode(ids, &DecodeOptions::default());
        text.map_err(|why| error::invalid(format!("cannot decode tokens: {why}")))
    }

    /// Whether a token is one that [`decode`](Self::decode) leaves out.
    pub fn is_special(&self, id: u32) -> bool {
        self.added.get(&id) == Some(&true)
    }

    /// The bytes that each of the first `count` ids adds to a text. A special token adds none.
    pub fn token_bytes(&self, count: usize) -> Vec<Vec<u8>> {
        // A byte-level vocabulary spells a printable byte as itself, and the others from U+0100 on.
        let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
        let (printable, others): (Vec<u8>, Vec<u8>) = (0..=u8::MAX).partition(is_printable);
        let mut bytes = HashMap::<char, u8>::from_iter(('\u{100}'..).zip(others));
        bytes.extend(printable.into_iter().map(|byte| (char::from(byte), byte)));
        let of = |id| match self.id_to_token(id).filter(|_| !self.is_special(id)) {
            None => Vec::new(),
            Some(token) if self.is_byte_level => {
                let spelled: Option<Vec<u8>> =
                    token.chars().map(|c| bytes.get(&c).copied()).collect();
                spelled.unwrap_or_else(|| token.into_bytes())
            }
            Some(token) => match self.fallback_byte(&token) {
                Some(byte) => vec![byte],
                None => token.replace('▁', " ").into_bytes(),
            },
        };
        (0..count as u32).map(of).collect()
    }

    /// The byte of a token such as `<0x0A>`.
    fn fallback_byte(&self, token: &str) -> Option<u8> {
        let digits = token.strip_prefix("<0x")?.strip_suffix('>')?;
        u8::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2 && !self.is_byte_level)
    }
}
