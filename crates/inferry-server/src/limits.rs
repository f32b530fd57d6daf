//! How much a server takes on.

use std::time::Duration;

/// How much a server takes on. A request beyond a limit is refused at once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The bytes of a request, both as sent and decompressed; 64 MiB by default. All requests and
    /// answers together may hold four times as much, and at least 256 MiB, within the models' memory limit.
    pub max_body: usize,
    /// The requests that one model has accepted and not yet answered; 256 by default.
    pub max_queue: usize,
    /// The texts, rows or generations that are merged into one run; 32 by default. With 1, nothing is merged.
    pub max_batch: usize,
    /// From a request's headers to its answer's last byte; 30 seconds by default. A streamed
    /// generation has this long for each token.
    pub timeout: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            max_body: 64 << 20,
            max_queue: 256,
            max_batch: 32,
            timeout: Duration::from_secs(30),
        }
    }
}

impl Limits {
    pub(crate) fn max_bodies(&self) -> usize {
        self.max_body.max(Limits::default().max_body).saturating_mul(4)
    }
}
