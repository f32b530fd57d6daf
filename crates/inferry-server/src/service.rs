//! What all requests share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::Router;
use axum::http::HeaderMap;
use inferry::Memory;
use tokio::sync::{Semaphore, watch};

use crate::api_key::ApiKey;
use crate::buffers::Buffers;
use crate::catalog::Catalog;
use crate::metrics::Metrics;
use crate::{Deployment, Error, GrpcService, Limits, http, refusal};

/// How many large bodies are decompressed, parsed or printed at once.
const BLOCKING_TASKS: usize = 4;

/// Loaded models with their queues and limits, ready to answer on any tokio runtime that has timers.
///
/// ```
/// use std::sync::Arc;
/// use inferry_server::{Deployment, Limits, Service};
///
/// let affine = Deployment::new("affine", "../inferry-model/tests/models/affine.onnx");
/// let service = Arc::new(Service::load(&[affine], Limits::default())?.with_api_key("sesame")?);
/// let app: axum::Router = axum::Router::new().nest("/models", service.router());
/// # Ok::<(), inferry_server::Error>(())
/// ```
pub struct Service {
    pub(crate) catalog: Catalog,
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    pub(crate) buffers: Buffers,
    /// Holds the tensors of requests and answers. `buffers` limits them, so they leave the models'
    /// memory to the runs.
    pub(crate) wire_memory: Memory,
    pub(crate) blocking: Arc<Semaphore>,
    pub(crate) stopping: watch::Sender<bool>,
    api_key: Option<ApiKey>,
    /// How many requests have entered a queue, and how many have left one.
    entered: AtomicU64,
    left: AtomicU64,
}

impl Service {
    /// Loads every model. No file is read later.
    pub fn load(deployments: &[Deployment], limits: Limits) -> Result<Service, Error> {
        let metrics = Metrics::new();
        let catalog = Catalog::load(deployments, limits, &metrics)?;
        let memory = catalog.iter().map(|model| model.memory_limit).max().unwrap_or(usize::MAX);
        Ok(Service {
            catalog,
            buffers: Buffers::new(limits.max_bodies(), memory),
            wire_memory: Memory::with_pool_cap(usize::MAX, 0),
            blocking: Arc::new(Semaphore::new(BLOCKING_TASKS)),
            stopping: watch::Sender::new(false),
            api_key: None,
            entered: 0.into(),
            left: 0.into(),
            limits,
            metrics,
        })
    }

    /// Makes every route but those of health ask for `Authorization: Bearer KEY`.
    pub fn with_api_key(self, key: impl Into<String>) -> Result<Service, Error> {
        Ok(Service { api_key: Some(ApiKey::new(key.into())?), ..self })
    }

    /// All the HTTP routes. Limits on connections are for whoever listens.
    pub fn router(self: &Arc<Self>) -> Router {
        http::router(self.clone())
    }

    /// The Open Inference Protocol's gRPC service, for tonic's `add_service`.
    pub fn grpc(self: &Arc<Self>) -> GrpcService {
        GrpcService::new(self.clone())
    }

    pub(crate) fn authorize(&self, headers: &HeaderMap) -> refusal::Result<()> {
        self.api_key.as_ref().map_or(Ok(()), |key| key.check(headers))
    }

    pub(crate) fn is_ready(&self) -> bool {
        !*self.stopping.borrow()
    }

    /// Completes once the server has been told to stop.
    pub(crate) async fn stopped(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.ok();
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let models = Vec::from_iter(self.catalog.iter().map(|model| &model.name));
        f.debug_struct("Service").field("models", &models).finish_non_exhaustive()
    }
}

/// A request's stay in a queue. If it runs out of memory, this tells whether it may fit at a quieter time.
pub(crate) struct Visit {
    service: Arc<Service>,
    number: u64,
    found_empty: bool,
}

impl Visit {
    pub(crate) fn begin(service: &Arc<Service>) -> Visit {
        let number = service.entered.fetch_add(1, SeqCst);
        Visit { service: service.clone(), number, found_empty: service.left.load(SeqCst) == number }
    }

    pub(crate) fn was_alone(&self) -> bool {
        self.found_empty && self.service.entered.load(SeqCst) == self.number + 1
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.service.left.fetch_add(1, SeqCst);
    }
}
