//! Finds a model's graph, and the files that hold its weights.

use std::path::PathBuf;

use inferry_model::onnx;
use inferry_tensor::Memory;

use crate::{Result, Source};

const USUAL_NAMES: [&str; 3] = ["onnx/model.onnx", "model.onnx", "model.inferry"];

/// The local path of the chosen graph, or else of the first with a usual name after `prefix`.
pub(crate) fn fetch(source: &Source, prefix: &str) -> Result<PathBuf> {
    let store = &source.weights;
    let (name, path) = find(source, prefix)?;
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

fn find(source: &Source, prefix: &str) -> Result<(String, PathBuf)> {
    let store = &source.weights;
    if let Some(name) = &source.graph {
        return Ok((name.clone(), store.find(name)?.ok_or_else(|| store.missing(name))?));
    }
    for name in USUAL_NAMES.map(|name| format!("{prefix}{name}")) {
        if let Some(path) = store.find(&name)? {
            return Ok((name, path));
        }
    }
    Err(store
        .missing("onnx/model.onnx, model.onnx or model.inferry; export the model to ONNX first"))
}
