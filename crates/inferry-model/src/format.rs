//! Tells what kind of model a path holds, and reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

#[cfg(any(feature = "onnx", feature = "tensorflow"))]
use inferry_import::Importer;
#[cfg(feature = "tensorflow")]
use inferry_import::tensorflow::Selection;
use inferry_ir::{ErrorKind, Program};
use inferry_tensor::Memory;

use crate::{Error, Result};

/// The tag of an ONNX model's first field, a number. A GraphDef's first field is a list of nodes.
const ONNX_START: u8 = 0x08;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Onnx,
    GraphDef,
    SavedModel,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Format> {
        let metadata = std::fs::metadata(path).map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display()))
        })?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_saved_model = path.file_stem().is_some_and(|stem| stem == "saved_model");
        Ok(match extension.to_str() {
            _ if metadata.is_dir() => Format::SavedModel,
            Some("pb" | "pbtxt") if is_saved_model => Format::SavedModel,
            Some("pb") if metadata.is_file() && first_byte(path) == Some(ONNX_START) => {
                Format::Onnx
            }
            Some("pb" | "pbtxt" | "graphdef") => Format::GraphDef,
            _ => Format::Onnx,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Format::Onnx => "ONNX",
            Format::GraphDef => "TensorFlow GraphDef",
            Format::SavedModel => "TensorFlow SavedModel",
        }
    }

    /// A reader may leave out what the `signature` and the `outputs` do not need.
    #[cfg_attr(not(feature = "tensorflow"), expect(unused_variables))]
    pub(crate) fn read(
        self,
        path: &Path,
        signature: Option<&str>,
        outputs: &[String],
        memory: &Memory,
    ) -> Result<Program> {
        #[cfg(any(feature = "onnx", feature = "tensorflow"))]
        let importer = Importer::new(memory.clone());
        match self {
            #[cfg(feature = "onnx")]
            Format::Onnx => Ok(importer.import_onnx_file(path)?),
            #[cfg(feature = "tensorflow")]
            Format::GraphDef => {
                Ok(importer.import_graph_def_file(path, Selection { signature, outputs })?)
            }
            #[cfg(feature = "tensorflow")]
            Format::SavedModel => {
                // Unlike the parent, this is a path even for a bare file name.
                let folder = if path.is_dir() { path.into() } else { path.with_file_name(".") };
                Ok(importer.import_saved_model(&folder, Selection { signature, outputs })?)
            }
            #[cfg(not(all(feature = "onnx", feature = "tensorflow")))]
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("this build leaves out the feature that reads {}", self.name()),
            )),
        }
    }
}

fn first_byte(path: &Path) -> Option<u8> {
    let mut byte = [0];
    File::open(path).and_then(|mut file| file.read_exact(&mut byte)).ok().map(|()| byte[0])
}
