//! Joins spans to the caller's trace, which `tracing` alone cannot do.

use std::collections::HashMap;

use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use serde::Deserialize;
use serde_json::Value;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The most baggage that the W3C asks anyone to pass on. The other fields are far shorter.
const MAX_FIELD_BYTES: usize = 8192;

/// Makes the span that `_meta` names the parent, and links to the transport's own. The baggage in
/// `_meta` joins the span's context, with or without such a parent.
pub(super) fn continue_trace(span: &Span, meta: Option<&str>) {
    #[derive(Deserialize)]
    struct TraceFields {
        traceparent: Option<Value>,
        tracestate: Option<Value>,
        baggage: Option<Value>,
    }
    let meta = meta.filter(|_| !span.is_disabled());
    let Some(Ok(sent)) = meta.map(serde_json::from_str::<TraceFields>) else { return };
    let fields = [
        ("traceparent", sent.traceparent),
        ("tracestate", sent.tracestate),
        ("baggage", sent.baggage),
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
