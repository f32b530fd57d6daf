//! Finds a model's graph or checkpoint, and the files that hold its weights.

use std::path::PathBuf;

use inferry_ir::FILE_MAGIC;
use inferry_model::checkpoint::{self, Contents, Files, Task};
use inferry_model::{Model, ModelBuilder, onnx};
use inferry_tensor::Memory;

use crate::store::Store;
use crate::{Result, Source, error};

/// An export comes first, so that a model's answers stay the same where it also has a checkpoint.
const USUAL_NAMES: [&str; 5] =
    ["onnx/model.onnx", "model.onnx", "model.inferry", checkpoint::WEIGHTS, checkpoint::INDEX];

/// A graph, or the weights of a checkpoint. It has not been downloaded yet.
pub struct GraphFile<'a> {
    store: &'a Store,
    name: String,
}

impl<'a> GraphFile<'a> {
    /// The chosen file, or else the first with a usual name after `prefix`.
    pub fn choose(source: &'a Source, prefix: &str) -> Result<GraphFile<'a>> {
        let store = source.files();
        if let Some(name) = &source.graph {
            let file = GraphFile { store, name: name.clone() };
            return if store.has(name)? { Ok(file) } else { Err(store.missing(name)) };
        }
        let names = USUAL_NAMES.map(|name| format!("{prefix}{name}"));
        for name in &names {
            if store.shows(name)? {
                return Ok(GraphFile { store, name: name.clone() });
            }
        }
        // A cache that cannot tell what there is says so here.
        for name in names {
            if store.has(&name)? {
                return Ok(GraphFile { store, name });
            }
        }
        Err(match checkpoint::explain_absence(&Folder { store, prefix })? {
            Some(cause) => error::unsupported(format!("{store}: {cause}")),
            None => {
                store.missing("model.safetensors, onnx/model.onnx, model.onnx or model.inferry")
            }
        })
    }

    /// [`choose`](Self::choose) for a language model, whose settings may have `named` its file. Its
    /// checkpoint comes before an export, which has twice the bytes to read for each token.
    pub fn choose_decoder(source: &'a Source, named: Option<String>) -> Result<GraphFile<'a>> {
        let (store, weights) = (source.files(), [checkpoint::WEIGHTS, checkpoint::INDEX]);
        for name in named.into_iter().chain(weights.map(String::from)) {
            if source.graph.is_none() && store.shows(&name)? {
                return Ok(GraphFile { store, name });
            }
        }
        GraphFile::choose(source, "")
    }

    /// Whether it holds a checkpoint's weights.
    pub fn is_checkpoint(&self) -> bool {
        checkpoint::holds_weights(&self.name)
    }

    /// What the names beside it start with, and the rest of its own.
    fn split(&self) -> (&str, &str) {
        self.name.split_at(self.name.rfind('/').map_or(0, |slash| slash + 1))
    }

    /// Loads a checkpoint's graph for `task`. Only the shards that it needs are downloaded.
    pub fn load_checkpoint(&self, builder: ModelBuilder, task: Task) -> Result<Model> {
        let (store, builder, (prefix, name)) =
            (self.store, builder.signature(task.signature()), self.split());
        let loaded = match store {
            Store::Folder(_) => builder.load(self.path()?),
            _ => builder.load_checkpoint(&Folder { store, prefix }, Some(name)),
        };
        loaded.map_err(|error| error.within(store))
    }

    /// Loads a file that is not a checkpoint.
    pub fn load_graph(&self, builder: &ModelBuilder) -> Result<Model> {
        let Store::Bytes(files) = self.store else { return builder.load(self.fetch()?) };
        let (folder, graph) = (self.split().0, self.store.bytes(&self.name)?.unwrap_or_default());
        let beside =
            files.iter().filter_map(|(name, bytes)| Some((name.strip_prefix(folder)?, &**bytes)));
        let external_data = Vec::from_iter(beside.filter(|_| !graph.starts_with(FILE_MAGIC)));
        builder.load_bytes_with_data(&graph, &external_data)
    }

    /// Its local path, with all that it needs in place beside it.
    pub(crate) fn fetch(&self) -> Result<PathBuf> {
        let (GraphFile { store, name }, path) = (self, self.path()?);
        if !store.is_remote() {
            return Ok(path);
        }
        // What is wrong with a file that cannot be read is for its load to say.
        let needed = if self.is_checkpoint() {
            store.find(&format!("{}{}", self.split().0, checkpoint::CONFIG))?;
            checkpoint::shards_of(&path).unwrap_or_default()
        } else {
            onnx::external_files(&path, &Memory::default()).unwrap_or_default()
        };
        for file in needed.iter().map(|location| format!("{}{location}", self.split().0)) {
            store
                .find(&file)?
                .ok_or_else(|| store.missing(&format!("{file}, which {name} needs")))?;
        }
        Ok(path)
    }

    fn path(&self) -> Result<PathBuf> {
        self.store.find(&self.name)?.ok_or_else(|| self.store.missing(&self.name))
    }
}

/// The files of a store whose names start with `prefix`.
struct Folder<'a> {
    store: &'a Store,
    prefix: &'a str,
}

impl Files for Folder<'_> {
    fn has(&self, name: &str) -> Result<bool> {
        self.store.shows(&format!("{}{name}", self.prefix))
    }

    fn get(&self, name: &str) -> Result<Contents<'_>> {
        let (store, name) = (self.store, format!("{}{name}", self.prefix));
        let contents = match store {
            Store::Bytes(files) => files.get(&name).map(|bytes| Contents::Bytes(bytes)),
            _ => store.find(&name)?.map(Contents::Path),
        };
        contents.ok_or_else(|| store.missing(&name))
    }
}
