//! What Prometheus scrapes. Labels are only ever the server's own words and its models' names.

use std::time::Duration;

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};

pub(crate) struct Metrics {
    registry: Registry,
    latency: HistogramVec,
    batch_size: HistogramVec,
    queue_depth: IntGaugeVec,
}

impl Metrics {
    pub(crate) fn new() -> Metrics {
        Metrics::register().expect("the names and buckets are valid and distinct")
    }

    fn register() -> prometheus::Result<Metrics> {
        let histogram = |name, help, start, count, labels| {
            let buckets = exponential_buckets(start, 2.0, count)?;
            HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels)
        };
        let latency = histogram(
            "inferry_request_duration_seconds",
            "From a request's headers to its answer or refusal.",
            0.00025,
            18,
            &["model", "endpoint", "outcome"][..],
        )?;
        let batch_size =
            histogram("inferry_batch_size", "The texts or rows in a run.", 1.0, 9, &["model"])?;
        let depth = Opts::new("inferry_queue_depth", "Requests accepted and not yet answered.");
        let queue_depth = IntGaugeVec::new(depth, &["model"])?;
        let registry = Registry::new();
        registry.register(Box::new(latency.clone()))?;
        registry.register(Box::new(batch_size.clone()))?;
        registry.register(Box::new(queue_depth.clone()))?;
        Ok(Metrics { registry, latency, batch_size, queue_depth })
    }

    pub(crate) fn record(&self, model: &str, endpoint: &str, outcome: &str, took: Duration) {
        self.latency.with_label_values(&[model, endpoint, outcome]).observe(took.as_secs_f64());
    }

    pub(crate) fn batch_size(&self, model: &str) -> Histogram {
        self.batch_size.with_label_values(&[model])
    }

    pub(crate) fn queue_depth(&self, model: &str) -> IntGauge {
        self.queue_depth.with_label_values(&[model])
    }

    pub(crate) fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
