//! Places in a text where the tokens on one side cannot depend on the text on the other.
//!
//! Not every space is one: an added token may hold a space, a pattern may look past it, and some
//! models see a whole text as one word. So a place counts only if each step of the tokenizer is
//! known to respect it. With a step that is not known here there is no such place, and the whole
//! text is tokenised.

use std::collections::HashSet;
use std::sync::OnceLock;

use tokenizers::normalizers::ReplacePattern;
use tokenizers::piece_normalizers::WhitespaceMatch;
use tokenizers::pipeline::{Model, Normalize, Normalizer, PieceNormalizer, PreTokenizer};
use tokenizers::pre_tokenizers::{Split, SplitPattern};
use tokenizers::{SplitDelimiterBehavior, Tokenizer};
use unicode_segmentation::UnicodeSegmentation;

use super::Side;

pub(super) const QWEN2_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// The patterns of Qwen2, GPT-2, cl100k and o200k. They match every character and never look back,
/// no match has a space after anything but white space, and punctuation ends a run of letters.
pub(super) const WORD_PATTERNS: [&str; 4] = [
    QWEN2_WORDS,
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
];

/// Patterns that match nothing but white space.
const SPACE_PATTERNS: [&str; 5] = [" +", " {2,}", r"\s+", r"\s{2,}", r"\s{2,}|[\n\r\t]"];

/// The graphemes on each side of a place that its check sees.
const CONTEXT: usize = 8;

/// What must be left of them after each normaliser, for the outermost may be joined to unseen text.
const LEAST_CONTEXT: usize = 3;

/// The bytes on each side in which those graphemes are looked for.
const CONTEXT_BYTES: usize = 256;

/// How many places in a row are tried, and then how many more spaces.
const PLACES: usize = 512;
const SPACES: usize = 64;

pub(super) struct Cuts {
    has_plain_merges: bool,
    added: OnceLock<AddedTokens>,
    /// The neighbours within the tokens of the vocabulary.
    vocabulary: OnceLock<HashSet<[char; 2]>>,
}

/// A place, in bytes from the start of the text.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) at: usize,
    /// Where the text that was checked before it starts.
    pub(super) context: usize,
}

/// The added tokens, both as written and normalised.
#[derive(Default)]
struct AddedTokens {
    neighbours: HashSet<[char; 2]>,
    /// The last two characters of each, or the only one.
    endings: HashSet<(Option<char>, char)>,
}

/// What a pre-tokeniser does between two characters, whatever surrounds them.
#[derive(PartialEq)]
enum Boundary {
    Always,
    Never,
    Unknown,
}

impl Cuts {
    pub(super) fn new(has_plain_merges: bool) -> Cuts {
        Cuts { has_plain_merges, added: OnceLock::new(), vocabulary: OnceLock::new() }
    }

    /// A place a little over `bytes` from the end of `text` that truncation on `side` keeps.
    pub(super) fn near(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        bytes: usize,
        side: Side,
    ) -> Option<Cut> {
        let check = |at| self.check(tokenizer, text, at, side);
        match side {
            Side::Right => {
                let start = text.ceil_char_boundary(bytes);
                let places = text[start..].char_indices().take(PLACES).map(|(at, _)| at);
                let spaces = text[start..].match_indices(' ').take(SPACES).map(|(at, _)| at);
                places.chain(spaces).map(|at| start + at).find_map(check)
            }
            Side::Left => {
                let before = &text[..text.floor_char_boundary(text.len() - bytes)];
                let places = before.char_indices().rev().take(PLACES).map(|(at, _)| at);
                places
                    .chain(before.rmatch_indices(' ').take(SPACES).map(|(at, _)| at))
                    .find_map(check)
            }
        }
    }

