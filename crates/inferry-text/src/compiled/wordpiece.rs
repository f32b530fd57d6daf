//! WordPiece in linear time, by Song and others' LinMaxMatch (2021).
//!
//! A word walks down the vocabulary's trie. Where it can go no further, its node says which pieces
//! are now certain, and links to the node of the text that remains after them.

use std::ops::Range;

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

use super::damaged;
use super::table::{Table, Words};
use super::trie::{Node, Trie};
use crate::unicode::utf8_chars;
use crate::{Memory, Result, Strings, Tokens};

/// The model of tensorflow-text's `FastWordpieceTokenizer`.
#[derive(Clone, Copy, Debug)]
pub struct FastWordPiece<'a> {
    trie: Trie<'a>,
    /// For each node, its link and its range of `pops`.
    failures: Words<'a>,
    pops: Words<'a>,
    /// The nodes at which a word may end: after a piece, and after punctuation.
    ends: [u32; 2],
    max_bytes_per_word: usize,
    suffix_indicator: &'a [u8],
    unknown_token: &'a [u8],
    unknown_id: u32,
    /// The pieces of a word that is the suffix indicator itself.
    indicator_pieces: Words<'a>,
    /// Whether a string is a text, and not one word.
    finds_words: bool,
}

/// A piece is this flag, its id, and then 8 bits of its length less one.
const IS_SUFFIX: u32 = 1 << 30;
const NO_LINK: u32 = u32::MAX;

/// The pieces of one word so far, each as its id and its end in the word.
type Pieces = Vec<(u32, usize)>;

