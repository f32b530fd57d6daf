//! The files that hold a tokenizer: `tokenizer.json`, or the vocabularies that came before it.

use std::collections::BTreeMap;

use inferry_ir::ErrorKind;
use serde_json::{Value, json};

use super::class::Class;
use super::config::TokenizerConfig;
use crate::store::Store;
use crate::{Error, Result};

const DEFINITION: &str = "tokenizer.json";
const WORD_PIECES: &str = "vocab.txt";
const BPE_VOCABULARY: &str = "vocab.json";
const BPE_MERGES: &str = "merges.txt";

/// A tokenizer's files, which have not been downloaded yet.
pub(crate) struct TokenizerFiles<'a> {
    store: &'a Store,
    prefix: &'a str,
    /// The one with the vocabulary.
    name: &'static str,
}

impl<'a> TokenizerFiles<'a> {
    /// Looks among the files whose names start with `prefix`.
    pub(crate) fn choose(
        store: &'a Store,
        prefix: &'a str,
        config: &TokenizerConfig,
    ) -> Result<Self> {
        // These classes take nothing but the vocabulary from their files.
        let older = match Class::named_by(config) {
            Class::Bert | Class::DistilBert | Class::MpNet => Some(WORD_PIECES),
            Class::Deberta | Class::Roberta => Some(BPE_VOCABULARY),
            _ => None,
        };
        for name in [DEFINITION].into_iter().chain(older) {
            if store.shows(&format!("{prefix}{name}"))? {
                return Ok(TokenizerFiles { store, prefix, name });
            }
        }
        let file = format!("{prefix}{DEFINITION}");
        let missing =
            || store.missing(&format!("{file}; the tokenizer's save_pretrained writes one"));
        store
            .has(&file)?
            .then_some(TokenizerFiles { store, prefix, name: DEFINITION })
            .ok_or_else(missing)
    }

    /// The text of `tokenizer.json`, or of one that has only the vocabulary.
    pub(super) fn definition(&self) -> Result<String> {
        let text = self.text(self.name)?;
        let model = match self.name {
            WORD_PIECES => {
                let ids: BTreeMap<&str, u32> = text.lines().map(str::trim_end).zip(0..).collect();
                json!({ "type": "WordPiece", "vocab": ids })
            }
            BPE_VOCABULARY => {
                let ids: Value =
                    text.parse().map_err(|why| self.store.malformed(self.name, why))?;
                let merges = self.text(BPE_MERGES)?;
                let merges =
                    merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));
                json!({ "type": "BPE", "vocab": ids, "merges": Vec::from_iter(merges) })
            }
            _ => return Ok(text),
        };
        Ok(json!({ "version": "1.0", "model": model }).to_string())
    }

    /// Says in which file an error lies.
    pub(super) fn blame(&self, error: Error) -> Error {
        let file = format!("{}{}", self.prefix, self.name);
        match error.kind() {
            ErrorKind::Unsupported => self.store.unsupported(&file, error),
            _ => self.store.malformed(&file, error),
        }
    }

    fn text(&self, name: &str) -> Result<String> {
        let file = format!("{}{name}", self.prefix);
        self.store.text(&file)?.ok_or_else(|| self.store.missing(&file))
    }
}
