//! The tokenizers that tensorflow-text compiles into a model's constants.
//!
//! Each is a FlatBuffers table around a double-array trie. They are read in place, and every
//! offset is checked, because they come from a model's file.

mod normalizer;
mod table;
mod trie;
mod wordpiece;

pub use normalizer::FastBertNormalizer;
pub use wordpiece::FastWordPiece;

use crate::TextError;

fn damaged() -> TextError {
    TextError::Argument("the compiled tokenizer is damaged, or is of another kind".into())
}
