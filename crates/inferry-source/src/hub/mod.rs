//! Models on the Hugging Face Hub, through the cache that its other clients share.

mod cache;
mod client;
mod download;
mod environment;
mod listing;
mod repository;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

pub(crate) use repository::Repository;

use self::client::Client;
use self::environment::Environment;
use crate::store::Store;
use crate::{Result, Source, error};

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

/// A client of the Hugging Face Hub. A model that has loaded once loads again without a request.
///
/// All the files of a model come from one commit, and none is kept unless it has the length and
/// the hash that the Hub lists for it.
///
/// ```no_run
/// use inferry_source::Hub;
///
/// let source = Hub::new()?.model("Xenova/ms-marco-MiniLM-L-6-v2")?;
/// let path = source.with_graph("onnx/model_quantized.onnx").graph_file()?;
/// # Ok::<(), inferry_ir::Error>(())
/// ```
#[derive(Clone)]
pub struct Hub {
    client: Client,
    cache: PathBuf,
    offline: bool,
    symlinks: bool,
    on_download: Arc<dyn Fn(Download<'_>) + Send + Sync>,
}

impl Hub {
    /// A client set up as huggingface_hub would be: from `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`,
    /// `HF_TOKEN` or the saved token, `HF_HUB_OFFLINE` and `HF_HUB_DOWNLOAD_TIMEOUT`, among others.
    pub fn new() -> Result<Hub> {
        let environment = Environment::read(|name| env::var(name).ok(), env::home_dir())?;
        Ok(Hub {
            client: Client::new(&environment),
            cache: environment.cache,
            offline: environment.offline,
            symlinks: environment.symlinks,
            on_download: Arc::new(|_| ()),
        })
    }

    /// Another Hub or a mirror, and the token to give it. The environment's token is not sent there.
    pub fn with_endpoint(mut self, url: &str, token: Option<&str>) -> Hub {
        self.client.endpoint = url.trim_end_matches('/').into();
        self.client.token = token.map(Into::into);
        self
    }

    /// The folder of the cache, in place of the environment's.
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Hub {
        Hub { cache: folder.into(), ..self }
    }

    /// Whether to use nothing but the cache.
    pub fn with_offline(self, offline: bool) -> Hub {
        Hub { offline, ..self }
    }

    /// How long the Hub may be silent before a request is tried again; 10 seconds by default.
    pub fn with_timeout(mut self, timeout: Duration) -> Hub {
        (self.client.api_timeout, self.client.download_timeout) = (timeout, timeout);
        self
    }

    /// Calls `observer` as downloads advance.
    pub fn on_download(self, observer: impl Fn(Download<'_>) + Send + Sync + 'static) -> Hub {
        Hub { on_download: Arc::new(observer), ..self }
    }

    /// Calls `observer` before each wait that the Hub asks for, which can last minutes.
    pub fn on_rate_limit(mut self, observer: impl Fn(Duration) + Send + Sync + 'static) -> Hub {
        self.client.on_rate_limit = Arc::new(observer);
        self
    }

    /// The repository `owner/name`. Nothing is downloaded until a pipeline loads it.
    pub fn model(&self, id: &str) -> Result<Source> {
        // The cache joins owner and name with two hyphens, so two ids with them could share a folder.
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && !part.contains("--")
        };
        match id.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(self.repository(id)),
            _ => Err(error::bad_input(format!("{id:?} is not a hub id of the form owner/name"))),
        }
    }

    /// all-MiniLM-L6-v2, a small English embedding model.
    pub fn default_embedder(&self) -> Source {
        self.repository("sentence-transformers/all-MiniLM-L6-v2")
    }

    fn repository(&self, id: &str) -> Source {
        Store::Hub(Repository::new(self.clone(), id).into()).into()
    }
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("offline", &self.offline).finish_non_exhaustive()
    }
}
