//! The histogram of how long requests take, for OpenTelemetry.

use opentelemetry::{KeyValue, global, metrics::Histogram};

use super::runtime::Instant;

/// In seconds, as the conventions advise.
const BUCKETS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

pub(crate) struct Durations(Histogram<f64>);

impl Durations {
    /// Uses the meter provider that is the global one now.
    pub(crate) fn new() -> Self {
        let meter = global::meter("keel");
        let histogram = meter.f64_histogram("mcp.server.operation.duration").with_unit("s");
        let histogram = histogram.with_description("From the arrival of a request to its reply");
        Self(histogram.with_boundaries(BUCKETS.into()).build())
    }

    /// Starts to time a request. Labels with no value are left out.
    pub(crate) fn start<const N: usize>(&self, labels: [(&'static str, Option<&str>); N]) -> Timer {
        let labels = labels.into_iter().filter_map(|(k, v)| Some(KeyValue::new(k, v?.to_owned())));
        Timer { histogram: self.0.clone(), began: Instant::now(), labels: labels.collect() }
    }
}

pub(crate) struct Timer {
    histogram: Histogram<f64>,
    began: Instant,
    labels: Vec<KeyValue>,
}

impl Timer {
    /// Records the time, with further labels that say how the request ended.
    pub(crate) fn stop<const N: usize>(mut self, labels: [(&'static str, Option<String>); N]) {
        self.labels.extend(labels.into_iter().filter_map(|(k, v)| Some(KeyValue::new(k, v?))));
        self.histogram.record(self.began.elapsed().as_secs_f64(), &self.labels);
    }
}
