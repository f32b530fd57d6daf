//! One repository's part of huggingface_hub's cache.
//!
//! ```text
//! models--OWNER--NAME/refs/BRANCH              the commit that a branch or tag last named
//!                     trees/COMMIT.json        the commit's listing
//!                     blobs/HASH               a file's content
//!                     snapshots/COMMIT/FILE    a link to its blob
//!                     .no_exist/COMMIT/FILE    another client's note that there is no such file
//! .locks/models--OWNER--NAME/HASH.lock         held during a download
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::listing::{Listing, is_commit};

#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
    symlinks: bool,
}

impl Cache {
    pub(super) fn new(root: &Path, id: &str, symlinks: bool) -> Cache {
        let name = format!("models--{}", id.replace('/', "--"));
        Cache { folder: root.join(&name), locks: root.join(".locks").join(name), symlinks }
    }

    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub(super) fn save_commit_of(&self, revision: &str, commit: &str) -> io::Result<()> {
        // huggingface_hub takes a reference to a commit with no snapshot for a damaged cache.
        fs::create_dir_all(self.file(commit, ""))?;
        replace(&self.folder.join("refs").join(revision), |new| fs::write(new, commit))
    }

    pub(super) fn listing(&self, commit: &str) -> Option<Listing> {
        let bytes = fs::read(self.listing_file(commit)).ok()?;
        serde_json::from_slice(&bytes).ok().filter(Listing::is_usable)
    }

    pub(super) fn save_listing(&self, commit: &str, listing: &Listing) -> io::Result<()> {
        replace(&self.listing_file(commit), |new| fs::write(new, serde_json::to_vec(listing)?))
    }

    fn listing_file(&self, commit: &str) -> PathBuf {
        self.folder.join("trees").join(format!("{commit}.json"))
    }

    pub(super) fn file(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(name)
    }

    /// Where a client that asks for files one by one notes that this one was not found.
    pub(super) fn absence_note(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(name)
    }

    pub(super) fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub(super) fn lock_file(&self, hash: &str) -> io::Result<File> {
        fs::create_dir_all(self.blob(""))?;
        fs::create_dir_all(&self.locks)?;
        let path = self.locks.join(format!("{hash}.lock"));
        // In a cache that users share the file may be another's, and reading is enough to lock it.
        File::options()
            .append(true)
            .create(true)
            .open(&path)
            .or_else(|error| File::open(&path).map_err(|_| error))
    }

    /// Makes a blob the file `name` of a commit.
    pub(super) fn link(&self, hash: &str, commit: &str, name: &str) -> io::Result<()> {
        let to_folder = "../".repeat(1 + name.split('/').count());
        replace(&self.file(commit, name), |new| {
            if self.symlinks && symlink(&format!("{to_folder}blobs/{hash}"), new).is_ok() {
                return Ok(());
            }
            let blob = self.blob(hash).canonicalize()?;
            fs::hard_link(&blob, new).or_else(|_| fs::copy(&blob, new).map(drop))
        })
    }
}

/// Has `make` create a file beside `path` and moves it there, so that no reader sees half of it.
fn replace(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    Ok(tempfile::Builder::new().make_in(folder, make)?.persist(path)?)
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Windows lets only some users make symbolic links.
#[cfg(not(unix))]
fn symlink(_: &str, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
