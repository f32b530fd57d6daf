//! Models on the Hugging Face Hub, through the cache that its other clients share.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, iter};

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
        Ok(Hub { client, offline, observer: Arc::new(|_| ()) })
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
        Store::Hub(Repository { hub: self.clone(), id: id.into() }).into()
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
                request().progress(Reporter { file: file.into(), observer }).send()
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
