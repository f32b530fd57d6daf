//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

/// Whether writing to `output` would destroy the file `input`, perhaps through a link.
pub(crate) fn would_replace(output: &Path, input: &Path) -> bool {
    input.is_file()
        && input.canonicalize().is_ok_and(|a| output.canonicalize().is_ok_and(|b| a == b))
}

/// Lets `write` fill a file beside `path`, which takes its place and its permissions if that succeeds.
pub(crate) fn write<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failed = || format!("cannot write {}", path.display());
    let fill = |file: &mut dyn Write| {
        let mut file = BufWriter::new(file);
        let result = write(&mut file)?;
        file.flush().with_context(failed)?;
        Ok(result)
    };
    // A device, a pipe or a link must be written to, not replaced.
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        return fill(&mut File::create(path).with_context(failed)?);
    }
    let mut file = AtomicWriteFile::open(path).with_context(failed)?;
    let result = fill(&mut file)?;
    file.commit().with_context(failed)?;
    Ok(result)
}
