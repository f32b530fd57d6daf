//! WordPiece: each word as the longest pieces that a vocabulary has, from the left.

use crate::unicode::utf8_chars;
use crate::{Memory, Result, Strings, Tokens, Vocabulary};

/// Cuts words into pieces, as BERT's tokenizer does. The default has BERT's settings.
///
/// ```
/// use inferry_text::{Memory, Strings, Vocabulary, WordPiece};
///
/// let vocabulary: Vocabulary = ["[UNK]", "ferr", "##y", "##ies"].into_iter().collect();
/// let words: Strings = ["ferries", "bus"].into_iter().collect();
/// let pieces = WordPiece::default().apply(&words, &vocabulary, &Memory::default())?;
/// assert!(pieces.rows.values.iter().filter_map(|piece| vocabulary.id(piece)).eq([1, 3, 0]));
/// assert_eq!(pieces.offsets, [0..4, 4..7, 0..3]);
/// # Ok::<(), inferry_text::TextError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct WordPiece<'a> {
    /// What starts every piece but a word's first.
    pub suffix_indicator: &'a [u8],
    /// What stands for text that the vocabulary cannot spell. Without it, that text stays.
    pub unknown_token: Option<&'a [u8]>,
    /// A longer word is unknown. As in tensorflow-text, its offsets then span the length of the
    /// unknown token, and not its own.
    pub max_bytes_per_word: usize,
    /// The most characters of a piece.
    pub max_chars_per_piece: usize,
    /// Whether only the character that no piece starts with is unknown, and not its whole word.
    pub split_unknown_characters: bool,
}

impl Default for WordPiece<'_> {
    fn default() -> Self {
        WordPiece {
            suffix_indicator: b"##",
            unknown_token: Some(b"[UNK]"),
            max_bytes_per_word: 100,
            max_chars_per_piece: usize::MAX,
            split_unknown_characters: false,
        }
    }
}

/// Where a piece ends in its word.
struct Cut {
    end: usize,
    is_known: bool,
}

/// Buffers that all words share.
#[derive(Default)]
struct Scratch {
    candidate: Vec<u8>,
    ends: Vec<usize>,
}

impl WordPiece<'_> {
    /// A row of pieces for each word.
    pub fn apply(
        &self,
        words: &Strings,
        vocabulary: &Vocabulary,
        memory: &Memory,
    ) -> Result<Tokens> {
        let (mut cuts, mut scratch) = (Vec::new(), Scratch::default());
        let added = self.suffix_indicator.len() + self.unknown_token.map_or(0, <[u8]>::len);
        memory.check(words.bytes().len(), added)?;
        Tokens::of_each(words, memory, |word, tokens| {
            let unknown = self.unknown_token.unwrap_or(word);
            if word.len() > self.max_bytes_per_word {
                tokens.push_piece(b"", unknown, 0..unknown.len());
                return Ok(());
            }
            cuts.clear();
            let mut start = 0;
            while start < word.len() {
                let Some(cut) = self.next_cut(word, start, vocabulary, &mut scratch) else {
                    tokens.push_piece(b"", unknown, 0..word.len());
                    return Ok(());
                };
                start = cut.end;
                cuts.push(cut);
            }
            start = 0;
            for &Cut { end, is_known } in &cuts {
                let piece = self.unknown_token.filter(|_| !is_known).unwrap_or(&word[start..end]);
                tokens.push_piece(self.prefix(start), piece, start..end);
                start = end;
            }
            Ok(())
        })
    }

    fn prefix(&self, start: usize) -> &[u8] {
        if start == 0 { b"" } else { self.suffix_indicator }
    }

    fn next_cut(
        &self,
        word: &[u8],
        start: usize,
        vocabulary: &Vocabulary,
        Scratch { candidate, ends }: &mut Scratch,
    ) -> Option<Cut> {
        let (prefix, rest) = (self.prefix(start), &word[start..]);
        let char_ends = || utf8_chars(rest).map(|(place, _)| place.end);
        ends.clear();
        let fitting = char_ends().take_while(|&end| end <= vocabulary.longest());
        ends.extend(fitting.take(self.max_chars_per_piece));
        candidate.clear();
        candidate.extend_from_slice(prefix);
        candidate.extend_from_slice(&rest[..ends.last().copied().unwrap_or(0)]);
        match ends.iter().rfind(|&end| vocabulary.id(&candidate[..prefix.len() + end]).is_some()) {
            Some(end) => Some(Cut { end: start + end, is_known: true }),
            None if self.split_unknown_characters => {
                Some(Cut { end: start + char_ends().next()?, is_known: false })
            }
            None => None,
        }
    }
}
