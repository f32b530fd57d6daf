//! Tells what kind of model a path holds, and reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use inferry_ir::{ErrorKind, Program};
use inferry_tensor::Memory;

use crate::{Error, Result};

/// Enough of a file to tell what it is.
const HEAD_BYTES: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Onnx,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Format> {
        let mut head = Vec::new();
        File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).map_err(
            |error| Error::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display())),
        )?;
        match mistaken_for_a_model(&head) {
            Some(what) => {
                Err(Error::new(ErrorKind::InvalidModel, format!("{} is {what}", path.display())))
            }
            None => Ok(Format::Onnx),
        }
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

/// What a file is, if it starts like one of those that people pass for a model.
fn mistaken_for_a_model(head: &[u8]) -> Option<&'static str> {
    let text = head
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(head)
        .trim_ascii_start()
        .to_ascii_lowercase();
    Some(match head {
        [] => "empty",
        _ if text.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer, not the model: fetch it with `git lfs pull`"
        }
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
            "an HTML page, not a model: download the raw file"
        }
        [b'P', b'K', 3, 4, ..] => {
            "a zip archive, as PyTorch and Keras save: export the model to ONNX"
        }
        [0x80, 2..=5, ..] => {
            "a Python pickle, as older PyTorch and scikit-learn save: export the model to ONNX"
        }
        [0x89, b'H', b'D', b'F', ..] => "a Keras HDF5 file: export the model to ONNX",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            "a TensorFlow Lite file, which is not supported"
        }
        [b'G', b'G', b'U', b'F', ..] => "a GGUF file, which is not supported",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
            "a safetensors file, which has weights but no graph: export the model to ONNX"
        }
        _ => return None,
    })
}
