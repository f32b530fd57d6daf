//! A model's files, in a folder, in memory or on the Hub. It knows nothing of what they hold.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use serde::de::DeserializeOwned;

use crate::{Error, Result, error};

/// Files that are named by relative paths.
#[derive(Clone)]
#[non_exhaustive]
pub enum Store {
    /// In this folder.
    Folder(PathBuf),
    /// In memory.
    Bytes(Arc<BTreeMap<String, Cow<'static, [u8]>>>),
    /// In a repository, from which each is downloaded when it is first read.
    #[cfg(feature = "hub")]
    Hub(Arc<crate::hub::Repository>),
}

impl Store {
    /// Whether there is a file `name`. It is not downloaded.
    pub fn has(&self, name: &str) -> Result<bool> {
        match self {
            Store::Bytes(_) => Ok(self.bytes(name)?.is_some()),
            Store::Folder(_) => Ok(self.find(name)?.is_some()),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => match repository.lists(&self.confine(name)?)? {
                Some(is_listed) => Ok(is_listed),
                None => Ok(self.find(name)?.is_some()),
            },
        }
    }

    /// [`has`](Self::has) for a file that other clients may never have asked for. Where only their
    /// cache can answer, what it lacks counts as absent.
    pub fn shows(&self, name: &str) -> Result<bool> {
        #[cfg(feature = "hub")]
        if let Store::Hub(repository) = self {
            return Ok(repository.lists(&self.confine(name)?)? == Some(true));
        }
        self.has(name)
    }

    /// The contents of a file, if there is such a file.
    pub fn bytes(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>> {
        if let Store::Bytes(files) = self {
            return Ok(files.get(&self.confine(name)?).map(|bytes| Cow::Borrowed(&**bytes)));
        }
        let read = |path: PathBuf| {
            fs::read(&path).map(Cow::Owned).map_err(|error| unreadable(&path, error))
        };
        self.find(name)?.map(read).transpose()
    }

    /// The local path of the file `name`, if there is such a file.
    pub(crate) fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let name = self.confine(name)?;
        match self {
            Store::Bytes(_) => {
                Err(error::bad_input(format!("{name} is in memory, and has no path")))
            }
            Store::Folder(folder) if !folder.is_dir() => {
                Err(error::io(format!("{self} is not a folder")))
            }
            Store::Folder(folder) => {
                let path = folder.join(name);
                match path.metadata() {
                    // A settings file that is a broken link must not pass for one that is absent.
                    Err(error) if path.is_symlink() => Err(unreadable(&path, error)),
                    found => Ok(found.is_ok_and(|found| found.is_file()).then_some(path)),
                }
            }
            #[cfg(feature = "hub")]
            Store::Hub(repository) => repository.fetch(&name),
        }
    }

    /// The plain spelling of a name that a model's files give, if it is one that they may give.
    fn confine(&self, name: &str) -> Result<String> {
        let part = |part| match part {
            Component::Normal(part) if !part.as_encoded_bytes().starts_with(b".") => {
                Ok(part.to_string_lossy())
            }
            Component::Normal(_) => Err(error::invalid(format!("{self}: {name:?} is hidden"))),
            _ => Err(error::invalid(format!("{self}: {name:?} is outside the model's folder"))),
        };
        let parts = Path::new(name).components().filter(|part| *part != Component::CurDir);
        Ok(parts.map(part).collect::<Result<Vec<_>>>()?.join("/"))
    }

    /// Whether a file is on this machine only once it has been found.
    pub(crate) fn is_remote(&self) -> bool {
        !matches!(self, Store::Folder(_) | Store::Bytes(_))
    }

    /// [`bytes`](Self::bytes) as UTF-8, without any byte-order mark.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(name)? else { return Ok(None) };
        let text = str::from_utf8(&bytes).map_err(|why| self.malformed(name, why))?;
        Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
    }

    /// [`bytes`](Self::bytes) as JSON.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.text(name)?.map(|text| serde_json::from_str(&text));
        parsed.transpose().map_err(|error| self.malformed(name, error))
    }

    /// [`json`](Self::json) for a file that few models have, if the store [`shows`](Self::shows) it.
    pub fn rare_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        if self.shows(name)? { self.json(name) } else { Ok(None) }
    }

    /// The error for a file that is needed and absent.
    pub fn missing(&self, name: &str) -> Error {
        error::invalid(format!("{self} has no {name}"))
    }

    /// The error for a file that cannot be understood.
    pub fn malformed(&self, name: &str, why: impl fmt::Display) -> Error {
        error::invalid(format!("{name} in {self}: {why}"))
    }

    /// The error for a file that asks for what cannot be done.
    pub fn unsupported(&self, name: &str, what: impl fmt::Display) -> Error {
        error::unsupported(format!("{name} in {self}: {what}"))
    }
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::from(error).within(format_args!("cannot read {}", path.display()))
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Store::Folder(folder) => folder.display().fmt(f),
            Store::Bytes(_) => f.write_str("the model in memory"),
            #[cfg(feature = "hub")]
            Store::Hub(repository) => repository.fmt(f),
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}