    /// Follows the text around `at` through the tokenizer's steps.
    pub(super) fn check(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        at: usize,
        side: Side,
    ) -> Option<Cut> {
        let before = &text[text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES))..at];
        let after = &text[at..text.ceil_char_boundary(at + CONTEXT_BYTES)];
        let left = &before[before.grapheme_indices(true).nth_back(CONTEXT - 1)?.0..];
        let right = &after[..after.grapheme_indices(true).nth(CONTEXT)?.0];
        let cut = Cut { at, context: at - left.len() };

        let added = self.added.get_or_init(|| AddedTokens::of(tokenizer));
        // An added token can swallow white space, however much there is.
        require(!left.ends_with(char::is_whitespace) && added.stay_clear(left, right))?;
        let mut sides = [left, right].map(String::from);
        for normalizer in tokenizer.get_normalizers() {
            sides = normalize_apart(normalizer, sides)?;
        }
        let [left, right] = &sides;
        require(added.stay_clear(left, right))?;

        let (a, mut b) = (left.chars().next_back()?, right.chars().next()?);
        match tokenizer.get_piece_normalizer() {
            None => {}
            Some(_) if a.is_whitespace() => return None,
            Some(PieceNormalizer::PrefixSpace(_)) => {}
            Some(PieceNormalizer::Metaspace(step)) => {
                let takes_any = step.whitespace_match() == WhitespaceMatch::AnyUnicode;
                if b == ' ' || takes_any && b.is_whitespace() {
                    b = step.delimiter();
                }
            }
            Some(_) => return None,
        }
        match boundary(tokenizer.get_pre_tokenizer(), a, b) {
            Boundary::Always => Some(cut),
            Boundary::Never => self.no_token_joins(tokenizer, [a, b], side).then_some(cut),
            Boundary::Unknown => None,
        }
    }

    /// Within a word, the model's choices on each side are its own if no token can span the place.
    fn no_token_joins(&self, tokenizer: &Tokenizer, pair: [char; 2], side: Side) -> bool {
        let is_local = match tokenizer.get_model() {
            Model::BPE(model) => self.has_plain_merges && !model.is_byte_level(),
            // Scores are summed from the word's start, and their rounding can decide a later tie.
            Model::Unigram(_) => side == Side::Right,
            _ => false,
        };
        // Characters that are not in the vocabulary may become one unknown token together.
        let is_known = |c: &char| tokenizer.token_to_id(&c.to_string()).is_some();
        let within_tokens = || {
            let mut pairs = HashSet::new();
            tokenizer.get_vocab(false).for_each(|(token, _)| pairs.extend(neighbours(&token)));
            pairs
        };
        is_local
            && pair.iter().all(is_known)
            && !self.vocabulary.get_or_init(within_tokens).contains(&pair)
    }
}

impl AddedTokens {
    fn of(tokenizer: &Tokenizer) -> AddedTokens {
        let normalize = |text: String, step: &Normalizer| Some(step.normalize(&text).ok()?.into());
        let mut added = AddedTokens::default();
        for (_, token) in tokenizer.get_added_vocabulary().get_added_tokens_decoder() {
            let mut steps = tokenizer.get_normalizers().iter();
            let normalized =
                token.normalized.then(|| steps.try_fold(token.content.clone(), normalize));
            for form in normalized.flatten().into_iter().chain([token.content]) {
                added.neighbours.extend(neighbours(&form));
                let mut backwards = form.chars().rev();
                added.endings.extend(backwards.next().map(|last| (backwards.next(), last)));
            }
        }
        added
    }

    /// Whether no added token can span the place between two texts, or end there.
    fn stay_clear(&self, left: &str, right: &str) -> bool {
        let mut backwards = left.chars().rev();
        let (Some(a), Some(b)) = (backwards.next(), right.chars().next()) else { return false };
        !self.neighbours.contains(&[a, b])
            && !self.endings.contains(&(None, a))
            && !self.endings.contains(&(backwards.next(), a))
    }
}