impl<'a> FastWordPiece<'a> {
    /// Reads a model in place.
    pub fn new(model: &'a [u8]) -> Result<Self> {
        let read = |table: Table<'a>| {
            Some(FastWordPiece {
                trie: Trie(table.words(0, 1)?),
                failures: table.words(1, 2)?,
                pops: table.words(2, 1)?,
                ends: [table.number(3)?, table.number(9)?],
                max_bytes_per_word: table.number(4)? as usize,
                suffix_indicator: table.bytes(5, 1)?,
                unknown_token: table.bytes(6, 1)?,
                unknown_id: table.number(7)?,
                indicator_pieces: table.words(8, 1)?,
                finds_words: table.flag(10)?,
            })
        };
        Table::root(model).and_then(read).ok_or_else(damaged)
    }

    /// A row of pieces for each string, and each piece's id.
    pub fn apply(&self, strings: &Strings, memory: &Memory) -> Result<(Tokens, Vec<u32>)> {
        let (mut ids, mut pieces) = (Vec::new(), Pieces::new());
        memory
            .check(strings.bytes().len(), self.suffix_indicator.len() + self.unknown_token.len())?;
        let root = self.trie.node(Trie::ROOT).ok_or_else(damaged)?;
        let tokens = Tokens::of_each(strings, memory, |text, tokens| {
            let mut start = 0;
            while start < text.len() {
                pieces.clear();
                let (len, next) = match self.finds_words {
                    true => self.next_word(&text[start..], root, &mut pieces),
                    false => self.whole_word(text, root, &mut pieces),
                };
                self.emit(text, start..start + len, &pieces, tokens)?;
                ids.extend(pieces.iter().map(|(id, _)| id));
                start += next;
            }
            Ok(())
        })?;
        Ok((tokens, ids))
    }

    fn emit(
        &self,
        text: &[u8],
        word: Range<usize>,
        pieces: &Pieces,
        out: &mut Tokens,
    ) -> Result<()> {
        let mut start = word.start;
        for &(id, end) in pieces {
            let place = start..word.start + end;
            let own = text[..word.end].get(place.clone()).ok_or_else(damaged)?;
            let prefix = if start == word.start { b"" } else { self.suffix_indicator };
            start = place.end;
            out.push_piece(
                prefix,
                if id == self.unknown_id { self.unknown_token } else { own },
                place,
            );
        }
        Ok(())
    }

    /// Cuts a word, and gives its length twice, as [`next_word`](Self::next_word) would.
    fn whole_word(&self, word: &[u8], root: Node, pieces: &mut Pieces) -> (usize, usize) {
        let mut node = root;
        let is_known = word.len() <= self.max_bytes_per_word
            && (0..word.len()).all(|at| self.advance(&mut node, &word[at..=at], at, pieces));
        self.finish(is_known.then_some(node), word.len(), pieces);
        (word.len(), word.len())
    }

    /// Cuts the first word of a text. It gives the word's length, and where the next one starts.
    fn next_word(&self, text: &[u8], root: Node, pieces: &mut Pieces) -> (usize, usize) {
        let (mut node, mut previous, mut chars) = (root, None, utf8_chars(text));
        while let Some((place, c)) = chars.next() {
            if place.end <= self.max_bytes_per_word
                && self.advance(&mut node, &text[place.clone()], place.start, pieces)
            {
                previous = c;
                continue;
            }
            let is_space = c.is_some_and(char::is_whitespace);
            if is_space || (place.start > 0 && (stands_alone(c) || stands_alone(previous))) {
                self.finish(Some(node), place.start, pieces);
                return (place.start, if is_space { place.end } else { place.start });
            }
            let is_boundary =
                |c: Option<char>| c.is_some_and(char::is_whitespace) || stands_alone(c);
            let end = match stands_alone(c) {
                true => place.end,
                false => {
                    chars.find(|(_, c)| is_boundary(*c)).map_or(text.len(), |(at, _)| at.start)
                }
            };
            self.finish(None, end, pieces);
            return (end, end);
        }
        self.finish(Some(node), text.len(), pieces);
        (text.len(), text.len())
    }

    /// Moves `node` past `bytes`, which follow `read` others of the word, if any pieces allow that.
    #[inline]
    fn advance(&self, node: &mut Node, bytes: &[u8], read: usize, pieces: &mut Pieces) -> bool {
        loop {
            if let Some(next) = self.trie.walk(*node, bytes) {
                *node = next;
                return true;
            }
            match self.follow_link(*node, read, pieces) {
                Some(next) => *node = next,
                None => return false,
            }
        }
    }

    /// Adds the pieces that are certain at `node`, and gives the node of what remains.
    #[inline]
    fn follow_link(&self, node: Node, read: usize, pieces: &mut Pieces) -> Option<Node> {
        let link = self.failures.get(2 * node.id as usize).filter(|&link| link != NO_LINK)?;
        if let Some(piece) = self.trie.value(node) {
            self.push(piece, pieces);
        } else {
            let range = self.failures.get(2 * node.id as usize + 1)? as usize;
            for at in range >> 8..=(range >> 8) + (range & 0xff) {
                self.push(self.pops.get(at)?, pieces);
            }
        }
        // Each link takes a byte or more, so this ends even a damaged model's loop of links.
        self.trie.node(link).filter(|_| pieces.len() <= read)
    }

    #[inline]
    fn push(&self, piece: u32, pieces: &mut Pieces) {
        // A word may itself start with the indicator.
        let indicator = if piece & IS_SUFFIX == 0 { 0 } else { self.suffix_indicator.len() };
        let start = pieces.last().map_or(indicator, |&(_, end)| end);
        pieces.push(((piece % IS_SUFFIX) >> 8, start + (piece & 0xff) as usize + 1));
    }

    /// Completes a word of `len` bytes that has reached `node`, or else makes it the unknown token.
    fn finish(&self, mut node: Option<Node>, len: usize, pieces: &mut Pieces) {
        if len == 0 {
            return;
        }
        if pieces.is_empty() && node.is_some_and(|node| node.id == self.ends[0]) {
            let own =
                (0..self.indicator_pieces.len()).filter_map(|at| self.indicator_pieces.get(at));
            own.for_each(|piece| self.push(piece, pieces));
            node = node.filter(|_| !matches!(pieces[..], [(id, _)] if id == self.unknown_id));
        }
        while let Some(inner) = node.filter(|node| !self.ends.contains(&node.id)) {
            node = self.follow_link(inner, len, pieces);
        }
        if node.is_none() {
            pieces.clear();
            pieces.push((self.unknown_id, len));
        }
    }
}

/// Whether BERT makes this a word by itself: punctuation, ASCII's symbols and Chinese characters.
fn stands_alone(c: Option<char>) -> bool {
    c.is_some_and(|c| match u32::from(c) {
        ..0x80 => c.is_ascii_punctuation(),
        0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff => true,
        0x20000..=0x2a6df | 0x2a700..=0x2ceaf | 0x2f800..=0x2fa1f => true,
        _ => GeneralCategoryGroup::Punctuation
            .contains(CodePointMapData::<GeneralCategory>::new().get(c)),
    })
}
