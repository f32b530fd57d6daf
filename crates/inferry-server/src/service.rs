//! What all requests share.

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::catalog::Catalog;
use crate::metrics::Metrics;
use crate::{Deployment, Error, Limits};

pub(crate) struct Service {
    pub(crate) catalog: Catalog,
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    /// A permit for each KiB that requests' bodies may hold.
    pub(crate) buffers: Arc<Semaphore>,
    pub(crate) stopping: watch::Sender<bool>,
}

impl Service {
    pub(crate) fn load(deployments: &[Deployment], limits: Limits) -> Result<Service, Error> {
        let metrics = Metrics::new();
        Ok(Service {
            catalog: Catalog::load(deployments, limits, &metrics)?,
            buffers: Arc::new(Semaphore::new(limits.max_bodies() / 1024)),
            stopping: watch::Sender::new(false),
            limits,
            metrics,
        })
    }

    pub(crate) fn is_ready(&self) -> bool {
        !*self.stopping.borrow()
    }

    /// Completes once the server has been told to stop.
    pub(crate) async fn stopped(&self) {
        self.stopping.subscribe().wait_for(|stopping| *stopping).await.ok();
    }
}
