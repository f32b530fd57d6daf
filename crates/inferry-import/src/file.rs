//! Opens and reads files.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use inferry_proto::Bytes;
use inferry_tensor::Memory;

use crate::{ImportError, Result};

/// Opening a named pipe would wait for ever, so the kind of file is checked first.
pub(crate) fn open_regular(path: &Path) -> Result<File> {
    let opened = path.metadata().and_then(|metadata| {
        if metadata.is_file() {
            File::open(path)
        } else {
            Err(io::Error::other("not a regular file"))
        }
    });
    opened.map_err(unreadable(path))
}

/// A whole file, if it fits in `memory`.
pub(crate) fn read(path: &Path, memory: &Memory) -> Result<Bytes> {
    let mut file = open_regular(path)?;
    let version = Version::of_file(&file, path)?;
    memory.check(usize::try_from(version.len).unwrap_or(usize::MAX), 1)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable(path))?;
    version.expect(Version::of_file(&file, path)?, path)?;
    Ok(bytes.into())
}

/// What tells a file from itself after a write, and from another that has taken its name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Version {
    pub(crate) len: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    inode: u64,
}

impl Version {
    pub(crate) fn of_file(file: &File, path: &Path) -> Result<Version> {
        file.metadata().map(Version::new).map_err(unreadable(path))
    }

    #[cfg(any(feature = "checkpoint", feature = "onnx", feature = "tensorflow"))]
    pub(crate) fn of_path(path: &Path) -> Result<Version> {
        path.metadata().map(Version::new).map_err(unreadable(path))
    }

    fn new(metadata: Metadata) -> Version {
        Version {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&metadata),
        }
    }

    /// Fails unless the file at `path`, which is `now`, is still this version.
    pub(crate) fn expect(self, now: Version, path: &Path) -> Result<()> {
        let changed = || io::Error::other("it changed while it was being read; try again");
        if self == now { Ok(()) } else { Err(unreadable(path)(changed())) }
    }
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> ImportError {
    move |error| ImportError::io(format!("cannot read {}: {error}", path.display()), error)
}
