//! From a text or a pair to token ids and back, as in transformers. It knows nothing of graphs.

mod class;
mod config;
mod cuts;
mod decode;
mod definition;
mod excerpt;
mod files;
mod frame;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use tokenizers::{EncodeOptions, Encoding, TruncationDirection};

use self::class::Class;
use self::config::Side;
pub use self::config::TokenizerConfig;
use self::cuts::Cuts;
pub use self::decode::Detokenizer;
use self::definition::Definition;
use self::excerpt::Excerpt;
pub(crate) use self::files::TokenizerFiles;
use self::frame::Frame;
use crate::{Result, error};

/// The tokens of one text or pair, special ones included, with no padding.
pub struct Tokens {
    /// Their ids, and any token types.
    pub encoding: Encoding,
    /// Whether some were cut off.
    pub truncated: bool,
}

/// A model's tokenizer, with the settings that it was published with.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// For a text's own tokens, all of them.
    options: EncodeOptions,
    frame: Frame,
    cuts: Cuts,
    truncation_side: Side,
    pad_id: Option<u32>,
    /// The tokens that the settings name, such as `sep_token`.
    special_ids: Vec<u32>,
    /// Whether each added token is special.
    added: HashMap<u32, bool>,
    is_byte_level: bool,
}

impl Tokenizer {
    /// Reads the `files`, and applies `config` to them.
    pub(crate) fn load(files: &TokenizerFiles, config: &TokenizerConfig) -> Result<Tokenizer> {
        Tokenizer::from_json(&files.definition()?, config).map_err(|error| files.blame(error))
    }

    fn from_json(text: &str, config: &TokenizerConfig) -> Result<Tokenizer> {
        let mut definition = Definition::parse(text)?;
        let class = Class::of(config, &definition);
        class.rebuild(&mut definition, config)?;
        let special_tokens = config.special_tokens(class);
        definition.add_tokens(config, class, &special_tokens)?;
        if config.lower_case_first {
            definition.lower_case_first();
        }
        let inner = definition.build()?;

        let stored_padding = inner.get_padding();
        let cuts_left =
            inner.get_truncation().is_some_and(|old| old.direction == TruncationDirection::Left);
        let stored_side = if cuts_left { Side::Left } else { Side::Right };
        let pad_token = config.token("pad_token", class);
        let pad_id = pad_token.and_then(|token| inner.token_to_id(&token.content));
        let options = EncodeOptions::no_specials().without_padding().without_truncation();
        Ok(Tokenizer {
            options: options.with_encode_special_tokens(config.split_special_tokens == Some(true)),
            frame: Frame::new(&inner, class, config)?,
            cuts: Cuts::new(definition.has_plain_merges()),
            truncation_side: config.truncation_side.unwrap_or(stored_side),
            pad_id: pad_id.or(stored_padding.map(|old| old.pad_id)),
            special_ids: (special_tokens.iter())
                .filter_map(|token| inner.token_to_id(&token.content))
                .collect(),
            added: inner
                .get_added_vocabulary()
                .get_added_tokens_decoder()
                .map(|(id, token)| (id, token.special))
                .collect(),
            is_byte_level: definition.step("pre_tokenizer", "ByteLevel").is_some(),
            inner,
        })
    }

    /// The ids of a text's tokens, special ones included, however many there are.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encode(text, None, usize::MAX)?.encoding.ids().to_vec())
    }

    /// The id of a token of the vocabulary.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// The token of an id, as the vocabulary spells it.
    pub fn id_to_token(&self, id: u32) -> Option<String> {
        self.inner.id_to_token(id)
    }

    /// The number of tokens, added ones included.
    pub fn vocabulary_size(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// Whether a text that is too long loses its start.
    pub fn truncates_left(&self) -> bool {
        self.truncation_side == Side::Left
    }

    /// Refuses a limit that the special tokens around a text, or a pair, fill by themselves.
    pub fn check_room(&self, limit: usize, is_pair: bool) -> Result<()> {
        let special = self.frame.len(is_pair);
        if limit <= special {
            return Err(error::bad_input(format!(
                "a limit of {limit} tokens leaves no room for text beside {special} special tokens"
            )));
        }
        Ok(())
    }

    /// The model's own pad id comes first, because a model may look for it among the ids.
    pub fn pad_id(&self, of_model: Option<i64>) -> u32 {
        of_model.and_then(|id| id.try_into().ok()).or(self.pad_id).unwrap_or(0)
    }

    /// At most `limit` tokens. Of a pair that is too long, the longer text is cut first.
    pub fn encode(&self, first: &str, second: Option<&str>, limit: usize) -> Result<Tokens> {
        let room = limit.saturating_sub(self.frame.len(second.is_some()));
        let (mut a, mut b) = (Excerpt::new(self, first), Excerpt::new(self, second.unwrap_or("")));
        // One token more than fits shows that a text must be cut.
        let enough = room.saturating_add(1);
        let (a_count, b_count) = (a.read(enough)?, b.read(enough)?);
        let half = room / 2;
        let (a_kept, b_kept) = if a_count <= half {
            (a_count, b_count.min(room - a_count))
        } else if b_count <= half {
            (a_count.min(room - b_count), b_count)
        } else if room % 2 == 1 && a.is_longer_than(&mut b)? {
            (room - half, half)
        } else {
            (half, room - half)
        };
        Ok(Tokens {
            encoding: self.frame.around(a.keep(a_kept), second.map(|_| b.keep(b_kept))),
            truncated: a_count + b_count > room,
        })
    }

    /// At most `limit` ids of a text's own tokens, with no special ones put around them.
    pub fn encode_bare(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        let mut excerpt = Excerpt::new(self, text);
        let count = excerpt.read(limit)?.min(limit);
        Ok(excerpt.keep(count).iter().map(|&token| token.into()).collect())
    }

    /// How many tokens a prompt takes at the start of a text, opening special ones included.
    pub fn prompt_length(&self, prompt: &str, limit: usize) -> Result<usize> {
        let tokens = self.encode(prompt, None, limit)?.encoding;
        let is_closed = tokens.ids().last().is_some_and(|last| self.special_ids.contains(last));
        Ok(tokens.len() - usize::from(is_closed))
    }

    /// All of a text's own tokens.
    fn own_tokens(&self, text: &str) -> Result<Vec<tokenizers::Token>> {
        let mut tokens = Vec::new();
        match self.inner.encode_into(text, &self.options, &mut tokens) {
            Ok(()) => Ok(tokens),
            Err(why) => Err(error::bad_input(format!("cannot tokenise a text: {why}"))),
        }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("vocabulary_size", &self.vocabulary_size())
            .finish_non_exhaustive()
    }
}
