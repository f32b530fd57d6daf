//! Where a model's files come from.

use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;

use crate::config::{Config, PipelineConfig};
use crate::{Error, Result, modules};

/// The files of a published model: a folder, or with the `hub` feature a repository of a `Hub`.
#[derive(Clone, Debug)]
pub struct Source {
    /// Holds the graph and the tokenizer.
    pub(crate) weights: Store,
    /// Holds the sentence-transformers settings, which conversions to ONNX often leave behind.
    pub(crate) settings: Store,
}

impl Source {
    /// A folder with `tokenizer.json`, the settings, and the first of `onnx/model.onnx`,
    /// `model.onnx` and `model.inferry`.
    pub fn folder(path: impl Into<PathBuf>) -> Source {
        Store::Folder(path.into()).into()
    }

    /// This graph and tokenizer, with the pooling and the token limit that `other` states.
    pub fn with_settings_of(self, other: Source) -> Source {
        Source { settings: other.settings, ..self }
    }

    /// Whether `config.json` names a model that gives scores, and so is for a
    /// [`Classifier`](crate::Classifier) or a [`Reranker`](crate::Reranker).
    pub fn is_classifier(&self) -> Result<bool> {
        let config = Config::read(self, &modules::transformer_prefix(&self.settings)?)?;
        let mut names = config.model.architectures.into_iter().flatten();
        Ok(names.any(|name| name.ends_with("ForSequenceClassification")))
    }

    /// What the model puts before a text to embed, or before a query to rank by. Often empty.
    pub fn default_prompt(&self) -> Result<String> {
        Ok(PipelineConfig::read(&self.settings)?.default_prompt()?.to_owned())
    }

    /// The file of the transformer's graph.
    pub fn graph_file(&self) -> Result<PathBuf> {
        Ok(self.weights.graph(&modules::transformer_prefix(&self.settings)?)?.1)
    }
}

impl From<Store> for Source {
    fn from(store: Store) -> Source {
        Source { weights: store.clone(), settings: store }
    }
}

/// One set of files, named by relative paths.
#[derive(Clone, Debug)]
pub(crate) enum Store {
    Folder(PathBuf),
    #[cfg(feature = "hub")]
    Hub(crate::hub::Repository),
}

impl Store {
    /// The local path of the file `name`, if there is such a file.
    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(name).components().all(inside) {
            return Err(Error::Invalid(format!("{self}: {name:?} is outside the model's folder")));
        }
        match self {
            Store::Folder(folder) if !folder.is_dir() => {
                Err(Error::Io(format!("{self} is not a folder")))
            }
            Store::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.is_file())),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => repository.fetch(name),
        }
    }

    /// The name and the local path of the graph among the files that start with `prefix`.
    pub(crate) fn graph(&self, prefix: &str) -> Result<(String, PathBuf)> {
        for name in ["onnx/model.onnx", "model.onnx", "model.inferry"] {
            let name = format!("{prefix}{name}");
            if let Some(path) = self.find(&name)? {
                return Ok((name, path));
            }
        }
        Err(self.missing(
            "onnx/model.onnx, model.onnx or model.inferry; export the model to ONNX first",
        ))
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        let Some(path) = self.find(name)? else { return Ok(None) };
        let text = fs::read_to_string(&path)
            .map_err(|error| Error::Io(format!("cannot read {}: {error}", path.display())))?;
        Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.text(name)?.map(|text| serde_json::from_str(&text));
        parsed.transpose().map_err(|error| self.malformed(name, error))
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        Error::Invalid(format!("{self} has no {name}"))
    }

    pub(crate) fn malformed(&self, name: &str, why: impl fmt::Display) -> Error {
        Error::Invalid(format!("{name} in {self}: {why}"))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Store::Folder(folder) => folder.display().fmt(f),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => f.write_str(&repository.id),
        }
    }
}
