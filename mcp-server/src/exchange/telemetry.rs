//! A span and a duration for each request, by OpenTelemetry's conventions for MCP.

use std::sync::Arc;

use mcp_protocol::{ErrorCode, ErrorObject, method};
use tracing::{Span, field::Empty};

use super::{METHODS, Outgoing, request::Request};
use crate::{Principal, Tool, call::Call, json::string};

/// The most of a client's id or URI, or of an error's message, that a span keeps.
const TEXT_BYTES: usize = 1024;

/// The codes of a request that the server could not serve. The conventions do not count these as
/// the server's errors.
const CALLERS_ERRORS: [ErrorCode; 5] = [
    ErrorCode::PARSE_ERROR,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::METHOD_NOT_FOUND,
    ErrorCode::INVALID_PARAMS,
    ErrorCode::RESOURCE_NOT_FOUND,
];

/// How a request failed.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// A JSON-RPC error, with its message.
    Error(ErrorCode, Arc<String>),
    /// A result with `isError`.
    Tool,
    Cancelled,
}

impl Failure {
    pub(super) fn of(error: &ErrorObject) -> Self {
        Self::Error(error.code, Arc::new(shorten(&error.message).to_owned()))
    }

    /// The value of `error.type`. `None` if the server is not at fault.
    pub(super) fn error_type(&self) -> Option<String> {
        match self {
            Self::Error(code, _) => (!CALLERS_ERRORS.contains(code)).then(|| code.to_string()),
            Self::Tool => Some("tool_error".into()),
            Self::Cancelled => Some("cancelled".into()),
        }
    }

    /// The value of `rpc.response.status_code`.
    pub(super) fn status_code(&self) -> Option<String> {
        let Self::Error(code, _) = self else { return None };
        Some(code.to_string())
    }
}

/// A request under way, if anything listens.
pub(super) struct Observation {
    pub(super) span: Span,
    /// The tool's name, if its call can become a task.
    task_tool: Option<String>,
    #[cfg(feature = "otel")]
    timer: super::otel::Timer,
}

impl Observation {
    pub(super) fn begin(request: &Request<'_>) -> Option<Self> {
        if !cfg!(feature = "otel") && !tracing::span_enabled!(tracing::Level::INFO) {
            return None;
        }
        let (params, snapshot) = (&request.raw.params, &request.snapshot);
        let method = &*request.raw.method;
        let is_known =
            METHODS.contains(&method) || request.server.0.extensions.methods.contains_key(method);
        // The others share one name, since a client could make up any number of them.
        let method = if is_known { method } else { "_OTHER" };
        let named = |wanted| params.name.filter(|_| method == wanted).and_then(string);
        let tool = named(method::TOOLS_CALL).filter(|name| snapshot.tools.get(name).is_some());
        let prompt = named(method::PROMPTS_GET).filter(|name| snapshot.prompts.get(name).is_some());
        let (tool, prompt) = (tool.as_deref(), prompt.as_deref());
        let operation = tool.map(|_| "execute_tool");
        let version = request.revision.as_str();
        let principal = request.inbound.transport.get::<Principal>();
        let shows_payloads = request.server.0.traces_payloads && tool.is_some();

        let span = tracing::info_span!(
            "mcp",
            otel.name = tool.or(prompt).map_or(method.into(), |name| format!("{method} {name}")),
            otel.kind = "server",
            mcp.method.name = method,
            mcp.protocol.version = version,
            jsonrpc.request.id = shorten(&request.raw.id.to_string()),
            gen_ai.operation.name = operation,
            gen_ai.tool.name = tool,
            gen_ai.prompt.name = prompt,
            mcp.resource.uri = params.uri.and_then(string).as_deref().map(shorten),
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
        let is_task = |name: &&str| snapshot.tools.get(name).and_then(Tool::task_options).is_some();
        Some(Self {
            span,
            task_tool: tool.filter(is_task).map(str::to_owned),
            #[cfg(feature = "otel")]
            timer: request.server.0.durations.start([
                ("mcp.method.name", Some(method)),
                ("mcp.protocol.version", Some(version)),
                ("gen_ai.operation.name", operation),
                ("gen_ai.tool.name", tool),
                ("gen_ai.prompt.name", prompt),
            ]),
        })
    }

    /// The span in which the call goes on, once it has become a task.
    pub(super) fn task_span(&self, call: &Call) -> Span {
        self.span.in_scope(|| task_span(call, self.task_tool.as_deref().unwrap_or_default()))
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
        self.timer.stop(failure);
    }
}

/// The span of one run of a task, which the current request starts or takes up. To `tracing` it is
/// no child of that request's span, which would then stay open for as long as the task runs.
pub(crate) fn task_span(call: &Call, tool: &str) -> Span {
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

/// Puts a tool's result in the current request's span.
pub(super) fn record_result(reply: &Outgoing) {
    if let Ok(result) = reply.outcome() {
        Span::current().record("gen_ai.tool.call.result", result);
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}
