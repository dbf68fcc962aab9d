//! Why a call failed, and what became of it.

use std::{fmt, time::Duration};

use mcp_protocol::{ErrorCode, ErrorObject, keel_key};
use serde_json::Value;

use crate::TaskHandle;

/// Why a call failed. Its [`outcome`](Self::outcome) says whether it is safe to make again.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    outcome: Outcome,
    message: String,
    server_error: Option<ErrorObject>,
    status: Option<Status>,
    result: Option<Value>,
    task: Option<TaskHandle>,
}

/// What a response that is no success says outside its body.
#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    pub(crate) code: u16,
    pub(crate) retry_after: Option<Duration>,
    /// The value of `WWW-Authenticate`.
    pub(crate) challenge: Option<String>,
    /// Whether the body is an error with a request's id, so that the server has read the request.
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(crate) is_reply: bool,
    /// The transport's `credentials_version` when the request was sent.
    #[cfg_attr(not(feature = "oauth"), expect(dead_code))]
    pub(crate) credentials: u64,
}

/// What became of a call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It did not leave this process.
    NeverSent,
    /// The server turned it away, so it cannot have run.
    Refused,
    /// It may have had its effect.
    Unknown,
}

impl Outcome {
    /// The outcome of a call that had both: that of the request which came further.
    pub(crate) fn worse(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Refused, _) | (_, Self::Refused) => Self::Refused,
            (Self::NeverSent, Self::NeverSent) => Self::NeverSent,
        }
    }
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The arguments or the settings are wrong.
    Invalid,
    /// The server's process could not be started, or ended before it was ready.
    Start,
    /// The server's process ended.
    Exited,
    /// The server could not be reached, or the connection broke.
    Connection,
    /// The server gave an [error](Error::server_error), or an HTTP [status](Error::status) that is no
    /// success.
    Server,
    /// An older server has forgotten the handshake.
    SessionExpired,
    /// No token could be had.
    Authorization,
    /// The time limit passed.
    TimedOut,
    /// The server went past one of the [`Limits`](crate::Limits).
    Limit,
    /// The server sent what the protocol does not allow.
    Protocol,
    /// A question has no handler, or its handler failed.
    Question,
    /// The call's task was cancelled.
    TaskCancelled,
    /// The tool failed, where its [value](crate::Call::structured) was wanted.
    Tool,
    /// The call ran, but its [result](Error::result) does not fit its schema, type or digest.
    Output,
    /// The client was closed.
    Closed,
}

impl Error {
    /// An error of a transport or a token store.
    pub fn new(kind: ErrorKind, outcome: Outcome, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let (server_error, status, result, task) = Default::default();
        Self(Box::new(Details { kind, outcome, message, server_error, status, result, task }))
    }

    /// A transport's error for an HTTP status that is no success, or for its equal in another
    /// protocol. The outcome is [`Refused`](Outcome::Refused) for 401, 403, 413 and 429, and
    /// otherwise [`Unknown`](Outcome::Unknown).
    ///
    /// A 401 leads to [`Transport::authorize`](crate::transport::Transport::authorize). So does a
    /// 403 whose [challenge](Self::with_challenge) has `insufficient_scope`.
    pub fn from_status(code: u16) -> Self {
        Self::from_server(Some(Status { code, ..Status::default() }), None)
    }

    /// Sets the [`challenge`](Self::challenge). An error with no [status](Self::from_status) stays
    /// as it is.
    #[must_use]
    pub fn with_challenge(mut self, challenge: impl Into<String>) -> Self {
        if let Some(status) = &mut self.0.status {
            status.challenge = Some(challenge.into());
        }
        self
    }

