//! BERT's normalisation as a table from characters to their replacements.

use std::ops::Range;

use super::damaged;
use super::table::Table;
use super::trie::Trie;
use crate::buffer::reserve;
use crate::unicode::utf8_chars;
use crate::{Memory, Result, Rows, Strings};

/// The model of tensorflow-text's `FastBertNormalizer`.
#[derive(Clone, Copy, Debug)]
pub struct FastBertNormalizer<'a> {
    trie: Trie<'a>,
    /// The trie cannot hold U+0000 as a key.
    value_of_nul: u32,
    replacements: &'a [u8],
}

/// A value has this flag, the start of the replacement, and then 6 bits of its length.
const IS_REPLACED: u32 = 1 << 30;
const LENGTH_BITS: u32 = 6;

impl<'a> FastBertNormalizer<'a> {
    /// Reads a model in place.
    pub fn new(model: &'a [u8]) -> Result<Self> {
        let read = |table: Table<'a>| {
            let trie = Trie(table.words(1, 1)?);
            Some(Self { trie, value_of_nul: table.number(2)?, replacements: table.bytes(3, 1)? })
        };
        Table::root(model).and_then(read).ok_or_else(damaged)
    }

    /// Each string, normalised. Malformed bytes stay as they are.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<Strings> {
        let mut changed = reserve(memory, strings.len(), strings.bytes().len())?;
        for text in strings.iter() {
            changed.push_with(|out| {
                self.each_part(text, |place, replacement| {
                    let part = replacement.unwrap_or(&text[place]);
                    if out.capacity() - out.len() < part.len() {
                        memory.check(out.len() + part.len(), 2)?;
                    }
                    out.extend_from_slice(part);
                    Ok(())
                })
            })?;
        }
        Ok(changed)
    }

    /// For each string, where each byte of its normalised form comes from, and then its length.
    pub fn offsets(&self, strings: &Strings, memory: &Memory) -> Result<Rows<Vec<usize>>> {
        let Rows { mut values, mut splits } = Rows { values: Vec::new(), splits: vec![0] };
        for text in strings.iter() {
            self.each_part(text, |place, replacement| {
                let len = replacement.map_or(place.len(), <[u8]>::len);
                if values.capacity() - values.len() < len {
                    memory.check(values.len() + len, 2 * size_of::<usize>())?;
                }
                match replacement {
                    Some(_) => values.extend(std::iter::repeat_n(place.start, len)),
                    None => values.extend(place),
                }
                Ok(())
            })?;
            values.push(text.len());
            splits.push(values.len());
        }
        Ok(Rows { values, splits })
    }

    /// Visits each run of text that stays, and each character with what replaces it.
    fn each_part(
        &self,
        text: &[u8],
        mut visit: impl FnMut(Range<usize>, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let (root, mut kept) = (self.trie.node(Trie::ROOT).ok_or_else(damaged)?, 0);
        for (place, c) in utf8_chars(text) {
            let value = match c {
                Some('\0') => Some(self.value_of_nul),
                _ => self.trie.walk(root, &text[place.clone()]).and_then(|at| self.trie.value(at)),
            };
            if let Some(value) = value.filter(|value| value & IS_REPLACED != 0) {
                let (start, len) =
                    ((value % IS_REPLACED) >> LENGTH_BITS, value % (1 << LENGTH_BITS));
                let replacement = self.replacements.get(start as usize..(start + len) as usize);
                visit(kept..place.start, None)?;
                kept = place.end;
                visit(place, Some(replacement.ok_or_else(damaged)?))?;
            }
        }
        visit(kept..text.len(), None)
    }
}
