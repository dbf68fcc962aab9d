//! A span and a duration for each request, by OpenTelemetry's conventions for MCP.

use std::{future::poll_fn, sync::Arc, task::Poll};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_protocol::{frame::string, method};
use tracing::{Instrument, Span, field::Empty};

use super::{request::Request, supervise::Role};
use crate::{
    base::Principal,
    core::{BUILT_IN_METHODS, Call},
    wire::{Failure, Outgoing, shorten_for_span},
};

/// The span and timer of a request under way.
pub(super) struct Observation {
    pub(super) span: Span,
    /// The tool's name, if its call can become a task.
    task_tool: Option<String>,
    #[cfg(feature = "otel")]
    timer: crate::base::metrics::Timer,
}

impl Observation {
    /// `None` if nothing collects spans or metrics.
    pub(super) fn begin(request: &Request<'_>) -> Option<Self> {
        if !cfg!(feature = "otel") && !tracing::span_enabled!(tracing::Level::INFO) {
            return None;
        }
        let (params, snapshot) = (&request.raw.params, &request.snapshot);
        let method = &*request.raw.method;
        let is_known = BUILT_IN_METHODS.contains(&method)
            || request.server.extensions().methods.contains_key(method);
        // Unknown methods share one name, since a client could make up any number of them.
        let method = if is_known { method } else { "_OTHER" };
        let named = |wanted| params.name.filter(|_| method == wanted).and_then(string);
        let tool = named(method::TOOLS_CALL).filter(|name| snapshot.tools.get(name).is_some());
        let prompt = named(method::PROMPTS_GET).filter(|name| snapshot.prompts.get(name).is_some());
        let (tool, prompt) = (tool.as_deref(), prompt.as_deref());
        let operation = tool.map(|_| "execute_tool");
        let version = request.revision.as_str();
        let principal = request.inbound.transport.get::<Principal>();
        let shows_payloads = request.server.telemetry().traces_payloads && tool.is_some();

        let span = tracing::info_span!(
            "mcp",
            otel.name = tool.or(prompt).map_or(method.into(), |name| format!("{method} {name}")),
            otel.kind = "server",
            mcp.method.name = method,
            mcp.protocol.version = version,
            jsonrpc.request.id = shorten_for_span(&request.raw.id.to_string()),
            gen_ai.operation.name = operation,
            gen_ai.tool.name = tool,
            gen_ai.prompt.name = prompt,
            mcp.resource.uri = params.uri.and_then(string).as_deref().map(shorten_for_span),
            enduser.id = principal.map(Principal::subject),
            gen_ai.tool.call.arguments = params.arguments.filter(|_| shows_payloads),
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
            rpc.response.status_code = Empty,
            otel.status_code = Empty,
            otel.status_description = Empty,
        );
        #[cfg(feature = "otel")]
        super::otel::continue_trace(&span, params.meta.text);
        let is_task =
            |name: &&str| snapshot.tools.get(name).is_some_and(|it| it.task_options().is_some());
        Some(Self {
            span,
            task_tool: tool.filter(is_task).map(str::to_owned),
            #[cfg(feature = "otel")]
            timer: request.server.telemetry().durations.start([
                ("mcp.method.name", Some(method)),
                ("mcp.protocol.version", Some(version)),
                ("gen_ai.operation.name", operation),
                ("gen_ai.tool.name", tool),
                ("gen_ai.prompt.name", prompt),
            ]),
        })
    }

    /// Runs a request's work in its span, and ends the span with it. If the call becomes a task,
    /// the span ends then, and the rest of the work runs in a span of the task's own.
    pub(super) async fn around(
        self,
        call: Arc<Call>,
        role: Role,
        work: BoxFuture<'static, Option<Outgoing>>,
    ) -> Option<Outgoing> {
        let mut work = work.instrument(self.span.clone());
        let until_task = poll_fn(|cx| match work.poll_unpin(cx) {
            Poll::Pending if call.is_task() => Poll::Ready(None),
            poll => poll.map(Some),
        });
        let finished = until_task.await;
        // Cancelling is the ordinary way for a client to end a subscription.
        let is_failure =
            |it: &&Failure| role != Role::Subscription || !matches!(it, Failure::Cancelled);
        let failure = call.failure().filter(is_failure);
        if let Some(reply) = finished {
            self.end(failure);
            return reply;
        }
        let tool = self.task_tool.as_deref().unwrap_or_default();
        let rest = work.into_inner().instrument(self.span.in_scope(|| task_span(&call, tool)));
        self.end(failure);
        rest.await
    }

    pub(super) fn end(self, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            self.span.record("rpc.response.status_code", failure.status_code());
            if let Some(error_type) = failure.error_type() {
                self.span.record("error.type", error_type).record("otel.status_code", "error");
                if let Failure::Error(_, message) = failure {
                    self.span.record("otel.status_description", message.as_str());
                }
            }
        }
        #[cfg(feature = "otel")]
        self.timer.stop([
            ("error.type", failure.and_then(Failure::error_type)),
            ("rpc.response.status_code", failure.and_then(Failure::status_code)),
        ]);
    }
}

/// The span of one run of a task, which the current request starts or takes up. To `tracing` it is
/// no child of that request's span, which would then stay open for as long as the task runs.
pub(super) fn task_span(call: &Call, tool: &str) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "mcp.task",
        otel.name = format!("task {tool}"),
        gen_ai.tool.name = tool,
        enduser.id = call.transport.get().map(Principal::subject),
    );
    #[cfg(feature = "otel")]
    super::otel::continue_current_trace(&span);
    span
}
