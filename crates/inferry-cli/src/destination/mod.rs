//! The files that commands write. Each appears whole or not at all, and replaces neither an input
//! nor a file of another kind.

#[cfg(unix)]
mod signals;
mod staging;

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;

pub(crate) use self::staging::Staging;

/// Linux's own limit.
const MOST_LINKS: usize = 40;

/// Makes Ctrl-C and its like remove unfinished files. Call it before any thread is started.
pub(crate) fn clean_up_on_signals() -> Result<()> {
    #[cfg(unix)]
    signals::before_ending(staging::abandon)?;
    Ok(())
}

/// A place to write to.
pub(crate) struct Destination {
    /// As the user gave it.
    name: PathBuf,
    /// The file to create or replace, past any links. A pipe, a device or a descriptor has none.
    file: Option<PathBuf>,
}

impl Destination {
    pub(crate) fn new(name: &Path) -> Result<Destination> {
        let file = follow_links(name).with_context(|| cannot_write(name))?;
        Ok(Destination { name: name.into(), file })
    }

    /// Whether a regular file is there already.
    pub(crate) fn is_taken(&self) -> bool {
        self.name.is_file()
    }

    /// Fails if this is one of `inputs`, under any name.
    pub(crate) fn spare(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let Some(own) = handle(&self.name) else { return Ok(()) };
        for input in inputs {
            ensure!(
                handle(input.as_ref()).as_ref() != Some(&own),
                "{}: it would replace the input {}; write somewhere else",
                cannot_write(&self.name),
                input.as_ref().display()
            );
        }
        Ok(())
    }

    /// Fails if this is the file that standard input reads.
    pub(crate) fn spare_standard_input(&self) -> Result<()> {
        ensure!(
            handle(&self.name).is_none_or(|own| Handle::stdin().ok() != Some(own)),
            "{}: it would replace the file on standard input; write somewhere else",
            cannot_write(&self.name)
        );
        Ok(())
    }

    /// Fails if a file is there that is not empty and that `is_kind` does not recognise.
    pub(crate) fn replace_only(
        &self,
        kind: &str,
        is_kind: impl FnOnce(&Path) -> Result<bool>,
    ) -> Result<()> {
        let failed = || cannot_write(&self.name);
        let Some(file) = self.file.as_ref().filter(|file| file.is_file()) else { return Ok(()) };
        let old = file.metadata().with_context(failed)?;
        ensure!(!old.permissions().readonly(), "{}: it is read-only", failed());
        ensure!(
            old.len() == 0 || is_kind(file).with_context(failed)?,
            "{}: it would replace a file that is not {kind}; delete that first, or write somewhere else",
            failed()
        );
        Ok(())
    }

    /// Lets `write` fill the file, which appears only if that succeeds.
    pub(crate) fn write(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut staging = Staging::default();
        staging.write(self, write)?;
        staging.commit()
    }

    /// A folder with room for as much as will be written here.
    pub(crate) fn scratch_folder(&self) -> PathBuf {
        self.file.as_ref().map_or_else(std::env::temp_dir, |file| file.with_file_name("."))
    }
}

/// Whether standard output is sent to the regular file at `path`.
pub(crate) fn is_standard_output(path: &Path) -> bool {
    handle(path).is_some_and(|file| Handle::stdout().ok() == Some(file))
}

/// Whether the file at `path` starts with `magic`.
pub(crate) fn starts_with(path: &Path, magic: &[u8]) -> Result<bool> {
    let mut start = Vec::new();
    fs::File::open(path)?.take(magic.len() as u64).read_to_end(&mut start)?;
    Ok(start == magic)
}

/// Only a regular file is opened, because opening a pipe would wait for its other end.
fn handle(path: &Path) -> Option<Handle> {
    path.is_file().then(|| Handle::from_path(path).ok()).flatten()
}

/// The regular file that `name` leads to, which need not exist yet.
fn follow_links(name: &Path) -> Result<Option<PathBuf>> {
    let mut path = name.to_owned();
    for _ in 0..MOST_LINKS {
        ensure!(!path.is_dir(), "it is a folder");
        // /dev/stdout leads here. Whoever opened the descriptor expects the data in that very file.
        let folder = path.with_file_name(".").canonicalize()?;
        if folder.starts_with("/proc") || folder.starts_with("/dev/fd") {
            return Ok(None);
        }
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => path = folder.join(fs::read_link(&path)?),
            Ok(found) if !found.is_file() => return Ok(None),
            _ => return Ok(Some(path)),
        }
    }
    bail!("its links form a loop")
}

fn cannot_write(name: &Path) -> String {
    format!("cannot write {}", name.display())
}
