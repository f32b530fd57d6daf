//! Opens and reads files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use inferry_ir::ErrorKind;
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
    let size = file.metadata().map_err(unreadable(path))?.len();
    memory.check(usize::try_from(size).unwrap_or(usize::MAX), 1)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable(path))?;
    Ok(bytes.into())
}

pub(crate) fn unreadable(path: &Path) -> impl Fn(io::Error) -> ImportError {
    move |error| ImportError::new(ErrorKind::Io, format!("cannot read {}: {error}", path.display()))
}
