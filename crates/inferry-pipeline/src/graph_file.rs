//! Finds a model's graph, and the files that hold its weights.

use std::path::PathBuf;

use inferry_ir::FILE_MAGIC;
use inferry_model::{Model, ModelBuilder, onnx};
use inferry_tensor::Memory;

use crate::store::Store;
use crate::{Result, Source};

const USUAL_NAMES: [&str; 3] = ["onnx/model.onnx", "model.onnx", "model.inferry"];

/// Loads the chosen graph, or else the first with a usual name after `prefix`.
pub(crate) fn load(source: &Source, prefix: &str, builder: &ModelBuilder) -> Result<Model> {
    let store @ Store::Bytes(files) = &source.weights else {
        return builder.load(fetch(source, prefix)?);
    };
    let name = choose(source, prefix)?;
    let (folder, graph) =
        (name.trim_end_matches(|c| c != '/'), store.bytes(&name)?.unwrap_or_default());
    let beside =
        files.iter().filter_map(|(name, bytes)| Some((name.strip_prefix(folder)?, &**bytes)));
    let external_data = Vec::from_iter(beside.filter(|_| !graph.starts_with(FILE_MAGIC)));
    builder.load_bytes_with_data(&graph, &external_data)
}

/// The local path of that graph.
pub(crate) fn fetch(source: &Source, prefix: &str) -> Result<PathBuf> {
    let store = &source.weights;
    let name = choose(source, prefix)?;
    let path = store.find(&name)?.ok_or_else(|| store.missing(&name))?;
    if store.is_remote() {
        let folder = name.trim_end_matches(|c| c != '/');
        // What is wrong with a file that cannot be read as ONNX is for its load to say.
        for location in onnx::external_files(&path, &Memory::default()).unwrap_or_default() {
            let file = format!("{folder}{location}");
            store
                .find(&file)?
                .ok_or_else(|| store.missing(&format!("{file}, which {name} needs")))?;
        }
    }
    Ok(path)
}

fn choose(source: &Source, prefix: &str) -> Result<String> {
    let store = &source.weights;
    if let Some(name) = &source.graph {
        return if store.has(name)? { Ok(name.clone()) } else { Err(store.missing(name)) };
    }
    for name in USUAL_NAMES.map(|name| format!("{prefix}{name}")) {
        if store.has(&name)? {
            return Ok(name);
        }
    }
    Err(store
        .missing("onnx/model.onnx, model.onnx or model.inferry; export the model to ONNX first"))
}
