//! Files that take their places together, once all are whole.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

use super::{Destination, cannot_write};

/// `EMFILE`, which has no `ErrorKind`.
const TOO_MANY_OPEN_FILES: i32 = 24;

type Unfinished = MutexGuard<'static, Vec<(AtomicWriteFile, PathBuf)>>;

/// The files that are not in their places yet, and their names. On most of Linux's file systems
/// they are in no folder until then; elsewhere a signal must be able to remove them.
fn unfinished() -> Unfinished {
    static FILES: Mutex<Vec<(AtomicWriteFile, PathBuf)>> = Mutex::new(Vec::new());
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the unfinished files. No other is started or put in place while the result is held.
pub(super) fn abandon() -> Unfinished {
    let mut files = unfinished();
    files.clear();
    files
}

/// The files of one command. Those that it has not committed are removed when it is dropped.
#[derive(Default)]
pub(crate) struct Staging(());

impl Staging {
    /// Lets `write` fill the file. A pipe or a device gets the bytes as they come.
    pub(crate) fn write(
        &mut self,
        destination: &Destination,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let Destination { name, file: path } = destination;
        let file = match path {
            Some(path) => match stage(path, name) {
                // With more outputs than descriptors, the files appear a group at a time.
                Err(error) if error.raw_os_error() == Some(TOO_MANY_OPEN_FILES) => {
                    self.commit()?;
                    stage(path, name)
                }
                staged => staged,
            },
            None => OpenOptions::new().append(true).open(name),
        };
        let file = file.with_context(|| cannot_write(name))?;
        let mut buffered = BufWriter::new(Named { file: &file, name });
        write(&mut buffered)?;
        buffered.flush()?;
        if path.is_some() {
            // A full disk may show only now, and must before any file is replaced.
            file.sync_all().with_context(|| cannot_write(name))?;
        }
        Ok(())
    }

    /// Puts the files in their places, with the permissions of those that they replace.
    pub(crate) fn commit(&mut self) -> Result<()> {
        let mut files = unfinished();
        files.drain(..).try_for_each(|(file, name)| file.commit().context(cannot_write(&name)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        drop(abandon());
    }
}

fn stage(path: &Path, name: &Path) -> io::Result<File> {
    let mut files = unfinished();
    let staged = AtomicWriteFile::open(path)?;
    let file = staged.as_file().try_clone()?;
    files.push((staged, name.into()));
    Ok(file)
}

/// A file whose errors say which it is.
struct Named<'a> {
    file: &'a File,
    name: &'a Path,
}

impl Write for Named<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", cannot_write(self.name)))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
