//! `modules.json`, which says where the files of a sentence-transformers model lie.

use serde::Deserialize;

use crate::store::Store;
use crate::{Error, Result, error};

/// One step of a sentence-transformers model.
#[derive(Deserialize)]
pub struct ListedModule {
    #[serde(default)]
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl ListedModule {
    /// Those of `modules.json`, or none if there is no such file.
    pub fn list(store: &Store) -> Result<Vec<ListedModule>> {
        Ok(store.json("modules.json")?.unwrap_or_default())
    }

    /// Its class. The library has moved its classes between Python modules, but kept their names.
    pub fn name(&self) -> Option<&str> {
        self.class.strip_prefix("sentence_transformers.")?.rsplit('.').next()
    }

    /// What the names of its files start with.
    pub fn prefix(&self) -> String {
        if self.path.is_empty() { String::new() } else { format!("{}/", self.path) }
    }

    /// The error for a module at this `position`, where only the `possible` ones can be run.
    pub fn refusal(&self, store: &Store, position: usize, possible: &str) -> Error {
        error::unsupported(format!(
            "{store}: module {position} of modules.json is {}; only {possible} can be run",
            self.class
        ))
    }
}

/// What the names of a cross-encoder's files start with. Its transformer must be its only module.
pub(crate) fn cross_encoder_prefix(store: &Store) -> Result<String> {
    let entries = ListedModule::list(store)?;
    for (position, entry) in entries.iter().enumerate() {
        if position > 0 || entry.name() != Some("Transformer") {
            return Err(entry.refusal(store, position, "a cross-encoder that is one Transformer"));
        }
    }
    Ok(entries.first().map(ListedModule::prefix).unwrap_or_default())
}

/// What the names of the transformer's files start with, whatever follows it.
pub(crate) fn transformer_prefix(store: &Store) -> Result<String> {
    Ok(ListedModule::list(store)?.first().map(ListedModule::prefix).unwrap_or_default())
}
