//! Where a checkpoint's files are, and which of them hold its weights.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use inferry_ir::{Error, ErrorKind};
use inferry_tensor::Memory;

use crate::error::{invalid, unsupported};
use crate::file::{self, unreadable};
use crate::folder::confine;
use crate::{ImportError, Result};

/// The file of a checkpoint's settings.
pub const CONFIG: &str = "config.json";
/// The usual file of its weights.
pub const WEIGHTS: &str = "model.safetensors";
/// The usual file that says which shard holds each weight.
pub const INDEX: &str = "model.safetensors.index.json";

pub(super) const ADAPTER_CONFIG: &str = "adapter_config.json";

/// Real settings and headers stay below a few megabytes, and this much is parsed in a moment.
pub(super) const LARGEST_JSON: u64 = 16 << 20;

/// The files of a checkpoint, by their names in its folder.
pub trait Files {
    /// Whether there is such a file. It is not fetched.
    fn has(&self, name: &str) -> std::result::Result<bool, Error>;
    /// A file that there is.
    fn get(&self, name: &str) -> std::result::Result<Contents<'_>, Error>;
}

/// Where the bytes of a file are.
#[derive(Clone, Debug)]
pub enum Contents<'a> {
    /// On this machine.
    Path(PathBuf),
    /// In memory.
    Bytes(&'a [u8]),
}

/// Each file's name and bytes.
impl<const N: usize> Files for [(&str, &[u8]); N] {
    fn has(&self, name: &str) -> std::result::Result<bool, Error> {
        Ok(self.get(name).is_ok())
    }

    fn get(&self, name: &str) -> std::result::Result<Contents<'_>, Error> {
        let found = self.iter().find(|(own, _)| *own == name);
        Ok(Contents::Bytes(found.ok_or_else(|| invalid!("there is no {name}"))?.1))
    }
}

pub(super) struct Folder {
    path: PathBuf,
    /// The file that the caller named, which may lead anywhere.
    chosen: Option<String>,
}

impl Folder {
    /// The folder that `path` is or lies in, and in that case its name.
    pub(super) fn of(path: &Path) -> (Folder, Option<String>) {
        let chosen = path.file_name().filter(|_| !path.is_dir());
        let chosen = chosen.map(|name| name.to_string_lossy().into_owned());
        let path = if chosen.is_some() { path.with_file_name("") } else { path.into() };
        (Folder { path, chosen: chosen.clone() }, chosen)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Files for Folder {
    fn has(&self, name: &str) -> std::result::Result<bool, Error> {
        Ok(self.path.join(name).symlink_metadata().is_ok())
    }

    fn get(&self, name: &str) -> std::result::Result<Contents<'_>, Error> {
        // Any other name comes from the model's own files.
        let is_trusted =
            [CONFIG, WEIGHTS, INDEX].contains(&name) || self.chosen.as_deref() == Some(name);
        let path =
            if is_trusted { self.path.join(name) } else { confine(&self.path, name.as_ref())? };
        Ok(Contents::Path(path))
    }
}

/// Whether `path` is meant as a checkpoint: a folder with its settings, or a file of its weights.
pub fn is_checkpoint(path: &Path) -> bool {
    if path.is_dir() {
        return [CONFIG, ADAPTER_CONFIG].iter().any(|name| path.join(name).exists());
    }
    holds_weights(&path.to_string_lossy())
}

/// Whether a file of this name is a safetensors file, or an index of such shards.
pub fn holds_weights(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".safetensors") || is_index(name)
}

pub(super) fn is_index(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".safetensors.index.json")
}

/// The `chosen` file of weights, or else the usual one.
pub(super) fn choose_weights(files: &dyn Files, chosen: Option<&str>) -> Result<String> {
    for name in chosen.as_ref().map_or(&[WEIGHTS, INDEX][..], std::slice::from_ref) {
        if files.has(name)? {
            return Ok((*name).into());
        }
    }
    Err(match explain_absence(files)? {
        Some(cause) => unsupported!("{cause}"),
        None => invalid!(
            "there is no {}",
            chosen.unwrap_or("model.safetensors, nor an index of shards")
        ),
    })
}

/// What `files` hold in the place of a model that can be read, and what to do about it.
pub fn explain_absence(files: &dyn Files) -> std::result::Result<Option<String>, Error> {
    const PICKLE: &str = "a pickle, which cannot be read without running its code";
    if files.has(ADAPTER_CONFIG)? {
        return Ok(Some(super::config::ADAPTER.into()));
    }
    for (name, what) in [
        ("pytorch_model.bin", PICKLE),
        ("pytorch_model.bin.index.json", PICKLE),
        ("tf_model.h5", "Keras's format"),
        ("flax_model.msgpack", "Flax's format"),
    ] {
        if files.has(name)? {
            return Ok(Some(format!(
                "its weights are in {name}, {what}; save_pretrained writes them as safetensors"
            )));
        }
    }
    Ok(None)
}

/// The whole of a JSON file, without any byte-order mark.
pub(super) fn read<'f>(files: &'f dyn Files, name: &str, memory: &Memory) -> Result<Cow<'f, [u8]>> {
    let expect_small = |len: u64| {
        let message = format!("{name} has {len} bytes; the limit is {LARGEST_JSON}");
        (len <= LARGEST_JSON)
            .then_some(())
            .ok_or(ImportError::new(ErrorKind::LimitExceeded, message))
    };
    let without_mark = |bytes: &'_ [u8]| bytes.strip_prefix("\u{feff}".as_bytes()).map_or(0, |_| 3);
    Ok(match files.get(name)? {
        Contents::Bytes(bytes) => {
            expect_small(bytes.len() as u64)?;
            bytes[without_mark(bytes)..].into()
        }
        Contents::Path(path) => {
            expect_small(path.metadata().map_err(unreadable(&path))?.len())?;
            let bytes = file::read(&path, memory)?;
            bytes[without_mark(&bytes)..].to_vec().into()
        }
    })
}
