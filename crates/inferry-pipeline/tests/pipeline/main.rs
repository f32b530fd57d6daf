//! The pipelines on the tiny models that `write_cases.py` makes.

mod cases;
#[cfg(feature = "hub")]
mod hub;
mod library;
#[cfg(feature = "hub")]
mod mock_hub;
mod one_hot;
mod refusals;
mod settings;
mod streams;

use std::fs;
use std::path::{Path, PathBuf};

use inferry_pipeline::Source;
use serde_json::Value;
use tempfile::TempDir;

fn beside_tests(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// A copy of a model's folder, with some JSON files written over it.
struct Folder(TempDir);

impl Folder {
    fn new(model: &str, files: &Value) -> Folder {
        let folder = tempfile::tempdir().unwrap();
        copy(&beside_tests("models").join(model), folder.path());
        for (name, content) in files.as_object().unwrap() {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content.to_string()).unwrap();
        }
        Folder(folder)
    }

    fn source(&self) -> Source {
        Source::folder(self.0.path())
    }
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}