    /// Sets the least wait before a resend, as `Retry-After` does. An error with no
    /// [status](Self::from_status) stays as it is.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        if let Some(status) = &mut self.0.status {
            status.retry_after = Some(wait);
        }
        self
    }

    pub(crate) fn never_sent(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, Outcome::NeverSent, message)
    }

    pub(crate) fn unknown(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::new(kind, Outcome::Unknown, message)
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::never_sent(ErrorKind::Invalid, message)
    }

    pub(crate) fn closed() -> Self {
        Self::never_sent(ErrorKind::Closed, "the client is closed")
    }

    /// An error that the server gave for one request, with the outcome of that request alone.
    pub(crate) fn from_server(status: Option<Status>, error: Option<ErrorObject>) -> Self {
        const REFUSALS: [ErrorCode; 4] = [
            ErrorCode::HEADER_MISMATCH,
            ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::INVALID_PARAMS,
        ];
        let status_code = status.as_ref().map(|status| status.code);
        let is_refused = match status_code {
            _ if error.as_ref().is_some_and(says_that_it_ran) => false,
            Some(401 | 403 | 413 | 429) => true,
            Some(500..) => false,
            _ => error.as_ref().is_some_and(|error| REFUSALS.contains(&error.code)),
        };
        let mut message = String::from("the server answered");
        message.extend(status_code.map(|code| format!(" with status {code}")));
        message.extend(error.iter().map(|it| format!(": {} ({})", excerpt(&it.message), it.code)));
        let outcome = if is_refused { Outcome::Refused } else { Outcome::Unknown };
        let mut this = Self::new(ErrorKind::Server, outcome, message);
        (this.0.status, this.0.server_error) = (status, error);
        this
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What became of the call, over all its rounds and resends.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// The cause in words. `Display` adds the outcome. It may quote the server, control characters
    /// included.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The server's own code, message and data.
    pub fn server_error(&self) -> Option<&ErrorObject> {
        self.0.server_error.as_ref()
    }

    /// The HTTP status.
    pub fn status(&self) -> Option<u16> {
        self.0.status.as_ref().map(|status| status.code)
    }

    /// How long the server asks its client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.status.as_ref()?.retry_after
    }

    /// The server's `WWW-Authenticate`, which says what token it wants.
    pub fn challenge(&self) -> Option<&str> {
        self.0.status.as_ref()?.challenge.as_deref()
    }

    /// The result as the server sent it, if one came and could not be used.
    pub fn result(&self) -> Option<&Value> {
        self.0.result.as_ref()
    }

    /// The task that the call had become.
    pub fn task(&self) -> Option<&TaskHandle> {
        self.0.task.as_ref()
    }

    pub(crate) fn code(&self) -> Option<ErrorCode> {
        self.server_error().map(|error| error.code)
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_reply(&self) -> bool {
        self.0.status.as_ref().is_some_and(|status| status.is_reply)
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn refused_credentials(&self) -> Option<u64> {
        self.0.status.as_ref().map(|status| status.credentials)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.0.outcome = outcome;
        self
    }

    pub(crate) fn with_result(mut self, result: Value) -> Self {
        self.0.result = Some(result);
        self
    }

    pub(crate) fn with_task(mut self, task: Option<TaskHandle>) -> Self {
        self.0.task = task;
        self
    }

    pub(crate) fn without(mut self, secrets: &[String]) -> Self {
        self.0.message = crate::secrets::hide(&self.0.message, secrets);
        if let Some(error) = &mut self.0.server_error {
            error.message = crate::secrets::hide(&error.message, secrets);
            error.data.iter_mut().for_each(|data| crate::secrets::hide_in_json(data, secrets));
        }
        self
    }

    pub(crate) fn with_note(mut self, note: Option<impl fmt::Display>) -> Self {
        self.0.message.extend(note.map(|note| format!("; {note}")));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.0.message, self.0.outcome)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeverSent => "never sent",
            Self::Refused => "refused",
            Self::Unknown => "outcome unknown",
        })
    }
}

/// Whether an error says that a handler has run, whatever its code and status. The TypeScript SDK
/// gives -32602 for a faulty result too.
pub(crate) fn says_that_it_ran(error: &ErrorObject) -> bool {
    const FAULTY_RESULT: [&str; 5] = [
        "Invalid tools/call result",
        "Invalid task creation result",
        "Invalid structured content",
        "Output validation error",
        "Elicitation ",
    ];
    error.data.as_ref().is_some_and(|data| data[keel_key::OUTCOME] == "unknown")
        || FAULTY_RESULT.iter().any(|words| error.message.contains(words))
}

/// As much of a server's text as an error or a log line quotes.
pub(crate) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(1000)];
    if start.len() < text.len() { format!("{start}…") } else { text.into() }
}
