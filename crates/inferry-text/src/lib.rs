//! Text preprocessing on byte strings: n-grams, splitting and joining, case, Unicode, numbers,
//! regular expressions, WordPiece, hashing, feature crosses and vocabularies, with the results of
//! TensorFlow and tensorflow-text.
//!
//! Strings are any bytes, and lie end to end in one [`Strings`] buffer. Whatever can grow far
//! beyond its input takes a [`Memory`] budget. This crate knows nothing of graphs or protobuf.
//!
//! ```
//! use inferry_text::{Case, Memory, NGrams, Split, Strings};
//!
//! let memory = Memory::default();
//! let lines: Strings = ["The quick fox", "Jumps"].into_iter().collect();
//! let words = Split::Whitespace { most_cuts: None }.apply(&Case::Lower.apply(&lines), &memory)?;
//! let bigrams = NGrams::new([2]).apply(&words.values, &words.splits, &memory)?;
//! assert!(bigrams.row(0).eq([b"the quick", b"quick fox"]));
//! assert_eq!(bigrams.row(1).len(), 0);
//! # Ok::<(), inferry_text::TextError>(())
//! ```

mod base64;
mod buffer;
mod compiled;
mod cross;
mod edit;
mod error;
mod hash;
mod join;
mod ngrams;
mod parse;
mod print;
mod regex;
mod rows;
mod split;
mod template;
mod tokens;
mod unicode;
mod vocabulary;
mod whitespace;
mod wordpiece;

pub use inferry_tensor::{Memory, Strings};

pub use self::base64::{decode_base64, encode_base64};
pub use self::compiled::{FastBertNormalizer, FastWordPiece};
pub use self::cross::{cross_hashes, cross_strings};
pub use self::edit::{Case, Unit, strip};
pub use self::error::{Result, TextError, quoted};
pub use self::hash::Hash;
pub use self::join::{join, join_rows};
pub use self::ngrams::NGrams;
pub use self::parse::{FromText, parse};
pub use self::print::{Flag, Format, Notation};
pub use self::regex::{Matcher, Replacer, Splitter, Tokenizer};
pub use self::rows::{RowSplit, Rows, checked_splits};
pub use self::split::Split;
pub use self::template::{fill_template, summarize};
pub use self::tokens::Tokens;
pub use self::unicode::{Codec, Encoding, Normalization, OnError, script_code};
pub use self::vocabulary::Vocabulary;
pub use self::whitespace::{split_at_chars, split_at_whitespace};
pub use self::wordpiece::WordPiece;