/// Each side after `normalizer`, if that cannot carry anything from one side to the other.
fn normalize_apart(normalizer: &Normalizer, sides: [String; 2]) -> Option<[String; 2]> {
    let [left, right] = &sides;
    let (a, b) = (left.chars().next_back()?, right.chars().next()?);
    let whole = format!("{left}{right}");
    match normalizer {
        // These two change only the ends of a text.
        Normalizer::Prepend(_) => return Some(sides),
        Normalizer::Strip(_) => return (!a.is_whitespace()).then_some(sides),
        Normalizer::Replace(step) => {
            let may_match = |c: char| match step.pattern() {
                ReplacePattern::String(text) => text.contains(c) || text.is_empty(),
                ReplacePattern::Regex(regex) if SPACE_PATTERNS.contains(&&*regex.pattern) => {
                    c.is_whitespace()
                }
                _ => true,
            };
            // A match that starts at the place must also end within sight.
            require(!may_match(a) && (!may_match(b) || !right.chars().all(may_match)))?;
        }
        // These work on characters, or on a character with its marks.
        Normalizer::Bert(_)
        | Normalizer::Lowercase(_)
        | Normalizer::NFC(_)
        | Normalizer::NFD(_)
        | Normalizer::NFKC(_)
        | Normalizer::NFKD(_)
        | Normalizer::Nmt(_)
        | Normalizer::Precompiled(_)
        | Normalizer::StripAccents(_) => {
            require(whole.grapheme_indices(true).any(|(at, _)| at == left.len()))?;
        }
        _ => return None,
    }
    let normalize = |text: &str| Some(normalizer.normalize(text).ok()?.into_owned());
    let apart = [normalize(left)?, normalize(right)?];
    require(apart.iter().all(|side| side.graphemes(true).count() >= LEAST_CONTEXT))?;
    (normalize(&whole)? == apart.concat()).then_some(apart)
}

fn boundary(step: &PreTokenizer, a: char, b: char) -> Boundary {
    let is_spaced = a.is_whitespace() || b.is_whitespace();
    let is_plain = |c| is_letter(c) || c == ' ';
    match step {
        PreTokenizer::None => Boundary::Never,
        PreTokenizer::Bert(_) if is_spaced || is_punctuation(a) || is_punctuation(b) => {
            Boundary::Always
        }
        PreTokenizer::Whitespace(_) if is_spaced || is_letter(a) && is_punctuation(b) => {
            Boundary::Always
        }
        PreTokenizer::WhitespaceSplit(_) if is_spaced => Boundary::Always,
        PreTokenizer::WhitespaceSplit(_) => Boundary::Never,
        PreTokenizer::Digits(_) if !a.is_numeric() && !b.is_numeric() => Boundary::Never,
        PreTokenizer::Punctuation(_) if is_plain(a) && is_plain(b) => Boundary::Never,
        PreTokenizer::Split(split) if !split.invert => split_boundary(split, a, b),
        // Once a step has split there, the later ones see each side alone.
        PreTokenizer::Sequence(steps) => (steps.pre_tokenizers().iter())
            .map(|step| boundary(step, a, b))
            .find(|boundary| *boundary != Boundary::Never)
            .unwrap_or(Boundary::Never),
        _ => Boundary::Unknown,
    }
}

fn split_boundary(split: &Split, a: char, b: char) -> Boundary {
    use SplitDelimiterBehavior::{Isolated, MergedWithNext, Removed};
    match (&split.pattern, split.behavior) {
        (SplitPattern::String(text), _) if text.is_empty() || text.contains(a) => Boundary::Unknown,
        (SplitPattern::String(text), _) if !text.contains(b) => Boundary::Never,
        (SplitPattern::String(text), Isolated | MergedWithNext | Removed)
            if text.chars().eq([b]) =>
        {
            Boundary::Always
        }
        (SplitPattern::Regex(regex), Isolated) if WORD_PATTERNS.contains(&&*regex.pattern) => {
            let ends_word = is_letter(a) && (is_punctuation(b) || b.is_whitespace());
            let is_boundary = ends_word || !a.is_whitespace() && b == ' ';
            if is_boundary { Boundary::Always } else { Boundary::Unknown }
        }
        _ => Boundary::Unknown,
    }
}

/// Only the letters that every version of Unicode, and every step, takes for letters.
fn is_letter(c: char) -> bool {
    matches!(c, 'a'..='z' | 'A'..='Z' | 'а'..='я' | 'ぁ'..='ん' | 'ァ'..='ン' | '一'..='龥' | '가'..='힣')
}

/// Likewise, and without the apostrophe and the underscore, which some steps keep within words.
fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() && !"'_".contains(c) || "、。，！？；：".contains(c)
}

fn neighbours(token: &str) -> impl Iterator<Item = [char; 2]> {
    token.chars().zip(token.chars().skip(1)).map(<[char; 2]>::from)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
