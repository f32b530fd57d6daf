//! The files that a model consists of.

use std::fs;
use std::path::{Path, PathBuf};

use crate::format::{Format, saved_model_folder};
use crate::{ModelBuilder, Result};

impl ModelBuilder {
    /// The files of the model at `path`: that file and its external data, a checkpoint's settings and
    /// weights, or a SavedModel's graph, variables and assets. A program that writes files can use it to spare them.
    pub fn files(&self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let mut files = Vec::new();
        match Format::of(path)? {
            Format::SavedModel => {
                let folder = saved_model_folder(path);
                files.push(folder.join("saved_model.pb"));
                add_files(&folder.join("variables"), &mut files);
                add_files(&folder.join("assets"), &mut files);
            }
            #[cfg(feature = "onnx")]
            Format::Onnx => {
                files.push(path.into());
                let external = inferry_import::onnx::external_files(path, &self.budget())?;
                files.extend(external.iter().map(|location| path.with_file_name(location)));
            }
            #[cfg(feature = "checkpoint")]
            Format::Checkpoint => files = inferry_import::checkpoint::files_of(path)?,
            _ => files.push(path.into()),
        }
        Ok(files)
    }
}

/// Adds the files under `folder`, which need not exist.
fn add_files(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_files(&entry.path(), files);
        } else {
            files.push(entry.path());
        }
    }
}
