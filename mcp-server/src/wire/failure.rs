//! How a request failed, in the terms that spans and metrics use.

use std::sync::Arc;

use mcp_protocol::{ErrorCode, ErrorObject};

/// The most of a client's id or URI, or of an error's message, that a span keeps.
const TEXT_BYTES: usize = 1024;

/// The codes that blame the request. OpenTelemetry's conventions do not count these as the server's
/// errors.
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
        Self::Error(error.code, Arc::new(shorten_for_span(&error.message).to_owned()))
    }

    /// The value of `error.type`. `None` if the server is not at fault.
    pub(crate) fn error_type(&self) -> Option<String> {
        match self {
            Self::Error(code, _) => (!CALLERS_ERRORS.contains(code)).then(|| code.to_string()),
            Self::Tool => Some("tool_error".into()),
            Self::Cancelled => Some("cancelled".into()),
        }
    }

    /// The value of `rpc.response.status_code`.
    pub(crate) fn status_code(&self) -> Option<String> {
        let Self::Error(code, _) = self else { return None };
        Some(code.to_string())
    }
}

pub(crate) fn shorten_for_span(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}
