//! One model's counts, for Triton's statistics and for Prometheus.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use prometheus::Histogram;

use crate::catalog::VERSION;
use crate::inference::{InferStatistics, ModelStatistics, StatisticDuration};

pub(crate) struct Statistics {
    batch_sizes: Histogram,
    requests: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    success: StatisticDuration,
    fail: StatisticDuration,
    last: Duration,
}

pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Statistics {
    pub(crate) fn new(batch_sizes: Histogram) -> Statistics {
        Statistics { batch_sizes, requests: Mutex::default() }
    }

    /// Counts a run of so many texts, rows or generations.
    pub(crate) fn record_run(&self, size: usize) {
        self.batch_sizes.observe(size as f64);
    }

    pub(crate) fn record(&self, is_answered: bool, time: Duration) {
        let mut requests = self.requests();
        requests.last = unix_time();
        let total = if is_answered { &mut requests.success } else { &mut requests.fail };
        (total.count, total.ns) =
            (total.count + 1, total.ns.saturating_add(time.as_nanos() as u64));
    }

    pub(crate) fn report(&self, name: &str) -> ModelStatistics {
        let Requests { success, fail, last } = *self.requests();
        ModelStatistics {
            name: name.into(),
            version: VERSION.into(),
            last_inference: last.as_millis() as u64,
            inference_count: success.count,
            execution_count: self.batch_sizes.get_sample_count(),
            inference_stats: Some(InferStatistics { success: Some(success), fail: Some(fail) }),
        }
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
