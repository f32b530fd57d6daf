//! Reads transformers' checkpoints: `config.json`, and weights in safetensors files.
//!
//! A checkpoint has no graph. The [`Architecture`] for its `model_type` says which building blocks
//! make one, with which settings and under which weight names. `docs/checkpoints.md` describes that.

mod architecture;
mod blocks;
mod check;
mod config;
mod files;
mod scope;
mod weights;

use std::path::{Path, PathBuf};

use inferry_ir::{ErrorKind, Metadata, Program};
pub use inferry_proto::nd4j::Architecture;

pub use self::files::{
    CONFIG, Contents, Files, INDEX, WEIGHTS, explain_absence, holds_weights, is_checkpoint,
};

use self::config::Config;
use self::files::Folder;
use self::scope::Scope;
use self::weights::Weights;
use crate::{ImportError, Importer, Memory, Result};

/// What a checkpoint's graph computes. Each is a signature, which has the name of transformers' task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// `last_hidden_state`: a vector for each token. Any head is left out.
    FeatureExtraction,
    /// `logits`: a row of scores for each text.
    TextClassification,
    /// `logits`: scores for the token after each one. It takes each layer's past keys and values, and
    /// gives them back with the new ones, under the names that ONNX exports use.
    TextGeneration,
}

impl Task {
    const ALL: [Task; 3] =
        [Task::FeatureExtraction, Task::TextClassification, Task::TextGeneration];

    /// The key of its signature.
    pub fn signature(self) -> &'static str {
        match self {
            Task::FeatureExtraction => "feature-extraction",
            Task::TextClassification => "text-classification",
            Task::TextGeneration => "text-generation",
        }
    }

    fn of_signature(key: &str) -> Result<Task> {
        Task::ALL.into_iter().find(|task| task.signature() == key).ok_or_else(|| {
            let keys = Task::ALL.map(Task::signature);
            let message = format!("the model has no signature {key:?}; choose one of {keys:?}");
            ImportError::new(ErrorKind::BadInput, message)
        })
    }
}

impl Importer {
    /// Imports a checkpoint, given its folder, a `.safetensors` file in it, or the index of its shards.
    ///
    /// The program has one graph: that of the [`Task`] with this `signature`, or else of the class
    /// that `config.json` names. Only the weights that it needs are read.
    pub fn import_checkpoint(&self, path: &Path, signature: Option<&str>) -> Result<Program> {
        let (folder, weights) = Folder::of(path);
        self.import_files(&folder, weights.as_deref(), signature)
    }

    /// [`import_checkpoint`](Self::import_checkpoint) for files that lie in memory or are fetched on
    /// demand. `weights` names their `.safetensors` file or index, if that is not the usual one.
    pub fn import_files(
        &self,
        files: &dyn Files,
        weights: Option<&str>,
        signature: Option<&str>,
    ) -> Result<Program> {
        // Whatever can be refused without the weights is, because they may be a long download.
        let config = Config::read(files, self.memory())?;
        let architecture = self.rules().architecture(config.model_type()?)?;
        let scope = Scope::new(&architecture, &config)?;
        scope.check_requirements()?;
        let task = config.task(signature.map(Task::of_signature).transpose()?)?;

        let mut weights = Weights::open(files, weights, self.memory())?;
        let graph = blocks::build(&scope, &mut weights, task);
        let graph = weights.expect_unchanged().and(graph)?;
        let mut metadata = Metadata::default();
        metadata.producer = "transformers".into();
        metadata.producer_version = config.text("transformers_version").unwrap_or_default().into();
        metadata.properties.insert("model_type".into(), architecture.model_type.clone());
        Ok(Program { graphs: [(task.signature().into(), graph)].into(), metadata, init: None })
    }
}

/// The files of the checkpoint at `path`, as [`Importer::import_checkpoint`] takes it.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    let (folder, chosen) = Folder::of(path);
    let weights = folder.path().join(files::choose_weights(&folder, chosen.as_deref())?);
    let shards = shards_of(&weights)?.into_iter().map(|name| folder.path().join(name));
    Ok(shards.chain([weights, folder.path().join(CONFIG)]).collect())
}

/// The files that the index of shards at `path` names: relative to its folder, and not yet checked.
/// A file that is no index names none.
pub fn shards_of(path: &Path) -> Result<Vec<String>> {
    let (folder, Some(name)) = Folder::of(path) else { return Ok(Vec::new()) };
    if !files::is_index(&name) {
        return Ok(Vec::new());
    }
    weights::shard_names(&files::read(&folder, &name, &Memory::default())?)
}
