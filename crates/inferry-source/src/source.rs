//! Where a model's files come from.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{panic, thread};

#[cfg(feature = "hub")]
use {crate::hub::Repository, inferry_ir::ErrorKind, std::sync::Arc};

use crate::config::{Config, ModelConfig, PipelineConfig};
use crate::graph_file::GraphFile;
use crate::store::Store;
use crate::tokenizer::{Tokenizer, TokenizerFiles};
use crate::{Result, error, module_list};

/// The files of a published model: a folder, bytes, or with the `hub` feature a repository of a `Hub`.
#[derive(Clone, Debug)]
pub struct Source {
    files: Store,
    /// The graph's file, if the caller chose one.
    pub(crate) graph: Option<String>,
}

impl Source {
    /// A folder with a tokenizer, the settings, and the first of `onnx/model.onnx`, `model.onnx`,
    /// `model.inferry`, `model.safetensors` and `model.safetensors.index.json`.
    pub fn folder(path: impl Into<PathBuf>) -> Source {
        Store::Folder(path.into()).into()
    }

    /// The files of such a folder as bytes, such as `include_bytes!` gives, each by its path in the
    /// folder: `tokenizer.json`, `1_Pooling/config.json`. A settings file that is left out is absent.
    pub fn from_bytes(
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<Cow<'static, [u8]>>)>,
    ) -> Source {
        let files = files.into_iter().map(|(name, bytes)| (name.into(), bytes.into()));
        Store::Bytes(BTreeMap::from_iter(files).into()).into()
    }

    /// This model with another of its graphs, such as `onnx/model_quantized.onnx`, or with its
    /// checkpoint, `model.safetensors`. The path starts at the top of the folder or repository.
    pub fn with_graph(self, file: impl Into<String>) -> Source {
        Source { graph: Some(file.into()), ..self }
    }

    /// This repository at a branch, a tag or a commit. A folder has none, and is refused.
    ///
    /// The Hub is asked where a branch or tag points now, so `main` brings a cached model up to date.
    pub fn with_revision(self, revision: &str) -> Result<Source> {
        match &self.files {
            Store::Folder(_) | Store::Bytes(_) => Err(error::bad_input(format!(
                "{} is a folder or bytes, so it has no revision {revision:?}",
                self.files
            ))),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => Ok(self.with_repository(repository.at(revision)?.into())),
        }
    }

    /// The commit of a repository, for [`with_revision`](Self::with_revision) elsewhere. A folder has none.
    pub fn commit(&self) -> Result<Option<String>> {
        match &self.files {
            Store::Folder(_) | Store::Bytes(_) => Ok(None),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => repository.commit().map(Some),
        }
    }

    /// Whether `config.json` names a model that gives scores, and so is for a classifier or a reranker.
    pub fn is_classifier(&self) -> Result<bool> {
        self.has_architecture(&["ForSequenceClassification"])
    }

    /// Whether it is a language model that was published to write text. One with sentence-transformers'
    /// `modules.json` is not, whatever its architecture.
    pub fn is_generator(&self) -> Result<bool> {
        Ok(!self.files.shows("modules.json")?
            && (self.files.shows("genai_config.json")?
                || self.has_architecture(&["ForCausalLM", "LMHeadModel"])?))
    }

    fn has_architecture(&self, endings: &[&str]) -> Result<bool> {
        let file = module_list::transformer_prefix(&self.files)? + "config.json";
        let config: ModelConfig = self.files.json(&file)?.unwrap_or_default();
        let mut names = config.architectures.into_iter().flatten();
        Ok(names.any(|name| endings.iter().any(|ending| name.ends_with(ending))))
    }

    /// What the model puts before a text to embed, or before a query to rank by. Often empty.
    pub fn default_prompt(&self) -> Result<String> {
        Ok(PipelineConfig::read(&self.files)?.default_prompt()?.to_owned())
    }

    /// The file of the transformer's graph or checkpoint, with any external data or shards in place beside it.
    pub fn graph_file(&self) -> Result<PathBuf> {
        GraphFile::choose(self, &module_list::transformer_prefix(&self.files)?)?.fetch()
    }

    /// Its files.
    pub fn files(&self) -> &Store {
        &self.files
    }

    /// Reads the tokenizer on a thread of its own, while this one runs `load`. A model that has none is
    /// refused first, before `load` downloads anything.
    pub fn tokenizer_beside<T>(
        &self,
        config: &Config,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<(Tokenizer, T)> {
        let files = TokenizerFiles::choose(&self.files, &config.prefix, &config.tokenizer)?;
        thread::scope(|scope| {
            let read = || Tokenizer::load(&files, &config.tokenizer);
            let tokenizer = thread::Builder::new().spawn_scoped(scope, read);
            let loaded = load();
            let tokenizer = match tokenizer {
                Ok(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                // WebAssembly has no threads, and a system may refuse one.
                Err(_) => read(),
            };
            Ok((tokenizer?, loaded?))
        })
    }

    /// Runs `load`. A cached commit that does not load may have been mended or removed since, so
    /// then the whole load starts again at the Hub's newest.
    pub fn load<T>(&self, load: impl Fn(&Source) -> Result<T>) -> Result<T> {
        let loaded = load(self);
        #[cfg(feature = "hub")]
        if let (Err(error), Store::Hub(repository)) = (&loaded, &self.files)
            && !matches!(error.kind(), ErrorKind::BadInput | ErrorKind::OutOfMemory)
            && let Some(newer) = repository.newer().map(Arc::new)
        {
            return load(&self.with_repository(newer.clone())).inspect(|_| newer.make_default());
        }
        loaded
    }

    #[cfg(feature = "hub")]
    fn with_repository(&self, repository: Arc<Repository>) -> Source {
        Source { files: Store::Hub(repository), graph: self.graph.clone() }
    }
}

impl From<Store> for Source {
    fn from(store: Store) -> Source {
        Source { files: store, graph: None }
    }
}
