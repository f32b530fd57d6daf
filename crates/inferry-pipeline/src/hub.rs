//! Models on the Hugging Face Hub, through the cache that its other clients share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fmt, fs, io, iter};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};

use crate::source::Store;
use crate::{Error, Result, Source};

/// How far the download of one file has come.
#[derive(Clone, Copy, Debug)]
pub struct Download<'a> {
    /// The file's path in its repository.
    pub file: &'a str,
    /// The bytes received.
    pub done: u64,
    /// The file's size in bytes.
    pub total: u64,
}

type Observer = Arc<dyn Fn(Download<'_>) + Send + Sync>;

/// A client of the Hugging Face Hub. A file that is cached is used without a request.
///
/// It honours `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
#[derive(Clone)]
pub struct Hub {
    client: HFClientSync,
    cache: PathBuf,
    offline: bool,
    observer: Observer,
}

impl Hub {
    /// A client set up from the environment.
    pub fn new() -> Result<Hub> {
        let client = HFClientSync::new()
            .map_err(|error| Error::Io(format!("cannot set up the hub's client: {error}")))?;
        let offline = env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
        let cache = hf_hub::resolve_cache_dir();
        Ok(Hub { client, cache, offline, observer: Arc::new(|_| ()) })
    }

    /// Calls `observer` as downloads advance.
    pub fn on_download(self, observer: impl Fn(Download<'_>) + Send + Sync + 'static) -> Hub {
        Hub { observer: Arc::new(observer), ..self }
    }

    /// The repository `owner/name`. Nothing is downloaded until a pipeline loads it.
    pub fn model(&self, id: &str) -> Result<Source> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match id.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(self.repository(id)),
            _ => Err(Error::BadInput(format!("{id:?} is not a hub id of the form owner/name"))),
        }
    }

    /// all-MiniLM-L6-v2, a small English embedding model.
    ///
    /// Its ONNX conversion states no pooling or token limit, so those come from the original.
    pub fn default_embedder(&self) -> Source {
        self.repository("Xenova/all-MiniLM-L6-v2")
            .with_settings_of(self.repository("sentence-transformers/all-MiniLM-L6-v2"))
    }

    fn repository(&self, id: &str) -> Source {
        Store::Hub(Repository { hub: self.clone(), id: id.into(), absent: Arc::default() }).into()
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("offline", &self.offline).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    hub: Hub,
    pub(crate) id: String,
    /// Files that the repository lacks, until the cache has a record of that.
    absent: Arc<Mutex<Vec<String>>>,
}

impl Repository {
    /// The cached copy of `file`, downloaded if need be; `None` if the repository has no such file.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let repository = self.hub.client.model(owner, name);
        let request = || repository.download_file().filename(file);
        let found = match request().local_files_only(true).send() {
            Err(HFError::LocalEntryNotFound { .. }) if !self.hub.offline => {
                let observer = self.hub.observer.clone();
                let fetched = request().progress(Reporter { file: file.into(), observer }).send();
                let mut absent = self.absent.lock().unwrap_or_else(PoisonError::into_inner);
                if matches!(fetched, Err(HFError::EntryNotFound { .. })) {
                    absent.push(file.into());
                }
                let cache = self.hub.cache.join(format!("models--{owner}--{name}"));
                absent.retain(|file| record_absence(&cache, file).is_err());
                fetched
            }
            cached => cached,
        };
        let why = match found {
            Ok(path) => return Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => return Ok(None),
            Err(HFError::LocalEntryNotFound { .. }) if self.hub.offline => {
                "it is not cached, and HF_HUB_OFFLINE is set".into()
            }
            Err(error) => with_root_cause(&error),
        };
        Err(Error::Io(format!("cannot download {file} of {}: {why}", self.id)))
    }
}

/// The client records a missing file only if the refusal names a commit, which a mirror's may not.
/// Without the record, every load would ask again. Fails until a download has named the commit.
fn record_absence(cache: &Path, file: &str) -> io::Result<()> {
    let commit = fs::read_to_string(cache.join("refs/main"))?;
    if !commit.trim().bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let marker = cache.join(".no_exist").join(commit.trim()).join(file);
    marker.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(marker, "")
}

fn with_root_cause(error: &dyn std::error::Error) -> String {
    match iter::successors(error.source(), |cause| cause.source()).last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    }
}

struct Reporter {
    file: String,
    observer: Observer,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let report = |done, total| (self.observer)(Download { file: &self.file, done, total });
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| report(file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => report(*bytes_completed, *total_bytes),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_is_recorded_once_the_commit_is_known() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let cache = folder.path();
        assert!(record_absence(cache, "onnx/model.onnx").is_err());
        fs::create_dir(cache.join("refs"))?;
        fs::write(cache.join("refs/main"), "abc123")?;
        record_absence(cache, "onnx/model.onnx")?;
        assert!(cache.join(".no_exist/abc123/onnx/model.onnx").is_file());
        Ok(())
    }
}
