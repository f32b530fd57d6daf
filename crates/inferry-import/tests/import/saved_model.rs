//! Which files a SavedModel may read.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use inferry_import::tensorflow::Selection;
use inferry_import::{ImportError, Importer};
use inferry_tensor::{Memory, Tensor};

use crate::support::assert_refused;

const MODEL: &str = "../inferry-cli/tests/cases/saved-models/tf1/model";
const INDEX: &str = "variables/variables.index";
const SHARD: &str = "variables/variables.data-00000-of-00001";
const ASSET: &str = "assets/words.txt";

fn constants(folder: &Path) -> Result<Vec<Tensor>, ImportError> {
    let importer = Importer::new(Memory::new(1 << 20));
    let program = importer.import_saved_model(folder, Selection::default())?;
    let values = program.graphs.values().chain(&program.init).flat_map(|graph| &graph.values);
    Ok(values.filter_map(|info| info.fact.tensor_value().cloned()).collect())
}

/// Lays the model out as a Hugging Face cache does, but with `stray` linked to another place.
fn cache(root: &Path, stray: Option<&str>) -> PathBuf {
    let folder = root.join("snapshots/revision");
    for (hash, name) in ["saved_model.pb", INDEX, SHARD, ASSET].into_iter().enumerate() {
        let place = if stray == Some(name) { "other" } else { "blobs" };
        let (real, link) = (root.join(place).join(hash.to_string()), folder.join(name));
        for path in [&real, &link] {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        fs::copy(Path::new(MODEL).join(name), &real).unwrap();
        symlink(real, link).unwrap();
    }
    folder
}

#[test]
fn a_link_may_leave_the_folder_only_for_the_blobs_of_a_cache() {
    let root = tempfile::tempdir().unwrap();
    assert_eq!(constants(&cache(root.path(), None)).unwrap(), constants(MODEL.as_ref()).unwrap());
    for stray in [INDEX, SHARD, ASSET] {
        let root = tempfile::tempdir().unwrap();
        let refusal = format!("{stray:?} is outside the model's folder");
        assert_refused(constants(&cache(root.path(), Some(stray))), &refusal);
    }
}

#[test]
fn no_file_of_a_model_leads_to_a_hidden_one() {
    for name in [INDEX, SHARD, ASSET] {
        let root = tempfile::tempdir().unwrap();
        let folder = cache(root.path(), None);
        fs::copy(folder.join(name), folder.join(".secret")).unwrap();
        fs::remove_file(folder.join(name)).unwrap();
        symlink("../.secret", folder.join(name)).unwrap();
        assert_refused(constants(&folder), "hidden");
    }
}

#[test]
fn a_checkpoint_is_made_of_regular_files() {
    for name in [INDEX, SHARD] {
        let root = tempfile::tempdir().unwrap();
        let folder = cache(root.path(), None);
        fs::remove_file(folder.join(name)).unwrap();
        fs::create_dir(folder.join(name)).unwrap();
        assert_refused(constants(&folder), "not a regular file");
    }
}

#[test]
fn a_checkpoints_index_must_fit_in_memory() {
    let root = tempfile::tempdir().unwrap();
    let folder = cache(root.path(), None);
    fs::remove_file(folder.join(INDEX)).unwrap();
    fs::write(folder.join(INDEX), vec![0; 2 << 20]).unwrap();
    assert_eq!(constants(&folder).unwrap_err().kind(), inferry_ir::ErrorKind::OutOfMemory);
}
