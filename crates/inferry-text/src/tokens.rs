//! Tokens that remember where they came from.

use std::ops::Range;

use crate::buffer::{append, reserve};
use crate::{Memory, Result, Rows, Strings};

/// A row of tokens for each string, with their places in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokens {
    /// The tokens.
    pub rows: Rows,
    /// For each token, the bytes of its string that it stands for.
    pub offsets: Vec<Range<usize>>,
}

impl Tokens {
    /// The tokens that `cut` pushes for each string.
    pub(crate) fn of_each(
        strings: &Strings,
        memory: &Memory,
        mut cut: impl FnMut(&[u8], &mut Tokens) -> Result<()>,
    ) -> Result<Tokens> {
        // Each byte may become a token, which takes three numbers.
        memory.check(strings.bytes().len(), 3 * size_of::<usize>())?;
        let values = reserve(memory, strings.len(), strings.bytes().len())?;
        let mut tokens = Tokens { rows: Rows { values, splits: vec![0] }, offsets: Vec::new() };
        let mut checked = 0;
        for text in strings.iter() {
            cut(text, &mut tokens)?;
            tokens.rows.splits.push(tokens.offsets.len());
            if tokens.rows.values.bytes().len() > 2 * checked {
                checked = tokens.rows.values.bytes().len();
                memory.check(checked, 2)?;
            }
        }
        Ok(tokens)
    }

    /// Adds `text[place]`, unless that is empty.
    pub(crate) fn push_slice(&mut self, text: &[u8], place: Range<usize>) {
        if !place.is_empty() {
            self.rows.values.push_with(|out| append(out, text, place.clone()));
            self.offsets.push(place);
        }
    }

    /// Adds a piece of a word. Its `prefix` marks it as a later one.
    pub(crate) fn push_piece(&mut self, prefix: &[u8], piece: &[u8], place: Range<usize>) {
        self.rows.values.push_with(|out| {
            out.extend_from_slice(prefix);
            out.extend_from_slice(piece);
        });
        self.offsets.push(place);
    }
}
