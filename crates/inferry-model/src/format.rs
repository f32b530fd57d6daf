//! Tells what kind of model a path holds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use inferry_ir::FILE_MAGIC;

use crate::{Result, error};

/// The extension of Inferry's own files.
pub(crate) const EXTENSION: &str = "inferry";
/// The tag of an ONNX model's first field, a number. A GraphDef's first field is a list of nodes.
const ONNX_START: u8 = 0x08;
/// Enough of a file to tell what it is.
const START_LEN: u64 = 256;

/// The kinds of files that hold a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An `.inferry` file.
    Inferry,
    /// An ONNX file.
    Onnx,
    /// A TensorFlow GraphDef.
    GraphDef,
    /// A TensorFlow SavedModel.
    SavedModel,
    /// A transformers checkpoint.
    #[cfg(feature = "checkpoint")]
    Checkpoint,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Format> {
        let is_folder = std::fs::metadata(path).map_err(error::cannot("read", path))?.is_dir();
        #[cfg(feature = "checkpoint")]
        if inferry_import::checkpoint::is_checkpoint(path)
            && !["saved_model.pb", "saved_model.pbtxt"].iter().any(|name| path.join(name).exists())
        {
            return Ok(Format::Checkpoint);
        }
        if is_folder {
            return Ok(Format::SavedModel);
        }
        let start = start_of(path)?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_saved_model = path.file_stem().is_some_and(|stem| stem == "saved_model");
        Ok(match extension.to_str() {
            _ if start.starts_with(FILE_MAGIC) => Format::Inferry,
            Some(EXTENSION) => Format::Inferry,
            Some("pb" | "pbtxt") if is_saved_model => Format::SavedModel,
            Some("pb") if start.starts_with(&[ONNX_START]) => Format::Onnx,
            Some("pb" | "pbtxt" | "graphdef") => Format::GraphDef,
            _ => Format::Onnx,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Format::Inferry => "Inferry",
            Format::Onnx => "ONNX",
            Format::GraphDef => "TensorFlow GraphDef",
            Format::SavedModel => "TensorFlow SavedModel",
            #[cfg(feature = "checkpoint")]
            Format::Checkpoint => "transformers checkpoint",
        }
    }
}

/// The folder of a SavedModel that is named by that folder or by its `saved_model.pb`.
pub(crate) fn saved_model_folder(path: &Path) -> PathBuf {
    // Unlike the parent, this is a path even for a bare file name.
    if path.is_dir() { path.into() } else { path.with_file_name(".") }
}

/// The first bytes of a file. Opening a named pipe would wait for ever, so it must be a regular one.
pub(crate) fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let file = if path.is_file() {
        File::open(path)
    } else {
        Err(std::io::Error::other("not a regular file"))
    };
    let read = file.and_then(|file| file.take(START_LEN).read_to_end(&mut start));
    read.map(|_| start).map_err(error::cannot("read", path))
}
