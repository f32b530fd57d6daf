//! Where a text command finds its model: a folder or the Hub.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use inferry::pipeline::Source;

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// A branch, tag or commit of a model on the Hub [default: main, as it was first downloaded]
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    /// The graph's path within the model, such as onnx/model_quantized.onnx
    #[arg(long, value_name = "FILE")]
    graph: Option<String>,
}

impl SourceArgs {
    /// A folder if there is one, and else a hub id. With neither, the default embedding model.
    pub(crate) fn locate(&self, model: Option<&Path>) -> Result<Source> {
        let mut source = match model {
            Some(path) if path.exists() => {
                ensure!(
                    path.is_dir(),
                    "{} is a file; --model takes the model's folder",
                    path.display()
                );
                Source::folder(path)
            }
            id => from_hub(id)?,
        };
        if let Some(revision) = &self.revision {
            source = source.with_revision(revision)?;
        }
        if let Some(graph) = &self.graph {
            source = source.with_graph(graph);
        }
        Ok(source)
    }
}

#[cfg(feature = "hub")]
pub(crate) fn from_hub(id: Option<&Path>) -> Result<Source> {
    let hub = inferry::pipeline::Hub::new()?
        .on_download(crate::progress::downloads())
        .on_rate_limit(crate::progress::rate_limit);
    let Some(id) = id else { return Ok(hub.default_embedder()) };
    hub.model(&id.to_string_lossy())
        .map_err(|error| anyhow!("there is no such folder, and {error}"))
}

#[cfg(not(feature = "hub"))]
pub(crate) fn from_hub(_: Option<&Path>) -> Result<Source> {
    Err(anyhow!("--model must name a folder, because this build lacks the hub feature"))
}
