//! As many tokens of a long text as are needed, from the end that truncation keeps.

use tokenizers::Token;

use super::{Side, Tokenizer};
use crate::Result;

/// A text of this many bytes is tokenised faster than a place to cut it is found.
const SHORTEST_EXCERPT: usize = 4096;

/// More than a token has in most texts, so that the first excerpt is usually enough.
const BYTES_A_TOKEN: usize = 8;

/// Each excerpt is so many times longer than the last, which bounds the work that is thrown away.
const GROWTH: usize = 4;

pub(super) struct Excerpt<'a> {
    tokenizer: &'a Tokenizer,
    text: &'a str,
    /// Exactly the first tokens of the whole text, or the last if it is truncated on the left.
    tokens: Vec<Token>,
    /// How many bytes of the text they come from.
    pub(super) bytes: usize,
}

impl<'a> Excerpt<'a> {
    pub(super) fn new(tokenizer: &'a Tokenizer, text: &'a str) -> Excerpt<'a> {
        Excerpt { tokenizer, text, tokens: Vec::new(), bytes: 0 }
    }

    fn is_whole(&self) -> bool {
        self.bytes == self.text.len()
    }

    /// Reads until it has at least `count` tokens, or all. Gives how many it has.
    pub(super) fn read(&mut self, count: usize) -> Result<usize> {
        let mut bytes = count.saturating_mul(BYTES_A_TOKEN).max(SHORTEST_EXCERPT);
        while self.tokens.len() < count && !self.is_whole() {
            bytes = bytes.max(self.bytes.saturating_mul(GROWTH));
            self.read_about(bytes)?;
            bytes = bytes.saturating_mul(GROWTH);
        }
        Ok(self.tokens.len())
    }

    /// Does nothing if there is no place to cut the text near there.
    fn read_about(&mut self, bytes: usize) -> Result<()> {
        let Excerpt { tokenizer, text, .. } = *self;
        if bytes >= text.len() / GROWTH {
            (self.tokens, self.bytes) = (tokenizer.own_tokens(text)?, text.len());
            return Ok(());
        }
        let side = tokenizer.truncation_side;
        let Some(cut) = tokenizer.cuts.near(&tokenizer.inner, text, bytes, side) else {
            return Ok(());
        };
        (self.tokens, self.bytes) = match side {
            Side::Right => (tokenizer.own_tokens(&text[..cut.at])?, cut.at),
            Side::Left => {
                // Tokenizers treat a text's start specially, so what follows the cut must not be one.
                let mut tokens = tokenizer.own_tokens(&text[cut.context..])?;
                let of_context = tokenizer.own_tokens(&text[cut.context..cut.at])?.len();
                tokens.drain(..of_context.min(tokens.len()));
                (tokens, text.len() - cut.at)
            }
        };
        Ok(())
    }

    /// Whether the whole text has more tokens than the other. It costs about as much as the shorter.
    pub(super) fn is_longer_than(&mut self, other: &mut Excerpt<'_>) -> Result<bool> {
        loop {
            let (own, others) = (self.tokens.len(), other.tokens.len());
            match own > others {
                true if other.is_whole() => return Ok(true),
                true => other.read(own)?,
                false if self.is_whole() => return Ok(false),
                false => self.read(others + 1)?,
            };
        }
    }

    /// The `count` tokens that truncation leaves, of those that have been read.
    pub(super) fn keep(&self, count: usize) -> &[Token] {
        match self.tokenizer.truncation_side {
            Side::Right => &self.tokens[..count],
            Side::Left => &self.tokens[self.tokens.len() - count..],
        }
    }
}
