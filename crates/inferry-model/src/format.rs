//! Tells what kind of model a path holds, and reads it.

use std::path::Path;

use inferry_ir::{ErrorKind, Program};
use inferry_tensor::Memory;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Onnx,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Format> {
        std::fs::metadata(path).map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display()))
        })?;
        Ok(Format::Onnx)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Format::Onnx => "ONNX",
        }
    }

    #[cfg_attr(not(feature = "onnx"), expect(unused_variables))]
    pub(crate) fn read(self, path: &Path, memory: &Memory) -> Result<Program> {
        match self {
            #[cfg(feature = "onnx")]
            Format::Onnx => {
                Ok(inferry_import::Importer::new(memory.clone()).import_onnx_file(path)?)
            }
            #[cfg(not(feature = "onnx"))]
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                format!("this build leaves out the feature that reads {}", self.name()),
            )),
        }
    }
}
