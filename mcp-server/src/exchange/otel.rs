//! What needs OpenTelemetry itself: the caller's trace, and metrics.

use std::{collections::HashMap, time::Instant};

use opentelemetry::{
    Context, KeyValue, global, metrics::Histogram, propagation::TextMapPropagator,
    trace::TraceContextExt,
};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use serde::Deserialize;
use serde_json::Value;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Failure;

/// The most baggage that the W3C asks anyone to pass on. The other fields are far shorter.
const MAX_FIELD_BYTES: usize = 8192;

/// In seconds, as the conventions advise.
const BUCKETS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

/// Makes the span that `_meta` names the parent, and links to the transport's own. The baggage in
/// `_meta` joins the span's context, with or without such a parent.
pub(super) fn continue_trace(span: &Span, meta: Option<&str>) {
    #[derive(Deserialize)]
    struct Carried {
        traceparent: Option<Value>,
        tracestate: Option<Value>,
        baggage: Option<Value>,
    }
    let meta = meta.filter(|_| !span.is_disabled());
    let Some(Ok(carried)) = meta.map(serde_json::from_str::<Carried>) else { return };
    let fields = [
        ("traceparent", carried.traceparent),
        ("tracestate", carried.tracestate),
        ("baggage", carried.baggage),
    ];
    let text = |(name, value): (&str, Option<Value>)| {
        let value = value?.as_str().filter(|text| text.len() <= MAX_FIELD_BYTES)?.to_owned();
        Some((name.to_owned(), value))
    };
    let fields: HashMap<String, String> = fields.into_iter().filter_map(text).collect();
    if fields.is_empty() {
        return;
    }
    let ambient = Span::current().context();
    let remote = TraceContextPropagator::new().extract_with_context(&Context::new(), &fields);
    let is_remote = remote.has_active_span();
    let parent = if is_remote { &remote } else { &ambient };
    let parent = BaggagePropagator::new().extract_with_context(parent, &fields);
    // It fails only if no OpenTelemetry layer is installed.
    if span.set_parent(parent).is_ok() && is_remote {
        span.add_link(ambient.span().span_context().clone());
    }
}

/// Makes the current span the parent, for OpenTelemetry alone.
pub(super) fn continue_current_trace(span: &Span) {
    _ = span.set_parent(Span::current().context());
}

pub(crate) struct Durations(Histogram<f64>);

impl Durations {
    /// Takes the global meter provider of this moment.
    pub(crate) fn new() -> Self {
        let meter = global::meter("keel");
        let histogram = meter.f64_histogram("mcp.server.operation.duration").with_unit("s");
        let histogram = histogram.with_description("From the arrival of a request to its reply");
        Self(histogram.with_boundaries(BUCKETS.into()).build())
    }

    pub(super) fn start<const N: usize>(&self, labels: [(&'static str, Option<&str>); N]) -> Timer {
        let labels = labels.into_iter().filter_map(|(k, v)| Some(KeyValue::new(k, v?.to_owned())));
        Timer { histogram: self.0.clone(), began: Instant::now(), labels: labels.collect() }
    }
}

pub(super) struct Timer {
    histogram: Histogram<f64>,
    began: Instant,
    labels: Vec<KeyValue>,
}

impl Timer {
    pub(super) fn stop(mut self, failure: Option<&Failure>) {
        let error_type = failure.and_then(Failure::error_type);
        self.labels.extend(error_type.map(|kind| KeyValue::new("error.type", kind)));
        let code = failure.and_then(Failure::status_code);
        self.labels.extend(code.map(|code| KeyValue::new("rpc.response.status_code", code)));
        self.histogram.record(self.began.elapsed().as_secs_f64(), &self.labels);
    }
}
